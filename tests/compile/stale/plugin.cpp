// Libraries that are not quite plug-ins: for another release, with other types, or with no entry.
#include <cstdint>

#include "fusile/runtime/version.hpp"

#ifdef OLD_PLUGIN
constexpr const char* release = "0.0.1";
#else
constexpr const char* release = fusile::version;
#endif

#ifdef NO_PLUGIN
#define fusile_plugin_v1 another_name
#endif

extern "C" const void* fusile_plugin_v1() {
  static constexpr struct {
    const char* version;
    std::uint64_t layout;
    void (*extend)();
  } entry{release, 0, nullptr};
  return &entry;
}

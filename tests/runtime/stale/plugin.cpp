// A plug-in as another release would have built it. Without a VERSION it is no plug-in at all.
#include <cstdint>

#ifdef VERSION
extern "C" const void* fusile_plugin_v1() {
  static constexpr struct {
    const char* version;
    std::uint64_t layout;
    void (*extend)();
  } entry{VERSION, 0, nullptr};
  return &entry;
}
#endif

#pragma once

#include <cstddef>
#include <string_view>

#include "fusile/compile/compile.hpp"
#include "fusile/compile/plugin.hpp"

namespace fusile {

/// A chip, whose `runner` is its backend, with patterns or sets that join the built-in ones. To add
/// operators or tilers too, derive from it and wrap `extend`.
template <Hardware Chip, class... Patterns>
  requires((pattern::PatternDefinition<Patterns> || pattern::SetOfPatterns<Patterns>) && ...)
struct Toolchain {
  static constexpr std::string_view target = Chip::name;

  static void extend(Extensions& extensions) {
    extensions.chips.push_back(target_for<Chip>());
    if constexpr (sizeof...(Patterns) != 0)
      extensions.patterns += pattern::PatternList<Graph>(pattern::PatternSet<Patterns...>{});
  }
};

namespace detail {

struct ProviderDescription {
  const char* name;
  std::string_view target;  ///< Unless a session's options name another.
  void (*extend)(Extensions&);
};

/// ONNX Runtime's two entry points, with its types left out so that you need not have its headers.
/// The library has them if it is built with `-Dpython` or `-Donnxruntime`, as the wheel's is.
void* create_provider(const ProviderDescription& description, const void* api_base,
                      void** factories, std::size_t room, std::size_t* count) noexcept;
void release_provider(void* factory) noexcept;

}  // namespace detail
}  // namespace fusile

#define FUSILE_DETAIL_PROVIDER(...)                                                            \
  extern "C" [[gnu::visibility("default")]] void* CreateEpFactories(                           \
      const char*, const void* api_base, const void*, void** factories, std::size_t room,      \
      std::size_t* count) {                                                                    \
    return ::fusile::detail::create_provider({__VA_ARGS__}, api_base, factories, room, count); \
  }                                                                                            \
  extern "C" [[gnu::visibility("default")]] void* ReleaseEpFactory(void* factory) {            \
    ::fusile::detail::release_provider(factory);                                               \
    return nullptr;                                                                            \
  }

/// Makes a shared library a plug-in of fusile's, and ONNX Runtime's `NAMEExecutionProvider`.
/// `NAME` is an alias of a `Toolchain`, or a type derived from one.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define FUSILE_EXPORT(NAME)                               \
  FUSILE_PLUGIN(extensions) { NAME::extend(extensions); } \
  FUSILE_DETAIL_PROVIDER(#NAME "ExecutionProvider", NAME::target, NAME::extend)
// NOLINTEND(bugprone-macro-parentheses)

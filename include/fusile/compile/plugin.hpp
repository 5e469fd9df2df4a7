#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "fusile/backend/runner.hpp"
#include "fusile/graph/op_set.hpp"
#include "fusile/ops/builtin.hpp"
#include "fusile/pattern/pattern_set.hpp"
#include "fusile/runtime/version.hpp"
#include "fusile/tiling/tiler.hpp"

namespace fusile {

/// What plug-ins bring.
struct Extensions {
  OpSet ops = builtin_ops();             ///< For whatever takes an `OpSet`.
  TilerRegistry tilers;                  ///< For `CompileOptions::tilers`.
  pattern::PatternList<Graph> patterns;  ///< They join the built-in ones.
  std::vector<Target> chips;             ///< From `target_of`. One hides a shipped one of its name.
  /// By the name of a chip. They run in place of the simulator's arithmetic.
  std::map<std::string, BackendFactory, std::less<>> backends;
};

/// Runs the `FUSILE_PLUGIN` of the shared library at `path`, which then stays loaded for good.
/// Throws `bad_file`, or `unsupported` if it was built for another release, and then adds nothing.
void load_plugin(const std::filesystem::path& path, Extensions& extensions);

namespace detail {

/// What `fusile_plugin_v1` gives. Every release must be able to read it, so it never changes.
struct PluginEntry {
  const char* version;
  std::uint64_t layout;
  void (*extend)(Extensions&);
};

/// Differs between builds whose types do, as with another standard library or its debug mode.
constexpr std::uint64_t plugin_layout() {
  std::uint64_t hash = 0;
  for (const std::size_t size :
       {sizeof(std::string), sizeof(std::vector<int>), sizeof(Extensions), sizeof(OpInfo),
        sizeof(Graph), sizeof(InputTile), sizeof(Call), sizeof(Target), sizeof(TilingProblem),
        sizeof(TilingRequest), sizeof(TilingResult), sizeof(Task), sizeof(Kernel), sizeof(Buffer),
        sizeof(Instruction)})
    hash = (hash * 1'000'003) + size;
  return hash;
}

}  // namespace detail
}  // namespace fusile

/// Begins the one function of a plug-in:
///
///     FUSILE_PLUGIN(extensions) { extensions.ops.add<MyOperator>(); }
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a parameter's name.
#define FUSILE_PLUGIN(extensions)                                                \
  static void fusile_extend(::fusile::Extensions& extensions);                   \
  extern "C" [[gnu::visibility("default")]] const ::fusile::detail::PluginEntry* \
  fusile_plugin_v1() {                                                           \
    static constexpr ::fusile::detail::PluginEntry entry{                        \
        ::fusile::version, ::fusile::detail::plugin_layout(), fusile_extend};    \
    return &entry;                                                               \
  }                                                                              \
  static void fusile_extend(::fusile::Extensions& extensions)
// NOLINTEND(bugprone-macro-parentheses)

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/compile/options.hpp"
#include "fusile/compile/planner.hpp"
#include "fusile/fusion/group.hpp"
#include "fusile/hardware/hardware.hpp"
#include "fusile/tiling/cpu_tilers.hpp"

namespace fusile {

/// The target that `compile` plans for: the traits, then whatever their static `detect(Target&)`
/// finds out at run time, then the options' overrides.
template <Hardware Chip>
[[nodiscard]] Target target_for(const CompileOptions& options = {}) {
  Target target = target_of<Chip>;
  if constexpr (requires { Chip::detect(target); }) Chip::detect(target);
  if constexpr (target_of<Chip>.l2_size == 0) {
    if (options.l2_size.value_or(0) != 0)
      detail::fail(ErrorKind::bad_argument, Chip::name, " has no L2 to resize");
  }
  return detail::overridden(target, options);
}

template <Hardware Chip>
[[nodiscard]] Compilation compilation_for(const pattern::PatternList<Graph>& patterns,
                                          const CompileOptions& options = {}) {
  return {target_for<Chip>(options), patterns, options};
}

/// Plans `graph` for `Chip` with `patterns`. Without auto-tuning, the same arguments always give
/// the same program.
template <Hardware Chip>
[[nodiscard]] Program compile(const Graph& graph, const pattern::PatternList<Graph>& patterns,
                              const CompileOptions& options = {}) {
  return detail::plan(graph, compilation_for<Chip>(patterns, options));
}

/// With the patterns of `Set`, and no others.
template <Hardware Chip, pattern::SetOfPatterns Set>
[[nodiscard]] Program compile(const Graph& graph, const CompileOptions& options = {}) {
  return compile<Chip>(graph, pattern::PatternList<Graph>(Set{}), options);
}

/// With the built-in patterns.
template <Hardware Chip>
[[nodiscard]] Program compile(const Graph& graph, const CompileOptions& options = {}) {
  return compile<Chip>(graph, detail::default_patterns(options), options);
}

/// For a target that is made at run time. One from `target_of` keeps its chip's tilers.
[[nodiscard]] Program compile(const Target& target, const Graph& graph,
                              const pattern::PatternList<Graph>& patterns,
                              const CompileOptions& options = {});

/// The shipped targets: `cpu`, as detected, and then the simulated chips. `cuda` is left out,
/// since finding a card takes long.
[[nodiscard]] std::vector<Target> builtin_targets();

/// For one of those or `cuda`, by name, with the built-in patterns.
[[nodiscard]] Program compile(std::string_view target, const Graph& graph,
                              const CompileOptions& options = {});

/// With your own.
[[nodiscard]] inline Program compile(std::string_view target, const Graph& graph,
                                     const pattern::PatternList<Graph>& patterns,
                                     const CompileOptions& options = {}) {
  return detail::plan(graph, detail::builtin_compilation(target, patterns, options));
}

/// The scopes that `compile` would make of a graph that is already rewritten, and whose shapes are
/// static.
[[nodiscard]] std::vector<FusedScope> find_scopes(const Graph& graph,
                                                  const pattern::PatternList<Graph>& patterns,
                                                  const Target& target);

}  // namespace fusile

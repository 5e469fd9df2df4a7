#pragma once

#include <string>
#include <string_view>

#include "fusile/compile/options.hpp"
#include "fusile/program/program.hpp"

namespace fusile {

/// All that decides a plan, but the graph.
struct Compilation {
  /// Checks the options, gives the target their sizes, and reads the switch file.
  Compilation(const Target& chip, pattern::PatternList<Graph> offered, CompileOptions given = {});

  Target target;
  /// With those off that the options turn off.
  pattern::PatternList<Graph> patterns;
  /// Its lists are sorted, and `disabled` names every pattern and pass that is off.
  CompileOptions options;
  /// The chip's, and before them the options'.
  TilerRegistry tilers;
};

}  // namespace fusile

// The stages' sums are plain functions of a `Target`, so they are compiled once for all chips.
namespace fusile::detail {

/// With the options' core count and sizes. Throws if that makes nonsense of it.
[[nodiscard]] Target overridden(Target target, const CompileOptions& options);

/// The specialisations of `Tiler` for the chip that `target` came from.
[[nodiscard]] TilerRegistry tilers_in(const Target& target);

template <class... Parts>
void warn(const CompileOptions& options, const Parts&... parts) {
  if (options.on_warning) options.on_warning(join_text(parts...));
}

/// The target as the stages see it: without its shared memories, if those are switched off.
[[nodiscard]] Target planned_target(const Compilation& compilation);

[[nodiscard]] inline pattern::PatternList<Graph> default_patterns(const CompileOptions& options) {
  return options.training ? builtin_training_patterns() : builtin_patterns();
}

/// For a shipped target.
[[nodiscard]] Compilation builtin_compilation(std::string_view target,
                                              const pattern::PatternList<Graph>& patterns,
                                              const CompileOptions& options);
/// With the built-in patterns.
[[nodiscard]] Compilation builtin_compilation(std::string_view target,
                                              const CompileOptions& options);

/// The options and the patterns' names, the same however they were spelt. With the bound graph, the
/// target and the code of tilers and patterns, it decides a plan.
[[nodiscard]] std::string canonical_text(const Compilation& compilation);

/// Runs all the stages.
[[nodiscard]] Program plan(const Graph& graph, const Compilation& compilation);

}  // namespace fusile::detail

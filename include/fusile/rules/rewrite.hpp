#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/rules/builtin.hpp"

namespace fusile {

/// The passes that `rewrite` runs beside the rules. They are counted and switched off like rules.
inline constexpr std::string_view common_subexpressions_pass = "common_subexpressions";
inline constexpr std::string_view dead_code_pass = "dead_code";

struct OptimizeOptions {
  /// Names of patterns and passes to leave out. An unknown one is an error.
  std::vector<std::string> disabled;
  /// If set, is told of each rule's application, with the name of the match's root.
  std::function<void(std::string_view rule, std::string_view root)> on_applied;
};

struct Optimized {
  Graph graph;
  /// The rules in priority order, then the two passes, which count the nodes that they remove.
  pattern::Statistics statistics;
};

/// Folds constants, drops dead and repeated nodes, and applies the rules among `patterns`, until
/// nothing changes, in nested graphs too. Dimensions may be symbolic. Large weights are not read:
/// new ones are recipes.
[[nodiscard]] Optimized optimize(Graph graph, pattern::PatternList<Graph> patterns,
                                 const OptimizeOptions& settings = {});

/// Makes nodes that repeat an earlier one's work give way to it, and returns how many did.
std::size_t merge_common_subexpressions(Graph& graph);

}  // namespace fusile

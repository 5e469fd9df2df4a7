#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "fusile/fusion/group.hpp"
#include "fusile/pattern/explain.hpp"

namespace fusile::detail {

[[nodiscard]] inline pattern::Explanation<Graph> miss_of(const RefusedScope& scope) {
  return {
      .node = scope.anchor, .matched = true, .reason = join_text("it matches, but ", scope.reason)};
}

/// Where the pattern `name` did not apply: first where it matched but was refused, and then its
/// nearest misses.
[[nodiscard]] inline std::vector<pattern::Explanation<Graph>> misses_of(
    const Graph& graph, const pattern::PatternList<Graph>& patterns, std::string_view name,
    std::span<const RefusedScope> refused) {
  std::vector<pattern::Explanation<Graph>> misses;
  for (const RefusedScope& scope : refused) {
    if (scope.pattern == name) misses.push_back(miss_of(scope));
  }
  for (auto& miss : pattern::nearest_misses(graph, patterns, name))
    misses.push_back(std::move(miss));
  return misses;
}

}  // namespace fusile::detail

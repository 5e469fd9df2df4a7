#pragma once

#include <set>
#include <string>

#include "fusile/graph/graph.hpp"
#include "fusile/pattern/detail/syntax.hpp"

namespace fusile::test {

/// One way of matching, in a form that can be compared.
struct Solution {
  std::set<NodeId> members;
  std::set<ValueId> outputs;
  std::multiset<std::string> captures;  ///< `name=what`, once for each element of a range.

  friend auto operator<=>(const Solution&, const Solution&) = default;
};

/// Every legal match of a rule's `match` at `root`, its guard apart.
///
/// It shares nothing with the engine but the syntax tree. It carries lists of whole states where
/// the engine backtracks, tries every node of the graph for a further root, tries every value for
/// each dimension, and moves real element indices through reshapes and transposes.
std::set<Solution> brute_force(const Graph& graph, const detail::matching::Syntax& pattern,
                               NodeId root);

/// Whether a path leaves `members` and comes back.
bool has_detour(const Graph& graph, const std::set<NodeId>& members);

}  // namespace fusile::test

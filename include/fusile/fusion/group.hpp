#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/pattern/pattern_set.hpp"
#include "fusile/program/program.hpp"
#include "fusile/tiling/kernel_tiler.hpp"

namespace fusile {

/// The nodes that one kernel runs.
struct FusedScope {
  std::string pattern;
  std::vector<NodeId> nodes;  ///< Producers first.

  friend bool operator==(const FusedScope&, const FusedScope&) = default;
};

/// A scope that matched, and of which the planner would take no part.
struct RefusedScope {
  std::string pattern;
  NodeId anchor;
  std::string_view reason;  ///< For its longest match.
};

}  // namespace fusile

namespace fusile::detail {

/// The nodes of one kernel.
struct Group {
  std::vector<NodeId> members;  ///< Producers first.
  std::string pattern;          ///< Empty for a node on its own.
  SharedBody body;
};

/// The graph, with guards able to ask `chip_of` and `runs_on_chip` about `target`.
[[nodiscard]] Graph planned_for(Graph graph, const Target& target, bool fuses = true);

/// Puts each node that needs a kernel into a group. `Scope` patterns take their turns by priority,
/// and a later one may grow what an earlier one made. A scope is accepted if it fits, pays, leaves
/// the graph acyclic and suits the backend; otherwise the pattern offers a smaller one.
[[nodiscard]] std::vector<Group> group_nodes(const Graph& graph,
                                             const pattern::PatternList<Graph>& patterns,
                                             KernelTiler& tiler, std::vector<PatternCount>& counts,
                                             std::vector<RefusedScope>* refused = nullptr);

struct AdoptedGroups {
  std::vector<Group> groups;
  const FusedScope* refused = nullptr;  ///< The first that cannot be a kernel,
  std::string_view reason;              ///< and why.
};

/// Makes a group of each scope, and of each node that is in none.
[[nodiscard]] AdoptedGroups adopt_scopes(const Graph& graph, std::span<const FusedScope> scopes,
                                         KernelTiler& tiler);

}  // namespace fusile::detail

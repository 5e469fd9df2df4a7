#pragma once

#include <functional>

#include "fusile/graph/graph.hpp"
#include "fusile/program/target.hpp"

// What a LegalRule, a Scope or a Stride may ask about the chip, in a guard or a predicate.
namespace fusile {

struct detail::PlannedFor {
  Target target;
  bool fuses = true;
  std::function<bool(const Graph&, NodeId)> runs;

  static const PlannedFor& of(const Graph& graph) {
    if (graph.planned_for() == nullptr)
      fail(ErrorKind::bad_rule,
           "only a LegalRule, a Scope or a Stride can ask about the chip, while it is planned for");
    return *graph.planned_for();
  }
};

/// The chip that the graph is being planned for, with the options' sizes.
[[nodiscard]] inline const Target& chip_of(const Graph& graph) {
  return detail::PlannedFor::of(graph).target;
}

/// Whether the node, as it stands, stays off the host and the scalar CPU: it is only a view, is in
/// the backend's library, or has a step whose smallest tiles fit.
[[nodiscard]] inline bool runs_on_chip(const Graph& graph, NodeId node) {
  return detail::PlannedFor::of(graph).runs(graph, node);
}

/// For a `rewrite` to return: `value` if the node that makes it runs, and else none, which
/// declines.
[[nodiscard]] inline ValueId if_it_runs(const Graph& graph, ValueId value) {
  const NodeId node = value == ValueId::none ? NodeId::none : graph.producer(value);
  return node == NodeId::none || runs_on_chip(graph, node) ? value : ValueId::none;
}

}  // namespace fusile

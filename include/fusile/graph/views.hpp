#pragma once

#include <range/v3/view/filter.hpp>
#include <range/v3/view/iota.hpp>
#include <range/v3/view/join.hpp>
#include <range/v3/view/subrange.hpp>
#include <range/v3/view/transform.hpp>

#include "fusile/graph/graph.hpp"

// Lazy ranges over a graph, which must not change while one is in use.
namespace fusile {

/// The nodes that are alive, oldest first.
[[nodiscard]] inline auto nodes(const Graph& graph) {
  return ranges::views::iota(std::size_t{0}, graph.node_limit()) |
         ranges::views::transform([](std::size_t id) { return static_cast<NodeId>(id); }) |
         ranges::views::filter([&graph](NodeId node) { return graph.contains(node); });
}

/// Those of one operator.
template <Operator Op>
[[nodiscard]] auto nodes(const Graph& graph) {
  return nodes(graph) | ranges::views::filter([&graph](NodeId node) { return graph.is<Op>(node); });
}

[[nodiscard]] inline auto results(const Graph& graph, NodeId node) {
  return ranges::views::iota(std::size_t{0}, graph.result_count(node)) |
         ranges::views::transform(
             [&graph, node](std::size_t index) { return graph.result(node, index); });
}

/// Without those that are absent.
[[nodiscard]] inline auto given_operands(const Graph& graph, NodeId node) {
  const std::span<const ValueId> all = graph.operands(node);
  return ranges::subrange(all.data(), all.data() + all.size()) |
         ranges::views::filter([](ValueId value) { return value != ValueId::none; });
}

/// The node that makes each operand, where one does.
[[nodiscard]] inline auto producers(const Graph& graph, NodeId node) {
  return given_operands(graph, node) |
         ranges::views::transform([&graph](ValueId value) { return graph.producer(value); }) |
         ranges::views::filter([](NodeId producer) { return producer != NodeId::none; });
}

/// Each use of each result, graph outputs included.
[[nodiscard]] inline auto uses(const Graph& graph, NodeId node) {
  return results(graph, node) | ranges::views::transform([&graph](ValueId value) {
           const Graph::Uses all = graph.uses(value);
           return ranges::subrange(all.begin(), all.end());
         }) |
         ranges::views::join;
}

}  // namespace fusile

#pragma once

#include <algorithm>
#include <cstddef>

#include "fusile/graph/graph.hpp"

namespace fusile {
namespace detail {

inline void verify_use(const Graph& graph, Use use, ValueId value) {
  const NodeId producer = graph.producer(value);
  if (producer != NodeId::none && !graph.contains(producer)) {
    fail(ErrorKind::bad_graph, use.is_graph_output() ? "output " : "operand ", use.index,
         " is the result of an erased node");
  }
}

inline void verify_node(const Graph& graph, NodeId node) {
  const auto operands = graph.operands(node);
  for (std::uint32_t index = 0; index < operands.size(); ++index) {
    if (operands[index] != ValueId::none) verify_use(graph, {node, index}, operands[index]);
  }
  Attributes attributes = graph.attributes(node);
  const auto facts = graph.facts(operands);
  const TensorTypes types = infer_node(graph.op(node), {facts.data(), facts.size()}, attributes,
                                       graph.result_count(node));
  for (std::size_t index = 0; index < types.size(); ++index) {
    const TensorType& recorded = graph.type(graph.result(node, index));
    // Two symbolic extents may be equal without being spelt alike.
    const auto compatible = [](const Dim& a, const Dim& b) {
      return a == b || !a.is_static() || !b.is_static();
    };
    if (recorded.dtype != types[index].dtype ||
        !std::equal(recorded.shape.begin(), recorded.shape.end(), types[index].shape.begin(),
                    types[index].shape.end(), compatible)) {
      fail(ErrorKind::bad_graph, "result ", index, " is recorded as ", recorded,
           " but its operands give ", types[index]);
    }
  }
}

}  // namespace detail

/// Throws if editing has left a cycle, a dangling operand, or a type that no longer follows.
inline void verify(const Graph& graph) {
  for (const NodeId node : graph.sorted_nodes()) {
    detail::blaming([&] { return graph.label(node); }, [&] { detail::verify_node(graph, node); });
  }
  for (std::uint32_t index = 0; index < graph.output_count(); ++index) {
    detail::verify_use(graph, {NodeId::none, index}, graph.output(index));
  }
}

}  // namespace fusile

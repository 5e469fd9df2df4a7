#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/onnx/save.hpp"
#include "opsets.hpp"

namespace fusile::detail {

/// A graph in which each node is one that a given opset can state, and each value is an input, a
/// constant or a result. What was one fused node, or one group, is a call.
struct LoweredGraph {
  /// The number of the graph itself, among the calls.
  static constexpr std::size_t top = 0;

  struct Call {
    std::string function;
    std::string name;
    std::size_t caller = top;
  };

  /// A node, or all the nodes of a call, producers first.
  struct Step {
    std::size_t call;  ///< Of a lone node, the call that it lies in.
    std::vector<NodeId> nodes;
  };

  Graph graph;
  std::vector<Call> calls{{}};
  std::vector<std::size_t> call_of;  ///< By node: the innermost call that it lies in.
  std::vector<NodeForm> forms;       ///< By node.
  std::map<const Graph*, std::unique_ptr<const LoweredGraph>> bodies;

  [[nodiscard]] const NodeForm& form(NodeId node) const { return forms[index_of(node)]; }
  [[nodiscard]] bool lies_in(NodeId node, std::size_t call) const;
  /// The steps of `call`, whose `nodes` are sorted, in an order in which they can run.
  [[nodiscard]] std::vector<Step> steps(std::size_t call, std::span<const NodeId> nodes) const;
};

/// Null if `opset` cannot state some node.
std::unique_ptr<const LoweredGraph> lower(const Graph& graph,
                                          std::span<const onnx::NodeGroup> groups, int opset);

/// Adds one of ONNX's operators by name, so that the writer need not compile its header.
ValueId add_builtin(NodeBuilder& b, std::string_view op, const std::vector<ValueId>& operands,
                    Attributes attributes = {});

/// How to write a node that rules made, if runtimes would not run it as they ran what it replaced.
/// Null if it can be written as it is.
Decomposition portable_decomposition(const Graph& graph, NodeId node, int opset);

/// Before opset 22, ONNX's shape inference counts a last window of `ceil_mode` that starts in the
/// padding, which runtimes drop. A Slice after such a pool tells it the extents that were folded.
void cut_to_last_window(Graph& graph, NodeId node, int opset);

/// Replaces each list of symbolic dimensions by nodes that work it out from tensors' shapes.
void compute_dims_from_shapes(Graph& graph, int opset);

}  // namespace fusile::detail

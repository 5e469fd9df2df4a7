#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusile/graph/graph.hpp"
#include "fusile/support/random.hpp"

namespace fusile {

/// Adds constants and nodes to a graph, one expression at a time.
class NodeBuilder {
 public:
  explicit NodeBuilder(Graph& graph) : graph_(&graph) {}

  [[nodiscard]] const Graph& graph() const { return *graph_; }
  [[nodiscard]] const TensorType& type(ValueId value) const { return graph_->type(value); }

  ValueId constant(Constant value, std::string_view name = {});
  ValueId scalar(double value, DType dtype = DType::float32);
  /// An int64 vector, as operators take for shapes and axes. Its elements may be symbolic.
  ValueId integers(const Shape& values);

  /// Adds a node and returns its first result.
  template <ExecutableOperator Op>
  ValueId add(const std::vector<ValueId>& operands, Attributes attributes = {}) {
    return add(op_info<Op>(), operands, std::move(attributes), 1).front();
  }

  template <ExecutableOperator Op>
  std::vector<ValueId> add(const std::vector<ValueId>& operands, Attributes attributes,
                           std::size_t result_count) {
    return add(op_info<Op>(), operands, std::move(attributes), result_count);
  }

  std::vector<ValueId> add(const OpInfo& op, const std::vector<ValueId>& operands,
                           Attributes attributes = {}, std::size_t result_count = 1);

  /// Has the node that makes `value` stand for `old` too, which a rule replaces though its match
  /// does not hold it. The first that it stands for names it.
  void stand_for(ValueId value, NodeId old) { graph_->inherit(graph_->producer(value), old); }

 protected:
  NodeBuilder(Graph& graph, bool names_nodes) : graph_(&graph), names_nodes_(names_nodes) {}

 private:
  Graph* graph_;
  bool names_nodes_ = false;
};

namespace detail {
/// A base class, so that the graph exists before the `NodeBuilder` that points to it.
struct OwnedGraph {
  Graph owned;
};
}  // namespace detail

/// Builds a whole graph. Nodes are named after their operator and position: `Conv_0`, `Relu_1`.
///
///     GraphBuilder b;
///     const auto x = b.input("x", {Dim::symbol("batch"), 3, 32, 32});
///     const auto y = b.add<op::Conv>({x, b.weights({8, 3, 3, 3})}, {{"strides", {2, 2}}});
///     b.output("y", b.add<op::Relu>({y}));
///     Graph graph = b.finish();
class GraphBuilder : private detail::OwnedGraph, public NodeBuilder {
 public:
  explicit GraphBuilder(std::uint64_t seed = 0) : NodeBuilder(owned, true), seeds_(seed) {}
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;
  ~GraphBuilder() = default;

  ValueId input(std::string_view name, Shape shape, DType dtype = DType::float32);
  /// An input that the caller may leave out.
  ValueId input(std::string_view name, const Tensor& fallback);

  /// A seeded constant, uniform in [low, high). A large one is generated when it is needed.
  ValueId weights(const Extents& extents, double low = -1, double high = 1,
                  DType dtype = DType::float32);

  /// Names the node that makes `value`, and returns `value`.
  ValueId named(std::string_view name, ValueId value);

  void output(std::string_view name, ValueId value) { owned.add_output(name, value); }

  /// Hands over the graph and leaves the builder empty.
  [[nodiscard]] Graph finish() { return std::exchange(owned, Graph()); }

 private:
  Random seeds_;
};

/// What an operator's `decompose` works with: one node, and a builder for what replaces it.
class Expansion : public NodeBuilder {
 public:
  Expansion(Graph& graph, NodeId node) : NodeBuilder(graph), node_(node) {}

  [[nodiscard]] bool has(std::size_t index) const { return operand(index) != ValueId::none; }
  [[nodiscard]] ValueId operand(std::size_t index) const { return graph().operand(node_, index); }
  [[nodiscard]] std::size_t operand_count() const { return graph().operands(node_).size(); }
  [[nodiscard]] const Attributes& attributes() const { return graph().attributes(node_); }
  [[nodiscard]] std::size_t result_count() const { return graph().result_count(node_); }
  [[nodiscard]] const TensorType& result_type(std::size_t index = 0) const {
    return type(graph().result(node_, index));
  }

  /// Gives the next result. Those beyond the node's count are ignored.
  void yield(ValueId result) { results_.push_back(result); }
  [[nodiscard]] std::span<const ValueId> results() const { return results_; }

 private:
  NodeId node_;
  std::vector<ValueId> results_;
};

namespace detail {

using Decomposition = void (*)(Expansion&);

inline void decompose_by(Graph& graph, NodeId node, Decomposition decomposition) {
  const std::size_t first = graph.node_limit();
  Expansion expansion(graph, node);
  decomposition(expansion);
  if (expansion.results().size() < graph.result_count(node)) {
    detail::fail_with(
        Error(ErrorKind::bad_rule, "its decomposition yields too few results", graph.label(node)));
  }
  for (std::size_t id = first; id < graph.node_limit(); ++id)
    graph.inherit(static_cast<NodeId>(id), node);
  for (std::size_t index = 0; index < graph.result_count(node); ++index) {
    graph.replace_all_uses(graph.result(node, index), expansion.results()[index]);
  }
  graph.erase(node);
}

}  // namespace detail

/// Replaces `node` by its decomposition, whose nodes get the ids from the old `node_limit()` on.
inline void decompose(Graph& graph, NodeId node) {
  if (graph.op(node).decompose == nullptr) {
    detail::fail_with(
        Error(ErrorKind::unsupported, "its operator has no decomposition", graph.label(node)));
  }
  detail::decompose_by(graph, node, graph.op(node).decompose);
}

}  // namespace fusile

#ifndef FUSILE_PRECOMPILED_ENGINE
#include "fusile/graph/detail/builder_members.hpp"  // IWYU pragma: export
#endif

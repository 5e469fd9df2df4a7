#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/graph/concepts.hpp"

namespace fusile::pattern {

/// What a rule's `rewrite` builds with on a foreign IR. On `Graph` it is given a `NodeBuilder`,
/// whose members of the same names do the same, so one rule can serve both.
template <MatchableGraph G>
class Rewriter {
 public:
  using Node = typename G::Node;
  using Value = typename G::Value;

  /// Each new node is appended to `made`.
  Rewriter(G& graph, Node replaced, std::vector<Node>& made)
      : graph_(&graph), replaced_(replaced), made_(&made) {}

  [[nodiscard]] const G& graph() const { return *graph_; }
  [[nodiscard]] const TensorType& type(Value value) const { return graph_->type(value); }

  Value constant(Constant value) { return graph_->add_constant(std::move(value)); }
  Value scalar(double value, DType dtype = DType::float32) {
    return constant(Tensor(dtype, {}, std::vector{value}));
  }
  Value integers(const Shape& values) {
    const Extents numbers = to_extents(values);
    return constant(Tensor(DType::int64, {static_cast<std::int64_t>(numbers.size())},
                           std::vector(numbers.begin(), numbers.end())));
  }

  /// Adds a node and returns its first result.
  template <Operator Op>
  Value add(const std::vector<Value>& operands, Attributes attributes = {}) {
    return add<Op>(operands, std::move(attributes), 1).front();
  }

  template <Operator Op>
  std::vector<Value> add(const std::vector<Value>& operands, Attributes attributes,
                         std::size_t result_count) {
    const Node node = made_->emplace_back(
        graph_->template insert<Op>(operands, std::move(attributes), result_count, replaced_));
    std::vector<Value> results;
    results.reserve(result_count);
    for (std::size_t index = 0; index < result_count; ++index) {
      results.push_back(graph_->result(node, index));
    }
    return results;
  }

 private:
  G* graph_;
  Node replaced_;
  std::vector<Node>* made_;
};

}  // namespace fusile::pattern

namespace fusile::detail::matching {

template <MatchableGraph G>
using BuilderFor = std::conditional_t<std::is_same_v<G, Graph>, NodeBuilder, pattern::Rewriter<G>>;

template <MatchableGraph G>
BuilderFor<G> builder_for(G& graph, [[maybe_unused]] typename G::Node replaced,
                          [[maybe_unused]] std::vector<typename G::Node>& made) {
  if constexpr (std::is_same_v<G, Graph>) {
    return NodeBuilder(graph);
  } else {
    return {graph, replaced, made};
  }
}

}  // namespace fusile::detail::matching

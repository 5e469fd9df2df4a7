#pragma once

#include <cstddef>
#include <span>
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
using Values = SmallVector<typename G::Value, 8>;

/// Where a replacement is built.
template <MatchableGraph G>
class Site {
 public:
  using Node = typename G::Node;

  /// Each new node is appended to `made`, except in a `Graph`, whose ids tell which are new.
  Site(G& graph, Node replaced, std::vector<Node>& made)
      : graph_(&graph), replaced_(replaced), made_(&made), builder_(new_builder()) {}

  [[nodiscard]] const G& graph() const { return *graph_; }
  BuilderFor<G>& builder() { return builder_; }

  template <Operator Op>
  Node insert(Values<G>& operands, Attributes&& attributes, std::size_t results) {
    if constexpr (std::is_same_v<G, Graph>) {
      return insert(op_info<Op>(), operands, std::move(attributes), results);
    } else {
      while (!operands.empty() && operands.back() == no<typename G::Value>()) operands.pop_back();
      return made_->emplace_back(graph_->template insert<Op>(
          std::span<const typename G::Value>(operands.data(), operands.size()),
          std::move(attributes), results, replaced_));
    }
  }

  Node insert(const OpInfo& op, const Values<G>& operands, Attributes&& attributes,
              std::size_t results) {
    return graph_->add_node(op, {operands.data(), operands.size()}, std::move(attributes), results);
  }

  /// False if there is no node.
  bool take_results(Node node, std::size_t count, Values<G>& results) const {
    if (node == no<Node>()) return false;
    for (std::size_t at = 0; at < count; ++at) results.push_back(graph_->result(node, at));
    return true;
  }

 private:
  BuilderFor<G> new_builder() {
    if constexpr (std::is_same_v<G, Graph>) {
      return NodeBuilder(*graph_);
    } else {
      return {*graph_, replaced_, *made_};
    }
  }

  G* graph_;
  Node replaced_;
  std::vector<Node>* made_;
  BuilderFor<G> builder_;
};

}  // namespace fusile::detail::matching

#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "fusile/graph/graph.hpp"

namespace fusile {
namespace detail {

/// A longer recipe is evaluated at once: that bounds both recursion and repeated work.
inline constexpr int longest_recipe = 64;

/// A node whose operands are all constants, detached from its graph.
struct FoldedNode {
  const OpInfo* op;
  std::vector<std::optional<Constant>> operands;
  Attributes attributes;
  std::vector<TensorType> types;
  std::string label;

  [[nodiscard]] std::vector<Tensor> run() const {
    std::vector<Tensor> tensors;
    tensors.reserve(operands.size());
    for (const auto& operand : operands)
      tensors.push_back(operand ? operand->evaluate() : Tensor());
    return blaming([&] { return label; },
                   [&] { return evaluate(*op, tensors, attributes, types); });
  }
};

inline bool fold_shape_arithmetic(Graph& graph, NodeId node) {
  const TensorType& type = graph.type(graph.result(node));
  if (graph.op(node).fold_dims == nullptr || graph.result_count(node) != 1 ||
      is_float(type.dtype) || !is_static(type.shape) ||
      element_count(type.shape).value() > Constant::small_size) {
    return false;
  }
  const auto facts = graph.facts(graph.operands(node));
  std::optional<Dims> dims =
      graph.op(node).fold_dims({{facts.data(), facts.size()}, graph.attributes(node)});
  if (!dims) return false;
  std::vector<std::int64_t> numbers;
  for (const Dim& dim : *dims) {
    if (dim.is_static()) numbers.push_back(dim.value());
    // Only the node that makes a data-dependent extent can say what it is.
    if (to_string(dim).find('?') != std::string::npos) return false;
  }
  if (numbers.size() != dims->size() && type.rank() > 1) return false;
  graph.replace_all_uses(graph.result(node), numbers.size() == dims->size()
                                                 ? graph.add_constant(Tensor(
                                                       type.dtype, to_extents(type.shape), numbers))
                                                 : graph.add_dims(type, std::move(*dims)));
  return true;
}

inline bool fold_constant_operands(Graph& graph, NodeId node) {
  if (!graph.op(node).foldable) return false;
  for (const ValueId operand : graph.operands(node)) {
    if (operand != ValueId::none && graph.constant(operand) == nullptr) return false;
  }
  FoldedNode folded{&graph.op(node), {}, graph.attributes(node), {}, graph.label(node)};
  int steps = 1;
  bool small = true;
  for (const ValueId operand : graph.operands(node)) {
    folded.operands.emplace_back();
    if (operand == ValueId::none) continue;
    const Constant& constant = folded.operands.back().emplace(*graph.constant(operand));
    steps += constant.steps();
    small = small && constant.size() <= Constant::small_size;
  }
  for (std::size_t index = 0; index < graph.result_count(node); ++index) {
    const TensorType& type = folded.types.emplace_back(graph.type(graph.result(node, index)));
    if (!is_static(type.shape)) return false;
    small = small && element_count(type.shape).value() <= Constant::small_size;
  }
  const std::vector<Tensor> results =
      small || steps > longest_recipe ? folded.run() : std::vector<Tensor>();
  const auto shared = std::make_shared<const FoldedNode>(std::move(folded));
  for (std::size_t index = 0; index < shared->types.size(); ++index) {
    const TensorType& type = shared->types[index];
    const auto recipe = [shared, index] { return shared->run()[index]; };
    graph.replace_all_uses(
        graph.result(node, index),
        graph.add_constant(results.empty()
                               ? Constant::lazy(type.dtype, to_extents(type.shape), recipe, steps)
                               : Constant(results[index])));
  }
  return true;
}

}  // namespace detail

/// Replaces `node` by its results, if they are known before the graph runs. Large ones become
/// recipes, and shape arithmetic folds even while dimensions are unbound.
inline bool try_fold(Graph& graph, NodeId node) {
  if (!detail::fold_constant_operands(graph, node) && !detail::fold_shape_arithmetic(graph, node)) {
    return false;
  }
  graph.erase(node);
  return true;
}

/// Erases the nodes that no output depends on, and returns how many there were.
inline std::size_t erase_dead_nodes(Graph& graph) {
  const std::vector<NodeId> order = graph.sorted_nodes();
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    bool read = false;
    for (std::size_t index = 0; index < graph.result_count(*node); ++index) {
      read = read || graph.use_count(graph.result(*node, index)) != 0;
    }
    if (!read) graph.erase(*node);
  }
  return order.size() - graph.node_count();
}

/// Folds all that `try_fold` can, sharpens the types that this decides, and drops dead nodes.
[[nodiscard]] inline Graph fold_constants(Graph graph) {
  erase_dead_nodes(graph);
  for (const NodeId node : graph.sorted_nodes()) {
    bool symbolic = false;
    for (std::size_t index = 0; index < graph.result_count(node); ++index) {
      symbolic = symbolic || !is_static(graph.type(graph.result(node, index)).shape);
    }
    if (symbolic) graph.reinfer(node);
    try_fold(graph, node);
  }
  erase_dead_nodes(graph);
  return graph;
}

}  // namespace fusile

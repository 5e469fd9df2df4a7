#pragma once

#include <cmath>
#include <cstddef>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "fusile/graph/concepts.hpp"
#include "fusile/graph/detail/fold_budget.hpp"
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

/// A recipe for a small result, which keeps it: shape rules and guards ask again and again.
inline auto remembering(auto recipe) {
  struct Memory {
    std::mutex mutex;
    Tensor tensor;
  };
  return [recipe, memory = std::make_shared<Memory>()] {
    const std::scoped_lock lock(memory->mutex);
    if (memory->tensor.dtype() == DType::none) memory->tensor = recipe();
    return memory->tensor;
  };
}

inline bool fold_shape_arithmetic(Graph& graph, NodeId node) {
  const TensorType& type = graph.type(graph.result(node));
  if (graph.op(node).fold_dims == nullptr || graph.result_count(node) != 1 ||
      is_float(type.dtype) || !is_static(type.shape) ||
      element_count(type.shape).value() > Constant::small_size) {
    return false;
  }
  // A symbolic element costs far more than a number.
  constexpr double per_element = 8;
  const double work = per_element * padded_size(type.shape);
  FoldBudget budget(graph);
  if (!budget.allows(work)) return false;
  const auto facts = graph.facts(graph.operands(node));
  std::optional<Dims> dims =
      graph.op(node).fold_dims({{facts.data(), facts.size()}, graph.attributes(node)});
  if (!dims) return false;
  std::vector<std::int64_t> numbers;
  for (const Dim& dim : *dims) {
    if (dim.is_static()) numbers.push_back(dim.value());
    // Only the node that makes a data-dependent extent can say what it is.
    if (dim.is_data_dependent()) return false;
  }
  if (numbers.size() != dims->size() && type.rank() > 1) return false;
  budget.spend(work);
  graph.replace_all_uses(graph.result(node), numbers.size() == dims->size()
                                                 ? graph.add_constant(Tensor(
                                                       type.dtype, to_extents(type.shape), numbers))
                                                 : graph.add_dims(type, std::move(*dims)));
  return true;
}

/// What evaluating the node once takes, but for its operands' recipes.
inline double work_of_folding(const Graph& graph, NodeId node, std::span<const TensorType> types,
                              FoldBudget& budget) {
  const OpInfo& op = graph.op(node);
  // Only running it tells, so an attempt that fails has its price too.
  const bool is_trial = op.op_class == OpClass::control;
  if (is_trial && !budget.allows(most_trial_work)) return HUGE_VAL;
  const auto facts = graph.facts(graph.operands(node));
  const Signature signature{{facts.data(), facts.size()}, graph.attributes(node), types.size()};
  const double more = op.work == nullptr ? 0 : op.work(signature, types);
  if (is_trial && more > most_trial_work) budget.spend(most_trial_work);
  return elements_touched(op, signature, types) + more;
}

inline bool fold_constant_operands(Graph& graph, NodeId node) {
  for (const ValueId operand : graph.operands(node)) {
    if (operand != ValueId::none && graph.constant(operand) == nullptr) return false;
  }
  FoldedNode folded{&graph.op(node), {}, graph.attributes(node), {}, graph.label(node)};
  folded.operands.reserve(graph.operand_count(node));
  int steps = 1;
  double work = 0;
  double paid = 0;  // A recipe's price covers one evaluation, which goes to its last reader.
  bool small = true;
  for (const ValueId operand : graph.operands(node)) {
    folded.operands.emplace_back();
    if (operand == ValueId::none) continue;
    const Constant& constant = folded.operands.back().emplace(*graph.constant(operand));
    steps += constant.steps();
    work += constant.work();
    if (graph.use_count(operand) == 1) paid += constant.work();
    small = small && constant.size() <= Constant::small_size;
  }
  // To measure a large constant is not to compute it.
  if (!small && fold_shape_arithmetic(graph, node)) return true;
  for (std::size_t index = 0; index < graph.result_count(node); ++index) {
    const TensorType& type = folded.types.emplace_back(graph.type(graph.result(node, index)));
    if (!is_static(type.shape)) return false;
    small = small && element_count(type.shape).value() <= Constant::small_size;
  }
  FoldBudget budget(graph);
  work += work_of_folding(graph, node, folded.types, budget);
  const bool at_once = small || steps > longest_recipe;
  const double runs = at_once ? 1 : static_cast<double>(folded.types.size());
  if (!budget.spend((work * runs) - paid)) return false;

  const std::vector<Tensor> results = at_once ? folded.run() : std::vector<Tensor>();
  const auto shared = std::make_shared<const FoldedNode>(std::move(folded));
  const auto result = [&](std::size_t index) -> Constant {
    if (at_once) return results[index];
    const DType dtype = shared->types[index].dtype;
    const Extents extents = to_extents(shared->types[index].shape);
    const auto recipe = [shared, index] { return shared->run()[index]; };
    return element_count(extents) <= Constant::small_size
               ? Constant::lazy(dtype, extents, remembering(recipe), steps)
               : Constant::lazy(dtype, extents, recipe, steps, work);
  };
  for (std::size_t index = 0; index < shared->types.size(); ++index) {
    graph.replace_all_uses(graph.result(node, index), graph.add_constant(result(index)));
  }
  return true;
}

inline bool fold_node(Graph& graph, NodeId node, bool may_run) {
  if (!(may_run && fold_constant_operands(graph, node)) && !fold_shape_arithmetic(graph, node)) {
    return false;
  }
  graph.erase(node);
  return true;
}

/// Folds all that can be, and sharpens the types that this decides. Dead nodes stay.
inline void fold_all(Graph& graph) {
  for (const NodeId node : graph.sorted_nodes()) {
    for (std::size_t index = 0; graph.is_stale(node) && index < graph.result_count(node); ++index) {
      if (!is_static(graph.type(graph.result(node, index)).shape)) graph.reinfer(node);
    }
    fold_node(graph, node, graph.op(node).foldable);
  }
}

}  // namespace detail

/// Replaces `node` by its results, if they are known before the graph runs. Large ones become
/// recipes, and shape arithmetic folds even while dimensions are unbound. A node stays once the
/// graph has computed far more than the constants that it was given; docs/files.md has the limit.
inline bool try_fold(Graph& graph, NodeId node) {
  return detail::fold_node(graph, node, graph.op(node).foldable);
}

/// Erases the nodes that no output depends on, and returns how many there were.
inline std::size_t erase_dead_nodes(Graph& graph) {
  const std::size_t before = graph.node_count();
  std::vector<NodeId> dead;
  const auto check = [&](NodeId node) {
    if (graph.contains(node) && detail::is_unread(graph, node)) dead.push_back(node);
  };
  for (std::size_t id = 0; id < graph.node_limit(); ++id) check(static_cast<NodeId>(id));
  while (!dead.empty()) {
    const NodeId node = dead.back();
    dead.pop_back();
    if (!graph.contains(node)) continue;
    graph.erase(node);
    detail::for_each_producer(graph, node, check);
  }
  return before - graph.node_count();
}

/// Folds all that `try_fold` can, sharpens the types that this decides, and drops dead nodes.
[[nodiscard]] inline Graph fold_constants(Graph graph) {
  erase_dead_nodes(graph);
  detail::fold_all(graph);
  erase_dead_nodes(graph);
  return graph;
}

}  // namespace fusile

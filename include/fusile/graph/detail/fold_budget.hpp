#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "fusile/graph/graph.hpp"

// What keeps a small graph from asking for huge constants. The unit of work is one element that is
// read or written, so it bounds memory as well as time.
namespace fusile::detail {

/// What finding out about an If or a Loop may take, before the graph runs.
inline constexpr double most_trial_work = 0x1p25;

/// Counts an empty axis as 1, since a loop over the others may still run. @pre it is static
inline double padded_size(const Shape& shape) {
  double size = 1;
  for (const Dim& dim : shape) size *= std::max(static_cast<double>(dim.value()), 1.0);
  return size;
}

/// Leaves out what `OpInfo::work` adds. @pre all shapes are static
inline double elements_touched(const OpInfo& op, const Signature& node,
                               std::span<const TensorType> results) {
  double written = 0;
  for (const TensorType& type : results) written += padded_size(type.shape);
  double read = 0;
  for (const OperandFacts& operand : node.operands) {
    if (operand.type == nullptr) continue;
    const bool is_copied = op.op_class == OpClass::movement || op.op_class == OpClass::view;
    read += is_copied ? 1 : padded_size(operand.type->shape);
  }
  // An operand that is broadcast is read many times over.
  const auto operands = static_cast<double>(node.operands.size());
  return read + (op.op_class == OpClass::elementwise ? std::max(operands / 2, 1.0) : 1) * written;
}

/// The work that folding may still do in one graph. The constants that the graph was given add to
/// it, so a model may compute in proportion to its own weights.
class FoldBudget {
 public:
  explicit FoldBudget(Graph& graph) : graph_(graph) {
    for (; graph.fold_counted_ < graph.value_limit(); ++graph.fold_counted_) {
      const auto value = static_cast<ValueId>(graph.fold_counted_);
      if (graph.producer(value) != NodeId::none) continue;
      const Constant* given = graph.is_input(value) ? graph.fallback(value) : graph.constant(value);
      if (given == nullptr || given->steps() > 1 || given->work() != 0) continue;
      graph.fold_balance_ += per_given_element * static_cast<double>(given->size());
    }
  }
  FoldBudget(const FoldBudget&) = delete;
  FoldBudget& operator=(const FoldBudget&) = delete;
  /// What folding has added meanwhile earns nothing.
  ~FoldBudget() { graph_.fold_counted_ = graph_.value_limit(); }

  [[nodiscard]] bool allows(double work) const {
    return work <= negligible || work <= for_any_graph + graph_.fold_balance_;
  }

  /// False, and nothing is spent, if too little is left.
  bool spend(double work) {
    if (!allows(work)) return false;
    if (work > negligible) graph_.fold_balance_ -= work;
    return true;
  }

 private:
  static constexpr double for_any_graph = 0x1p27;
  static constexpr double per_given_element = 32;
  /// No more than the node itself takes, so shape arithmetic never runs out.
  static constexpr double negligible = 128;

  Graph& graph_;
};

}  // namespace fusile::detail

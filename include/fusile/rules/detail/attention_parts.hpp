#pragma once

#include "fusile/rules/detail/common.hpp"

namespace fusile::detail::rule_kit {

/// What the Mul or Div by a number that makes `value` multiplies by.
double factor_of(const Graph& graph, ValueId value);

/// What the attention pattern captured.
struct AttentionParts {
  ValueId q;
  ValueId keys;  ///< Transposed: [..., D, T].
  ValueId v;
  ValueId product;  ///< Of `q` and `keys`.
  Values scalings;  ///< Of the product.
  ValueId capped;   ///< cap * tanh(scores), or none.
  Values maskings;  ///< Sums, selections and views, in order.
  NodeId root;      ///< The product of the weights and `v`.
};

/// How `op::ScaledAttention` does the same.
struct AttentionPlan {
  AttentionParts parts;
  bool zeroes_nans = false;  ///< Whether NaN weights become zero.
  Shape batch;               ///< The axes before the heads.
  double scale = 1;          ///< The whole factor from the product to the masked scores.
  double cap = 0;
};

/// Nothing if it cannot.
std::optional<AttentionPlan> plan_attention(const Graph& graph, const AttentionParts& parts,
                                            bool zeroes_nans);
/// `value` with rank 4: all its axes before the last three, broadcast to `batch`, become one.
ValueId with_one_batch_axis(NodeBuilder& b, ValueId value, const Shape& batch);
/// The operands that follow the values: `mask`, `keep` and the later masks, as far as needed.
Values mask_operands(NodeBuilder& b, const AttentionPlan& plan);

/// A value that comes of an Expand, through nothing but views and Transposes.
struct Broadcast {
  static bool test(const Graph& graph, ValueId value);
};

/// Whether ONNX's Attention `node` has a positive scale, one type, and a mask for every key or
/// none, and nothing reads its scores.
[[nodiscard]] bool is_plain_attention(const Graph& graph, NodeId node);
/// A value for each of the node's results. @pre is_plain_attention
Values as_scaled_attention(NodeBuilder& b, NodeId node);

/// Whether `low` and `high`, which Slices or a Split make, are the halves of the last axis of `x`.
[[nodiscard]] bool are_halves(const Graph& graph, ValueId x, ValueId low, ValueId high);

}  // namespace fusile::detail::rule_kit

#pragma once

#include "fusile/rules/detail/common.hpp"

namespace fusile::detail::rule_kit {

/// What the Mul or Div by a number that makes `value` multiplies by.
double factor_of(const Graph& graph, ValueId value);

/// What the attention pattern captured, and the arithmetic that makes one operator of it.
struct AttentionParts {
  ValueId q;
  ValueId keys;  ///< Transposed: [..., D, T].
  ValueId v;
  ValueId product;   ///< Of `q` and `keys`.
  Values scalings;   ///< Of the product.
  ValueId capped;    ///< cap * tanh(scores), or none.
  Values maskings;   ///< Sums, selections and views, in order.
  bool zeroes_nans;  ///< Whether NaN weights become zero.
  NodeId root;       ///< The product of the weights and `v`.

  /// Whether `op::ScaledAttention` can do the same.
  [[nodiscard]] bool fit(const Graph& graph) const;
  /// @pre fit
  ValueId build(NodeBuilder& b) const;
};

/// Whether ONNX's Attention `node` has a positive scale, one type, and a mask for every key or
/// none.
[[nodiscard]] bool is_plain_attention(const Graph& graph, NodeId node);
/// @pre is_plain_attention
ValueId as_scaled_attention(NodeBuilder& b, NodeId node);

/// Whether `low` and `high`, which Slices or a Split make, are the halves of the last axis of `x`.
[[nodiscard]] bool are_halves(const Graph& graph, ValueId x, ValueId low, ValueId high);

}  // namespace fusile::detail::rule_kit

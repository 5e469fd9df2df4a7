#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fusile/graph/builder.hpp"

// Arithmetic on the constants of layers. Results that may be large are recipes.
namespace fusile::detail::rule_kit {

/// x * scale[c] + shift[c] for each channel `c`. An empty list leaves its step out.
struct ChannelAffine {
  std::vector<double> scale;
  std::vector<double> shift;
};

/// What the BatchNormalization `node` does, unless that is not finite, or a large mean would make
/// it much less exact. `layer` is its operand, if that is to take it in. @pre all but `x` are
/// constants
std::optional<ChannelAffine> batch_norm_affine(const Graph& graph, NodeId node,
                                               ValueId layer = ValueId::none);

/// What `node` does to the channels of its operand `layer`, if that layer's constants can do it
/// instead. `node` is a BatchNormalization, or a Mul, Div, Add or Sub by a constant.
std::optional<ChannelAffine> absorbable(const Graph& graph, ValueId layer, NodeId node);

/// The layer again, with weights and a bias of its own that include `affine`.
ValueId absorb(NodeBuilder& b, ValueId layer, const ChannelAffine& affine);

/// Linears of one input, with constant weights, as one Linear and a Split.
std::vector<ValueId> merged_linears(NodeBuilder& b, std::span<const ValueId> layers);

/// False if a 16-bit product would be rounded, and might overflow, before it is scaled or added to.
[[nodiscard]] bool suits_linear(const Graph& graph, NodeId gemm);
/// A Gemm as a Linear, and an Add if its addend is no bias.
ValueId gemm_as_linear(NodeBuilder& b, NodeId gemm);

}  // namespace fusile::detail::rule_kit

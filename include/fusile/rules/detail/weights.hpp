#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fusile/rules/detail/channels.hpp"

// Arithmetic on the constants of layers. Results that may be large are recipes.
namespace fusile::detail::rule_kit {

/// What `node` does to the channels of its operand `layer`, if that layer's constants can do it
/// instead. `node` is a BatchNormalization, or a Mul, Div, Add or Sub by a constant.
std::optional<ChannelAffine> absorbable(const Graph& graph, ValueId layer, NodeId node);

/// The layer's `weights`, with each channel's multiplied by its `scale`.
ValueId scaled_weights(NodeBuilder& b, ValueId layer, ValueId weights, const PerChannel& scale);
/// Linears of one input, with constant weights, as one Linear and a Split.
std::vector<ValueId> merged_linears(NodeBuilder& b, std::span<const ValueId> layers);

/// False if a 16-bit product would be rounded, and might overflow, before it is scaled or added to.
[[nodiscard]] bool suits_linear(const Graph& graph, NodeId gemm);
/// A Gemm as a Linear, and an Add if its addend is no bias.
ValueId gemm_as_linear(NodeBuilder& b, NodeId gemm);

}  // namespace fusile::detail::rule_kit

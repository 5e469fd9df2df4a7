#pragma once

#include <boost/container/vector.hpp>
#include <cstdint>
#include <optional>

#include "fusile/graph/builder.hpp"

// Arithmetic that has a number for each channel of a layer.
namespace fusile::detail::rule_kit {

/// Unlike a `std::vector`, it can be made without first being filled with zeros.
using PerChannel = boost::container::vector<double>;

PerChannel numbers_of(const Constant& constant);

/// x * scale[c] + shift[c] for each channel `c`. An empty list leaves its step out.
struct ChannelAffine {
  PerChannel scale;
  PerChannel shift;
};

/// No weight is multiplied by so much, lest it leave its type's range.
inline constexpr double huge_scale = 1e18;

/// A layer's weights, seen as [groups, rows, channels of a group, taps].
struct WeightLayout {
  std::int64_t groups = 1;
  std::int64_t rows = 1;
  std::int64_t channels = 1;
  std::int64_t taps = 1;
};

/// What the BatchNormalization `node` does, unless that is not finite, or a large mean would make
/// it much less exact. `layer` is its operand, if that is to take it in.
/// @pre all its operands but the first are constants
std::optional<ChannelAffine> batch_norm_affine(const Graph& graph, NodeId node,
                                               ValueId layer = ValueId::none);

/// `weights`, with each channel's multiplied by its `scale`.
Tensor scaled_tensor(const Tensor& weights, const WeightLayout& layout, const PerChannel& scale);
/// `bias * scale + shift`, or none if the layer has no `bias` and needs none.
ValueId moved_bias(NodeBuilder& b, ValueId layer, ValueId bias, const ChannelAffine& affine);
/// `values` as a constant that broadcasts along the channels of `x`.
Tensor per_channel(const Graph& graph, ValueId x, const PerChannel& values);

}  // namespace fusile::detail::rule_kit

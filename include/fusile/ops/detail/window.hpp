#pragma once

#include "fusile/ops/detail/products.hpp"

// Sliding windows over the axes after batch and channel, for convolutions and pools.
namespace fusile::detail::kit {

/// The attributes that every windowed operator has, and then `more`.
constexpr auto window_attributes(std::same_as<AttributeSpec> auto... more) {
  return std::array{attribute("auto_pad", "NOTSET"),
                    attribute("dilations", AttributeKind::integers),
                    attribute("kernel_shape", AttributeKind::integers),
                    attribute("pads", AttributeKind::integers),
                    attribute("strides", AttributeKind::integers),
                    more...};
}

/// Tap `k` of the window at position `p` of the coarse grid lies at `p * stride + k * dilation -
/// pad_before` of the fine grid. The coarse grid is the result, except in a transposed convolution.
class Window {
 public:
  /// Checks the attributes and gives `dilations`, `pads` and `strides` their defaults.
  static void complete(Attributes& attributes, std::size_t rank);
  /// Also turns `auto_pad` into `pads`, once the spatial extents of `input` are static.
  static void normalize(Attributes& attributes, const Shape& input);

  /// @pre the attributes are complete, and outlive the window
  explicit Window(const Attributes& attributes);

  [[nodiscard]] std::size_t rank() const { return kernel.size(); }
  /// From the first tap to the last.
  [[nodiscard]] std::int64_t reach(std::size_t axis) const;
  /// `input` with each spatial extent replaced by the number of windows along it.
  [[nodiscard]] Shape slid_over(Shape input) const;
  /// How a result reads the spatial axes of its input, after `batch` and `channel`.
  [[nodiscard]] Access access(AxisAccess channel) const;
  /// For each position in a plane of `coarse`, where in a plane of `fine` its `tap` lies, or -1.
  [[nodiscard]] Integers offsets(const Extents& tap, const Box& coarse, const Box& fine) const;

  const Extents& kernel;
  const Extents& strides;
  const Extents& dilations;
  const Extents& pads;  ///< All those before, then all those after.

 private:
  const Attributes& attributes_;
};

template <class View>
Box box_of(const BasicTile<View>& tile) {
  return {tile.origin, tile.extents};
}

// A convolution of operands `x` and `w`, whatever their positions and types.

/// Checks ranks, and takes `kernel_shape` from the weights.
void normalize_kernel(const Signature& node, std::size_t w, Attributes& attributes);
Shape convolution_shape(const Signature& node, std::size_t w);
/// Fills in the accesses of operands 0 and `w`, and reads the others whole.
IndexMap convolution_map(const Signature& node, std::size_t w);
/// `x_values` and `w_values` stand for the elements of the call's operands 0 and `w`.
Reals convolve(const Call& call, const Reals& x_values, std::size_t w, const Reals& w_values);
Reals convolve_transposed(const Call& call);
/// `sums` plus operand `bias`, if there is one, along the channels.
Reals with_channel_bias(const Call& call, std::size_t bias, const TensorView& sums);

}  // namespace fusile::detail::kit

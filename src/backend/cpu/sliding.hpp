#pragma once

#include <algorithm>
#include <array>

#include "routine.hpp"

// The geometry that convolutions and pools share. Fewer than three spatial axes are padded with
// leading axes of extent 1.
namespace fusile::cpu::detail {

inline constexpr std::size_t spatial_rank = 3;
using Triple = std::array<Index, spatial_rank>;

inline Triple last_three(const Extents& values, std::size_t first, std::size_t count, Index fill) {
  Triple triple{fill, fill, fill};
  std::copy_n(values.begin() + static_cast<std::ptrdiff_t>(first), count, triple.end() - count);
  return triple;
}

struct Sliding {
  Triple kernel{};
  Triple strides{};
  Triple dilations{};
  Triple pads{};
  Triple end_pads{};

  explicit Sliding(const Attributes& attributes) {
    const std::size_t rank = attributes.integers("kernel_shape").size();
    kernel = last_three(attributes.integers("kernel_shape"), 0, rank, 1);
    strides = last_three(attributes.integers("strides"), 0, rank, 1);
    dilations = last_three(attributes.integers("dilations"), 0, rank, 1);
    pads = last_three(attributes.integers("pads"), 0, rank, 0);
    end_pads = last_three(attributes.integers("pads"), rank, rank, 0);
  }

  [[nodiscard]] Index tap_count() const { return kernel[0] * kernel[1] * kernel[2]; }
  [[nodiscard]] Index tap_index(Index d, Index h, Index w) const {
    return (((d * kernel[1]) + h) * kernel[2]) + w;
  }
  /// The input position that `tap` of output `position` reads.
  [[nodiscard]] Index source(std::size_t axis, Index position, Index tap) const {
    return (position * strides[axis]) - pads[axis] + (tap * dilations[axis]);
  }
};

/// The spatial part of a tile of a [batch, channels, spatial...] tensor.
struct Volume {
  Triple origin{};
  Triple extents{};
  Triple strides{};
  Triple whole{};

  Volume() = default;
  template <class View>
  explicit Volume(const BasicTile<View>& tile)
      : origin(last_three(tile.origin, 2, tile.rank() - 2, 0)),
        extents(last_three(tile.extents, 2, tile.rank() - 2, 1)),
        strides(last_three(tile.strides, 2, tile.rank() - 2, 0)),
        whole(last_three(tile.whole, 2, tile.rank() - 2, 1)) {}

  [[nodiscard]] bool holds(std::size_t axis, Index position) const {
    return position >= origin[axis] && position < origin[axis] + extents[axis];
  }
  [[nodiscard]] Index offset(std::size_t axis, Index position) const {
    return (position - origin[axis]) * strides[axis];
  }
};

/// Lists `count` pixels that lie `step` apart, or with a step of 0 the same one. Gives the end.
template <class Pixel>
Pixel** list_pixels(Pixel** list, std::type_identity_t<Pixel>* first, Index step, Index count) {
#pragma GCC unroll 4
  for (Index x = 0; x < count; ++x) list[x] = first + (x * step);
  return list + count;
}

/// The offsets of a filter's taps, in row-major order.
inline void list_filter_taps(const TensorView& weights, std::vector<Index>& taps) {
  taps.clear();
  const Extents extents(weights.extents.begin() + 2, weights.extents.end());
  const Extents strides(weights.strides.begin() + 2, weights.strides.end());
  for_each_offset<1>(extents, extents.size(), {&strides},
                     [&](const auto& offsets) { taps.push_back(offsets[0]); });
}

}  // namespace fusile::cpu::detail

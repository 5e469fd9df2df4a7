#pragma once

#include "encoded_weights/encoding.hpp"
#include "fusile/backend/simulator/own_kernels.hpp"

namespace wren {

/// A model of the chip's convolution engine, as its hardware team would have one. It reads the
/// bytes that the plan has brought to the core, and multiplies the input as it is.
inline void convolve(const fusile::TileCall& tile, const auto& decode) {
  const fusile::Call& call = tile.call;
  const fusile::Attributes& given = call.attributes;
  const fusile::InputTile& x = call.input(0);
  const fusile::InputTile& blocks = call.input(1);
  const fusile::OutputTile& y = call.output();
  const fusile::Extents& kernel = given.integers("kernel_shape");
  const std::int64_t channels = x.whole[1] / given.integer("group");
  const std::int64_t in_group = y.whole[1] / given.integer("group");

  const fusile::Tensor rows(blocks);
  std::vector<fusile::Filter> filters;
  for (std::int64_t row = 0; row < blocks.extents[0]; ++row) {
    const auto* bytes =
        reinterpret_cast<const std::uint8_t*>(rows.bytes().data()) + (row * blocks.extents[1]);
    const std::int64_t left = y.whole[1] - ((blocks.origin[0] + row) * Encoding::filters);
    for (fusile::Filter& filter :
         decode({bytes, bytes + blocks.extents[1]}, std::min<std::int64_t>(left, Encoding::filters),
                channels * kernel[0] * kernel[1]))
      filters.push_back(std::move(filter));
  }

  const auto pixels = fusile::read<std::int64_t>(x);
  const auto under = [&](const fusile::Extents& at, const fusile::Extents& tap) {
    std::int64_t place = (at[0] * x.extents[1]) + ((y.origin[1] + at[1]) / in_group * channels) +
                         tap[0] - x.origin[1];
    for (const std::size_t axis : {0, 1}) {
      const std::int64_t along =
          ((y.origin[axis + 2] + at[axis + 2]) * given.integers("strides")[axis]) +
          (tap[axis + 1] * given.integers("dilations")[axis]) - given.integers("pads")[axis];
      if (along < 0 || along >= x.whole[axis + 2]) return given.integer("x_zero_point");
      place = (place * x.extents[axis + 2]) + along - x.origin[axis + 2];
    }
    return pixels[place];
  };
  std::vector<std::int64_t> results;
  fusile::Extents at(4, 0);
  do {
    const fusile::Filter& filter =
        filters[y.origin[1] + at[1] - (blocks.origin[0] * Encoding::filters)];
    std::int64_t sum = filter.bias;
    fusile::Extents tap(3, 0);
    for (const std::int16_t weight : filter.weights) {
      sum += weight * under(at, tap);
      fusile::next_index(tap, {channels, kernel[0], kernel[1]});
    }
    results.push_back(fusile::requantize(sum, filter.scale, given.integer("y_zero_point"), y.dtype,
                                         tile.target.requantization));
  } while (fusile::next_index(at, y.extents));
  fusile::write(y, results);
}

}  // namespace wren

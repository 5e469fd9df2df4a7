#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "fusile/graph/shape.hpp"

namespace fusile {

/// A tensor's axes as they lie in memory, the contiguous one last: {0, 2, 3, 1} is channels-last.
using Layout = SmallVector<std::size_t, 6>;

/// An axis that is cut into blocks of `size` positions.
struct AxisBlock {
  std::size_t axis = 0;
  std::int64_t size = 1;

  friend constexpr bool operator==(const AxisBlock&, const AxisBlock&) = default;
};

/// The axes of a blocked tensor's dense innermost box, the contiguous one last. The tensor's own
/// strides then step from one block to the next, and each last block is padded. NC1HWC0 is
/// row-major with the blocks {{1, 16}}.
using AxisBlocks = std::vector<AxisBlock>;

/// 1 for an axis that is not blocked.
[[nodiscard]] inline std::int64_t block_size(const AxisBlocks& blocks, std::size_t axis) {
  for (const AxisBlock& block : blocks) {
    if (block.axis == axis) return block.size;
  }
  return 1;
}

/// The elements that a dense tensor takes, padding included.
[[nodiscard]] inline std::int64_t padded_count(Extents extents, const AxisBlocks& blocks) {
  for (const AxisBlock& block : blocks)
    extents[block.axis] = detail::round_up(extents[block.axis], block.size);
  return element_count(extents);
}

/// In elements from the tensor's first.
[[nodiscard]] inline std::int64_t element_offset(const Extents& index, const Extents& strides,
                                                 const AxisBlocks& blocks) {
  std::int64_t offset = 0;
  for (const AxisBlock& block : blocks)
    offset = (offset * block.size) + (index[block.axis] % block.size);
  for (std::size_t axis = 0; axis < index.size(); ++axis)
    offset += index[axis] / block_size(blocks, axis) * strides[axis];
  return offset;
}

[[nodiscard]] inline Layout row_major(std::size_t rank) {
  Layout layout(rank);
  for (std::size_t axis = 0; axis < rank; ++axis) layout[axis] = axis;
  return layout;
}

[[nodiscard]] inline Extents strides_of(Extents extents, const Layout& layout,
                                        const AxisBlocks& blocks = {}) {
  std::int64_t stride = 1;
  for (const AxisBlock& block : blocks) {
    extents[block.axis] = detail::ceil_div(extents[block.axis], block.size);
    stride *= block.size;
  }
  Extents strides(extents.size());
  for (auto axis = layout.rbegin(); axis != layout.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= extents[*axis];
  }
  return strides;
}

[[nodiscard]] inline Layout layout_of(const Extents& extents, const Extents& strides) {
  // An axis that never moves says nothing by its stride, so it goes outermost.
  const auto weight = [&](std::size_t axis) {
    return extents[axis] == 1 || strides[axis] == 0 ? INT64_MAX : std::abs(strides[axis]);
  };
  Layout layout;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    auto place = layout.begin();
    while (place != layout.end() && weight(*place) >= weight(axis)) ++place;
    layout.insert(place, axis);
  }
  return layout;
}

}  // namespace fusile

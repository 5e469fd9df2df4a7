#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "fusile/graph/shape.hpp"

namespace fusile {

/// A tensor's axes as they lie in memory, the contiguous one last: {0, 2, 3, 1} is channels-last.
using Layout = SmallVector<std::size_t, 6>;

[[nodiscard]] inline Layout row_major(std::size_t rank) {
  Layout layout(rank);
  for (std::size_t axis = 0; axis < rank; ++axis) layout[axis] = axis;
  return layout;
}

[[nodiscard]] inline Extents strides_of(const Extents& extents, const Layout& layout) {
  Extents strides(extents.size());
  std::int64_t stride = 1;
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

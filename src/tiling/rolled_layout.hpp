#pragma once

#include <algorithm>
#include <tuple>

#include "fusile/tiling/kernel_body.hpp"

namespace fusile::detail {

/// With the rolled axis outermost, what is kept and what is added are each one dense stretch.
inline bool lay_rolled(KernelBody& body, const KernelBody::Member& step) {
  Buffer& buffer = body.buffers[step.outputs.front()];
  std::size_t rolled = 0;
  while (buffer.reach(rolled) == step.fresh->reach(rolled)) ++rolled;
  if (buffer.layout.empty()) {
    buffer.layout = row_major(buffer.whole.size());
    std::ranges::sort(buffer.layout, {}, [&](std::size_t axis) {
      return std::tuple(axis != rolled, axis == 1, axis);
    });
  }
  const auto outer = std::ranges::find_if(
      buffer.layout, [&](std::size_t axis) { return axis == rolled || buffer.whole[axis] > 1; });
  return *outer == rolled && block_size(buffer.blocks, rolled) == 1;
}

}  // namespace fusile::detail

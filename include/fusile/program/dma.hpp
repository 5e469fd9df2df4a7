#pragma once

#include <concepts>
#include <cstdint>
#include <functional>

#include "fusile/program/task.hpp"

// A `Load` or `Store` of one tile, as the descriptors that a DMA engine takes.
namespace fusile {

/// Rows of contiguous bytes. Offsets and strides are in bytes: outside, from the argument's
/// address, and inside, from the start of the buffer's copy.
struct DmaDescriptor {
  struct Axis {
    std::int64_t count = 1;
    Bytes outside = 0;
    Bytes inside = 0;
  };

  Bytes outside = 0;
  Bytes inside = 0;
  Bytes row = 0;
  SmallVector<Axis, 6> axes;  ///< Innermost first.
  std::int64_t lap = 0;       ///< Of the argument's ring. No descriptor goes over a ring's end.

  /// Calls `visit(outside, inside)` with the start of each row.
  template <std::invocable<Bytes, Bytes> Visitor>
  void for_each_row(const Visitor& visit) const {
    Extents index(axes.size(), 0);
    Bytes from = outside;
    Bytes to = inside;
    for (std::size_t level = 0;; level = 0) {
      visit(from, to);
      for (; level < axes.size() && ++index[level] == axes[level].count; ++level) {
        index[level] = 0;
        from -= (axes[level].count - 1) * axes[level].outside;
        to -= (axes[level].count - 1) * axes[level].inside;
      }
      if (level == axes.size()) return;
      from += axes[level].outside;
      to += axes[level].inside;
    }
  }
};

/// The descriptors that move `tile` between `argument` and `buffer`. With the instruction's own
/// `serial_axes`, each is within the target's `dma` limits.
void for_each_descriptor(const Argument& argument, const Box& tile, const Buffer& buffer,
                         const SerialAxes& serial_axes,
                         const std::function<void(const DmaDescriptor&)>& visit);

namespace detail {

/// Calls `visit(origin, extent)` for each tile along one axis of a buffer, in all blocks.
void for_each_span(const TileProgram& program, const Extents& origin, const Buffer& buffer,
                   std::size_t axis, const auto& visit) {
  const Reach reach = buffer.reach(axis);
  const auto pass = [&](std::int64_t start, std::int64_t extent, bool later) {
    const auto [first, count] =
        reach.span<std::int64_t>(buffer.whole[axis], start, extent, later ? 1 : 0);
    visit(first, count);
  };
  if (!reach.moves()) return pass(0, 0, false);
  const TileLoop& loop = program.loops[reach.access.axis];
  loop.for_each_tile([&](std::int64_t start, std::int64_t extent) {
    pass(origin[reach.access.axis] + start, extent, start % loop.block != 0);
  });
}

/// What the tiles of one task have in common along one axis of a buffer.
struct TileRange {
  std::int64_t most = 0;  ///< The largest extent.
  bool constant = true;
  /// Divides every origin and every extent; 0 if they are all 0.
  std::int64_t divisor = 0;
};

/// Few axes, such that the rest of every tile is one descriptor within `dma`.
[[nodiscard]] SerialAxes choose_serial_axes(const Argument& argument, const Buffer& buffer,
                                            std::span<const TileRange> ranges,
                                            const DmaLimits& dma);

/// Writes `elements` to `packed`, in the buffer's layout. Padding is left as it was.
void pack_tile(const TensorView& elements, const Buffer& buffer, std::byte* packed);
void unpack_tile(const std::byte* packed, const Buffer& buffer, const MutableTensorView& elements);

}  // namespace detail
}  // namespace fusile

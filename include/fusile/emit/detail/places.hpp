#pragma once

#include <functional>

#include "fusile/emit/calls.hpp"
#include "fusile/program/dma.hpp"

// The emitter's sums, which are the same for every chip and backend.
namespace fusile::detail {

constexpr Space space_of(Memory memory) { return static_cast<Space>(memory); }

using TransferSink = std::function<void(const Transfer&)>;

/// Where an argument starts while its task runs: in L2, or else in its region.
[[nodiscard]] Place place_of(const Task& task, std::size_t argument, const Target& target);
[[nodiscard]] std::vector<Place> launch_places(const Task& task, const Target& target);

/// The preloads of L2 that come before a task, or the write-backs that follow it.
void mirror_l2(const Task& task, const Target& target, bool preloads, const TransferSink& sink);
void clear_zeroed_arguments(const Task& task, const Target& target, const TransferSink& sink);

/// A `Load` or a `Store`.
struct TileTraffic {
  std::size_t argument = 0;
  bool inward = true;
  TransferKind kind = TransferKind::copy;
  const SerialAxes& serial_axes;
};

void transfer_tile(const Task& task, const Target& target, const TileTraffic& traffic,
                   const PlacedTile& tile, const TransferSink& sink);

struct CodeSink {
  std::function<void(const CodedTransfer&)> transfer;
  /// Calls `body(index)` within a loop of `count` rounds.
  std::function<void(const Expr& count, const std::function<void(const Expr&)>& body)> repeat;
};

/// `alignments` has, for each axis, a number that divides all the origins of its tiles.
void transfer_tile(const Task& task, const Target& target, const TileTraffic& traffic,
                   const CodedTile& tile, const Extents& alignments, const CodeSink& sink);

/// What all of a task's tiles have in common along one axis of a buffer.
struct TileBounds {
  std::int64_t least_origin = INT64_MAX;
  std::int64_t most_origin = 0;
  std::int64_t least_extent = INT64_MAX;
  std::int64_t most_extent = 0;
  std::int64_t alignment = 0;  ///< Divides every origin; 0 if they are all 0.
};

[[nodiscard]] TileBounds tile_bounds(const Task& task, const Buffer& buffer, std::size_t axis);

/// The one step of a task that is not on the cores.
[[nodiscard]] StepCall whole_step(const Task& task, const Target& target);

/// Equal for two tasks that the same code can serve.
[[nodiscard]] std::string code_key(const Task& task);

/// The store that undoes a load.
template <EmittedIndex Index>
BasicTransfer<Index> reversed(BasicTransfer<Index> transfer) {
  std::swap(transfer.from, transfer.to);
  for (auto& axis : transfer.axes) std::swap(axis.from_stride, axis.to_stride);
  return transfer;
}

/// In bytes from the first element of a tensor with these strides, which are in bytes too.
template <EmittedIndex Index>
Index byte_offset(const SmallVector<Index, 6>& at, const SmallVector<Index, 6>& strides,
                  const AxisBlocks& blocks, DType dtype) {
  Index within = 0;
  for (const AxisBlock& block : blocks)
    within = (within * block.size) + (at[block.axis] % block.size);
  Index offset = within * size_of(dtype);
  for (std::size_t axis = 0; axis < at.size(); ++axis)
    offset = offset + (floor_div(at[axis], block_size(blocks, axis)) * strides[axis]);
  return offset;
}

template <EmittedIndex Index>
SmallVector<Index, 6> byte_strides(const Argument& argument) {
  SmallVector<Index, 6> strides;
  for (const std::int64_t stride : argument.strides)
    strides.push_back(stride * size_of(argument.dtype));
  return strides;
}

/// From an argument's address to its element `at`.
template <EmittedIndex Index>
Index offset_in(const Argument& argument, SmallVector<Index, 6> at) {
  const Ring ring = argument.wraps() ? argument.ring : Ring();
  if (ring.positions != 0) at[ring.axis] = at[ring.axis] % ring.positions;
  const Bytes start =
      element_offset(ring.folded(argument.box.origin), argument.strides, argument.blocks) *
      size_of(argument.dtype);
  return byte_offset(at, byte_strides<Index>(argument), argument.blocks, argument.dtype) - start;
}

}  // namespace fusile::detail

#include "fusile/program/dma.hpp"

#include <algorithm>
#include <cstring>

namespace fusile {
namespace detail {
namespace {

/// How one axis moves through memory, in bytes.
struct AxisSteps {
  std::int64_t block = 1;
  Bytes position = 0;  ///< Within a block, or anywhere if there are none.
  Bytes stride = 0;

  AxisSteps(std::size_t axis, const Extents& strides, const AxisBlocks& blocks, DType dtype)
      : block(block_size(blocks, axis)), stride(strides[axis] * size_of(dtype)) {
    position = block == 1 ? stride : size_of(dtype);
    for (auto inner = blocks.rbegin(); block != 1 && inner->axis != axis; ++inner)
      position *= inner->size;
  }

  /// The bytes to the same place `size` positions on. @pre it has no blocks of another size
  [[nodiscard]] Bytes over(std::int64_t size) const { return block == 1 ? stride * size : stride; }
};

/// One axis of a tile on both sides of a transfer.
struct AxisPair {
  AxisSteps outside;
  AxisSteps inside;
  std::int64_t ring = 0;  ///< Its positions, if the argument goes over its end.

  /// The size of the blocks that repeat alike on both sides; 1 if none do.
  [[nodiscard]] std::int64_t period() const {
    const bool agree = outside.block == 1 || inside.block == 1 || outside.block == inside.block;
    return agree ? std::max(outside.block, inside.block) : 1;
  }
};

/// An axis of a descriptor, before neighbours are merged.
struct Part : DmaDescriptor::Axis {
  std::size_t name = 0;  ///< As `SerialAxes` numbers it.
  bool constant = true;  ///< Whether every tile has the same count.
};

using Parts = SmallVector<Part, 8>;

/// The positions within a block, and the blocks.
void add_parts(Parts& parts, const AxisPair& pair, std::size_t axis, std::size_t rank,
               std::int64_t positions, std::int64_t blocks) {
  const std::int64_t period = pair.period();
  parts.push_back({{positions, pair.outside.position, pair.inside.position}, axis});
  parts.push_back({{blocks, pair.outside.over(period), pair.inside.over(period)}, rank + axis});
}

/// Drops those that do not move, and puts the innermost in the buffer first.
void arrange(Parts& parts) {
  parts.erase(
      std::remove_if(parts.begin(), parts.end(), [](const Part& part) { return part.count <= 1; }),
      parts.end());
  std::sort(parts.begin(), parts.end(),
            [](const Part& a, const Part& b) { return a.inside < b.inside; });
}

bool continues(const DmaDescriptor::Axis& outer, const DmaDescriptor::Axis& inner) {
  return outer.outside == inner.outside * inner.count && outer.inside == inner.inside * inner.count;
}

std::vector<AxisPair> pairs_of(const Argument& argument, const Buffer& buffer,
                               const Extents& inside_strides) {
  std::vector<AxisPair> pairs;
  pairs.reserve(inside_strides.size());
  for (std::size_t axis = 0; axis < inside_strides.size(); ++axis) {
    pairs.push_back({{axis, argument.strides, argument.blocks, argument.dtype},
                     {axis, inside_strides, buffer.blocks, argument.dtype}});
  }
  if (argument.wraps()) pairs[argument.ring.axis].ring = argument.ring.positions;
  return pairs;
}

/// A stretch of one axis along which both sides step evenly.
struct Stretch {
  std::int64_t start = 0;  ///< In the tile.
  std::int64_t positions = 0;
  std::int64_t blocks = 1;
};

std::vector<Stretch> stretches_of(const AxisPair& pair, std::int64_t origin, std::int64_t extent) {
  std::vector<Stretch> stretches;
  for (std::int64_t at = 0; at < extent;) {
    const auto room = [](std::int64_t most, std::int64_t block, std::int64_t position) {
      return std::min(most, block - (position % block));
    };
    const std::int64_t left =
        pair.ring == 0 ? extent - at : room(extent - at, pair.ring, origin + at);
    std::int64_t positions = left;
    if (pair.outside.block != 1) positions = room(positions, pair.outside.block, origin + at);
    if (pair.inside.block != 1) positions = room(positions, pair.inside.block, at);
    const std::int64_t blocks = positions > 1 && positions == pair.period() ? left / positions : 1;
    stretches.push_back({at, positions, blocks});
    at += positions * blocks;
  }
  return stretches;
}

void visit_piece(const Parts& parts, const SerialAxes& serial_axes, DmaDescriptor& steps,
                 const std::function<void(const DmaDescriptor&)>& visit) {
  const Bytes element = steps.row;
  SmallVector<DmaDescriptor::Axis, 6> axes{{1, element, element}};
  for (const Part& part : parts) {
    if (std::count(serial_axes.begin(), serial_axes.end(), part.name) != 0) {
      steps.axes.push_back(part);
    } else if (continues(part, axes.back())) {
      axes.back().count *= part.count;
    } else {
      axes.push_back(part);
    }
  }
  DmaDescriptor descriptor{
      0, 0, axes.front().count * element, {axes.begin() + 1, axes.end()}, steps.lap};
  steps.for_each_row([&](Bytes outside, Bytes inside) {
    descriptor.outside = outside;
    descriptor.inside = inside;
    visit(descriptor);
  });
}

/// Calls `copy(offset in the view, offset in the packed tile, size)`.
void for_each_packed_row(const TensorView& view, const Buffer& buffer, const auto& copy) {
  const Box all{Extents(view.rank(), 0), view.extents};
  for_each_descriptor({0, {}, view.dtype, all, view.strides}, all, buffer, {},
                      [&](const DmaDescriptor& rows) {
                        rows.for_each_row([&](Bytes outside, Bytes inside) {
                          copy(outside, inside, static_cast<std::size_t>(rows.row));
                        });
                      });
}

}  // namespace

SerialAxes choose_serial_axes(const Argument& argument, const Buffer& buffer,
                              std::span<const TileRange> ranges, const DmaLimits& dma) {
  Extents most;
  for (const TileRange& range : ranges) most.push_back(range.most);
  if (element_count(most) == 0) return {};
  const auto pairs = pairs_of(argument, buffer, strides_of(most, buffer.layout, buffer.blocks));
  Parts parts;
  for (std::size_t axis = 0; axis < pairs.size(); ++axis) {
    const AxisPair& pair = pairs[axis];
    const std::int64_t block = std::max(pair.outside.block, pair.inside.block);
    const std::int64_t period = pair.period();
    add_parts(parts, pair, axis, pairs.size(),
              block == 1 ? most[axis] : std::min(most[axis], block),
              period == 1 ? 1 : most[axis] / period);
    const bool whole_blocks =
        block == period && ranges[axis].divisor % period == 0 && pair.ring % period == 0;
    const bool constant = ranges[axis].constant && pair.ring == 0;
    parts[2 * axis].constant = block == 1 ? constant : whole_blocks;
    parts[(2 * axis) + 1].constant = whole_blocks && constant;
  }
  arrange(parts);
  SerialAxes serial;
  Part last{{1, size_of(argument.dtype), size_of(argument.dtype)}};
  for (int rank = 1; const Part& part : parts) {
    if (last.constant && continues(part, last)) {
      last.count *= part.count;
      last.constant = part.constant;
    } else if (rank < dma.rank && part.outside >= dma.min_stride &&
               part.outside <= dma.max_stride) {
      last = part;
      ++rank;
    } else {
      serial.push_back(part.name);
    }
  }
  return serial;
}

void pack_tile(const TensorView& elements, const Buffer& buffer, std::byte* packed) {
  for_each_packed_row(elements, buffer, [&](Bytes outside, Bytes inside, std::size_t size) {
    std::memcpy(packed + inside, elements.data + outside, size);
  });
}

void unpack_tile(const std::byte* packed, const Buffer& buffer, const MutableTensorView& elements) {
  for_each_packed_row(elements, buffer, [&](Bytes outside, Bytes inside, std::size_t size) {
    std::memcpy(elements.data + outside, packed + inside, size);
  });
}

}  // namespace detail

void for_each_descriptor(const Argument& argument, const Box& tile, const Buffer& buffer,
                         const SerialAxes& serial_axes,
                         const std::function<void(const DmaDescriptor&)>& visit) {
  using namespace detail;
  if (element_count(tile.extents) == 0) return;
  const std::size_t rank = tile.extents.size();
  const Extents inside_strides = strides_of(tile.extents, buffer.layout, buffer.blocks);
  const std::vector<AxisPair> pairs = pairs_of(argument, buffer, inside_strides);
  std::vector<std::vector<Stretch>> stretches;
  Extents counts;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    stretches.push_back(stretches_of(pairs[axis], tile.origin[axis], tile.extents[axis]));
    counts.push_back(std::ssize(stretches.back()));
  }
  Extents piece(rank, 0);
  do {
    Parts parts;
    Extents start(rank);
    Extents origin = tile.origin;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const Stretch& stretch = stretches[axis][piece[axis]];
      origin[axis] += start[axis] = stretch.start;
      add_parts(parts, pairs[axis], axis, rank, stretch.positions, stretch.blocks);
    }
    arrange(parts);
    const Bytes element = size_of(argument.dtype);
    DmaDescriptor steps{argument.offset_of(origin),
                        element_offset(start, inside_strides, buffer.blocks) * element, element};
    steps.lap = argument.ring.lap(origin);
    visit_piece(parts, serial_axes, steps, visit);
  } while (next_index(piece, counts));
}

}  // namespace fusile

// A load or store as descriptors that hold for every tile of a task.
#include <algorithm>

#include "fusile/emit/detail/places.hpp"

namespace fusile::detail {
namespace {

/// The bytes from one position of `axis` to the next, within a block of a blocked layout.
Bytes step_in_block(const AxisBlocks& blocks, std::size_t axis, DType dtype) {
  Bytes step = size_of(dtype);
  for (auto inner = blocks.rbegin(); inner->axis != axis; ++inner) step *= inner->size;
  return step;
}

class TransferWriter {
 public:
  TransferWriter(const Argument& argument, const DmaLimits& dma, const TileTraffic& traffic,
                 const CodedTile& tile, const Extents& alignments, const CodeSink& sink)
      : argument_(argument),
        dma_(dma),
        traffic_(traffic),
        tile_(tile),
        blocks_(tile.buffer->blocks),
        alignments_(alignments),
        sink_(sink),
        start_(tile.extents.size()) {}

  /// Cuts the tile, from `axis` on, into pieces along which both sides step evenly.
  void cut(std::size_t axis = 0) {
    if (axis == start_.size()) return write_piece();
    const Expr& extent = tile_.extents[axis];
    const std::int64_t outside = block_size(argument_.blocks, axis);
    const std::int64_t inside = block_size(blocks_, axis);
    const std::int64_t period = std::max(outside, inside);
    const auto piece = [&](const Expr& start, const Expr& positions, const Expr& periods) {
      if (positions.is(0) || periods.is(0)) return;
      start_[axis] = start;
      add_parts(axis, period, positions, periods);
      cut(axis + 1);
      parts_.resize(parts_.size() - 2);
    };
    const bool wraps = argument_.wraps() && argument_.ring.axis == axis;
    if (period == 1 && !wraps) return piece(0, extent, 1);
    const bool even = std::min(outside, inside) == 1 || outside == inside;
    if (wraps || !even || alignments_[axis] % outside != 0)
      return sink_.repeat(extent, [&](const Expr& position) { piece(position, 1, 1); });
    const Expr periods = floor_div(extent, period);
    piece(0, period, periods);
    piece(periods * period, extent % period, 1);
  }

 private:
  using Part = CodedTransfer::Axis;  // From outside, to inside.

  void add_parts(std::size_t axis, std::int64_t period, const Expr& positions,
                 const Expr& periods) {
    const auto steps = [&](const AxisBlocks& blocks, const Expr& stride) {
      return block_size(blocks, axis) == 1
                 ? std::pair(stride, stride * period)
                 : std::pair(Expr(step_in_block(blocks, axis, argument_.dtype)), stride);
    };
    const auto outside =
        steps(argument_.blocks, argument_.strides[axis] * size_of(argument_.dtype));
    const auto inside = steps(blocks_, tile_.strides[axis]);
    parts_.push_back({positions, outside.first, inside.first});
    parts_.push_back({periods, outside.second, inside.second});
  }

  /// Whether `outer` goes on where `inner` ends, on both sides and in every tile.
  static bool continues(const Part& outer, const Part& inner) {
    return to_string(outer.from_stride) == to_string(inner.from_stride * inner.count) &&
           to_string(outer.to_stride) == to_string(inner.to_stride * inner.count);
  }

  void write_piece() {
    std::vector<Part> parts = parts_;
    std::erase_if(parts, [](const Part& part) { return part.count.is(1); });
    std::sort(parts.begin(), parts.end(),
              [](const Part& a, const Part& b) { return a.to_stride.most() < b.to_stride.most(); });
    const Bytes element = size_of(argument_.dtype);
    std::vector<Part> axes{{1, element, element}};
    std::vector<Part> serial;
    for (const Part& part : parts) {
      const Bytes stride = part.from_stride.most();
      if (continues(part, axes.back())) {
        axes.back().count = axes.back().count * part.count;
      } else if (std::ssize(axes) < dma_.rank && stride >= dma_.min_stride &&
                 stride <= dma_.max_stride) {
        axes.push_back(part);
      } else {
        serial.push_back(part);
      }
    }
    CodedTile::Indices origin = tile_.origin;
    for (std::size_t axis = 0; axis < origin.size(); ++axis)
      origin[axis] = origin[axis] + start_[axis];
    CodedTransfer load{traffic_.kind,
                       {Space::argument, traffic_.argument, offset_in(argument_, origin)},
                       tile_.place,
                       axes.front().count * element,
                       {axes.begin() + 1, axes.end()}};
    load.to.offset = load.to.offset + byte_offset(start_, tile_.strides, blocks_, argument_.dtype);
    step_along(serial, load);
  }

  /// The core loops over what one descriptor cannot say.
  void step_along(std::span<const Part> serial, const CodedTransfer& load) const {
    if (serial.empty()) return sink_.transfer(traffic_.inward ? load : reversed(load));
    sink_.repeat(serial.back().count, [&](const Expr& position) {
      CodedTransfer moved = load;
      moved.from.offset = load.from.offset + (position * serial.back().from_stride);
      moved.to.offset = load.to.offset + (position * serial.back().to_stride);
      step_along(serial.first(serial.size() - 1), moved);
    });
  }

  const Argument& argument_;
  const DmaLimits& dma_;
  const TileTraffic& traffic_;
  const CodedTile& tile_;
  const AxisBlocks& blocks_;
  const Extents& alignments_;
  const CodeSink& sink_;
  CodedTile::Indices start_;  ///< Of the piece, in the tile.
  std::vector<Part> parts_;
};

}  // namespace

void transfer_tile(const Task& task, const Target& target, const TileTraffic& traffic,
                   const CodedTile& tile, const Extents& alignments, const CodeSink& sink) {
  TransferWriter(task.arguments[traffic.argument], target.dma, traffic, tile, alignments, sink)
      .cut();
}

}  // namespace fusile::detail

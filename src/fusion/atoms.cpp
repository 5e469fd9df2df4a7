#include "atoms.hpp"

#include <algorithm>
#include <numeric>

namespace fusile::detail {
namespace {

/// The axis along which its elements are neighbours, if a long one is so.
std::optional<std::size_t> contiguous_axis(const Argument& place) {
  for (std::size_t axis = 0; axis < place.strides.size(); ++axis) {
    const bool is_row =
        place.blocks.empty() ? place.strides[axis] == 1 : place.blocks.back().axis == axis;
    if (is_row && place.box.extents[axis] > 1) return axis;
  }
  return std::nullopt;
}

/// Positions along one axis that lie in one block on both sides, once in each of `repeats` periods.
struct BlockRun {
  std::int64_t start = 0;
  std::int64_t length = 0;
  std::int64_t repeats = 1;
  std::int64_t period = 1;
};

std::vector<BlockRun> block_runs(std::int64_t extent, std::int64_t first, std::int64_t second) {
  const std::int64_t period = std::lcm(first, second);
  if (period == 1) return {{0, extent}};
  std::vector<BlockRun> runs;
  for (std::int64_t at = 0; at < extent;) {
    std::int64_t end = extent;
    for (const std::int64_t block : {first, second})
      end = block > 1 ? std::min(end, round_up(at + 1, block)) : end;
    runs.push_back(
        {at, end - at, at < period ? std::max<std::int64_t>(extent / period, 1) : 1, period});
    at = end == period ? extent / period * period : end;
  }
  return runs;
}

Argument strided_view(const Argument& whole, const std::vector<BlockRun>& runs) {
  Extents index = whole.box.origin;
  for (std::size_t axis = 0; axis < runs.size(); ++axis) index[axis] += runs[axis].start;
  Argument view{whole.tensor, whole.address, whole.dtype};
  const Bytes start = whole.offset_of(index);
  view.address.offset += start;
  for (std::size_t axis = 0; axis < runs.size(); ++axis) {
    const BlockRun& run = runs[axis];
    for (const auto& [count, step] : {std::pair(run.repeats, run.period), {run.length, 1}}) {
      if (count == 1) continue;
      Extents next = index;
      next[axis] += step;
      view.box.origin.push_back(0);
      view.box.extents.push_back(count);
      view.strides.push_back((whole.offset_of(next) - start) / size_of(whole.dtype));
    }
  }
  return view;
}

}  // namespace

bool lies_in_atoms(const Argument& place, Bytes atom) {
  if (atom == 1) return true;
  const auto is_whole = [&](std::int64_t count) {
    return count * size_of(place.dtype) % atom == 0;
  };
  const std::optional<std::size_t> row = contiguous_axis(place);
  for (std::size_t axis = 0; axis < place.strides.size(); ++axis) {
    const bool steps = place.box.extents[axis] > 1 && (axis != row || !place.blocks.empty());
    if (steps && !is_whole(place.strides[axis])) return false;
  }
  return place.address.offset % atom == 0 &&
         (place.blocks.empty() || is_whole(place.blocks.back().size));
}

std::optional<AtomRows> atom_rows(const Argument& from, const Argument& to, const Target& target) {
  const Bytes atom = target.dma.atom;
  if (atom == 1) return AtomRows();
  AtomRows rows{contiguous_axis(from), ceil_div(atom, size_of(from.dtype))};
  if (!lies_in_atoms(from, atom) || !lies_in_atoms(to, atom) || rows.axis != contiguous_axis(to))
    return std::nullopt;
  if (!rows.axis) return rows;
  for (const Argument* side : {&from, &to})
    rows.multiple = std::lcm(rows.multiple, block_size(side->blocks, *rows.axis));
  if (std::min(rows.multiple, from.box.extents[*rows.axis]) > target.max_tile_extent)
    return std::nullopt;
  return rows;
}

std::vector<std::pair<Argument, Argument>> strided_pieces(const Argument& from,
                                                          const Argument& to) {
  std::vector<std::vector<BlockRun>> boxes(1);
  for (std::size_t axis = 0; axis < from.strides.size(); ++axis) {
    std::vector<std::vector<BlockRun>> longer;
    for (const BlockRun& run : block_runs(from.box.extents[axis], block_size(from.blocks, axis),
                                          block_size(to.blocks, axis))) {
      for (const std::vector<BlockRun>& box : boxes) longer.emplace_back(box).push_back(run);
    }
    boxes = std::move(longer);
  }
  std::vector<std::pair<Argument, Argument>> pieces;
  pieces.reserve(boxes.size());
  for (const std::vector<BlockRun>& box : boxes)
    pieces.emplace_back(strided_view(from, box), strided_view(to, box));
  return pieces;
}

}  // namespace fusile::detail

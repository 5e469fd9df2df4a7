#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include "fusile/graph/index_map.hpp"
#include "fusile/program/layout.hpp"
#include "fusile/program/memories.hpp"

namespace fusile {

/// Stands for an absent operand.
inline constexpr std::size_t no_buffer = static_cast<std::size_t>(-1);

/// What a tile leaves out of its window, along one axis. Windows of windows need it.
struct Trim {
  std::int64_t first = 0;        ///< It holds nothing before this position,
  std::int64_t end = INT64_MAX;  ///< or from this one on.
  /// In all but a block's first tile along the loop, this many leading positions are left out.
  std::int64_t seen = 0;

  friend constexpr bool operator==(const Trim&, const Trim&) = default;
};

/// How the tiles of a tensor move along one of its axes.
struct Reach {
  AxisAccess access;  ///< A window on one of the kernel's loops, or whole.
  Trim trim;

  [[nodiscard]] constexpr bool moves() const { return access.kind == AxisAccess::Kind::window; }

  /// The origin and extent in an axis of `whole` positions, for a tile of the loop. `later` is 0
  /// for a block's first tile, and else 1. The three are all numbers, or all expressions.
  template <class Index>
  [[nodiscard]] std::pair<Index, Index> span(std::int64_t whole, const Index& origin,
                                             const Index& extent, const Index& later) const {
    using detail::floor_div, std::max, std::min;
    const std::int64_t end = std::min(trim.end, whole);
    if (!moves()) return {trim.first, end - trim.first};
    const auto start = [&](const Index& at) {
      return (floor_div(at + access.shift, access.divisor) * access.stride) + access.offset;
    };
    const auto clipped = [&](const Index& at) -> Index {
      return min(max(at, Index(trim.first)), Index(end));
    };
    const Index last = origin + extent - 1;
    const Index low = clipped(start(access.stride < 0 ? last : origin) + (later * trim.seen));
    return {low, clipped(start(access.stride < 0 ? origin : last) + access.extent) - low};
  }

  friend constexpr bool operator==(const Reach&, const Reach&) = default;
};

/// Room in a core's memory for one tile of a tensor.
struct Buffer {
  DType dtype = DType::none;
  Extents whole;  ///< The tensor's extents.
  Access access;  ///< Which part of the tensor it holds: windows on the kernel's loops.
  Memory memory = Memory::ub;
  Bytes offset = 0;
  Bytes size = 0;   ///< Of one copy, which holds the largest tile densely.
  int copies = 1;   ///< Several, taken in turn, let transfers overlap the work on earlier tiles.
  Bytes pitch = 0;  ///< From one copy to the next.
  /// How a tile lies in it, blocks starting at the tile's own origin. It is empty off the core.
  /// There, and for a cache's view of an argument, the argument's strides hold.
  Layout layout;
  AxisBlocks blocks;
  std::vector<Trim> trims;  ///< One for each axis, or none.

  [[nodiscard]] Bytes end() const { return offset + ((copies - 1) * pitch) + size; }

  [[nodiscard]] Reach reach(std::size_t axis) const {
    return {access[axis], trims.empty() ? Trim() : trims[axis]};
  }

  /// The loops that its tiles move with, as bits.
  [[nodiscard]] std::uint64_t loops() const {
    std::uint64_t bits = 0;
    for (const AxisAccess& along : access) {
      if (along.kind == AxisAccess::Kind::window) bits |= std::uint64_t{1} << along.axis;
    }
    return bits;
  }

  /// The part that it holds while the loops are at `position`, within `block`.
  [[nodiscard]] Box box(const Box& position, const Box& block) const {
    Box held{whole, whole};
    for (std::size_t axis = 0; axis < whole.size(); ++axis) {
      const Reach along = reach(axis);
      const auto at = [&](const Extents& of) { return along.moves() ? of[along.access.axis] : 0; };
      const std::int64_t later = at(position.origin) != at(block.origin) ? 1 : 0;
      std::tie(held.origin[axis], held.extents[axis]) =
          along.span(whole[axis], at(position.origin), at(position.extents), later);
    }
    return held;
  }

  /// All that its tiles hold while the loops run through `range`.
  [[nodiscard]] Box box(const Box& range) const { return box(range, range); }
};

}  // namespace fusile

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "fusile/program/tile_program.hpp"

// A kernel reduced to the numbers that tiling needs. All of this works in `constexpr`.
namespace fusile {

struct TilingProblem {
  struct Axis {
    std::int64_t extent = 1;
    /// Tiles are multiples of this where they fit. One as large as the extent keeps the axis whole.
    std::int64_t granule = 1;
    bool divisible = true;
    bool reduction = false;
  };

  struct OperandAxis {
    std::int64_t extent = 1;
    AxisAccess access;  ///< A window on one of the problem's axes, or whole.
  };

  enum class Role : std::uint8_t { loaded, computed, stored, partial };

  /// A tensor of which a core holds a tile.
  struct Operand {
    std::vector<OperandAxis> axes;  ///< In memory order, the contiguous one last.
    Bytes element_size = 4;
    Role role = Role::loaded;
    Memory memory = Memory::ub;
    double compute_cycles = 0;  ///< For each element made.
    bool reuses_room = false;   ///< It takes the place of an operand that is dead by then.
  };

  std::vector<Axis> axes;
  std::vector<Operand> operands;
  /// The axes, outermost first, in the order that suits the result's layout.
  std::vector<std::size_t> order;
  /// Cores may share a reduction, adding their sums into a zeroed result.
  bool summable = false;
};

/// An answer to a `TilingProblem`.
struct Tiling {
  std::vector<Loop> loops;         ///< One for each axis.
  std::vector<std::size_t> order;  ///< Of the sequential loops, outermost first, reductions last.
  bool double_buffered = false;

  [[nodiscard]] constexpr std::int64_t block_count() const {
    std::int64_t count = 1;
    for (const Loop& loop : loops) count *= loop.blocks();
    return count;
  }

  /// Whether a core takes more than one tile along `axis`.
  [[nodiscard]] constexpr bool repeats(std::size_t axis) const {
    return loops[axis].tile < loops[axis].block;
  }
};

namespace detail {

constexpr bool is_window(const AxisAccess& access) {
  return access.kind == AxisAccess::Kind::window;
}

/// The most positions that a tile of `tile` reads along one axis of an operand.
constexpr std::int64_t reach(const TilingProblem::OperandAxis& axis, std::int64_t tile) {
  const AxisAccess& access = axis.access;
  const std::int64_t steps =
      access.divisor == 1 ? tile - 1 : (tile + access.divisor - 2) / access.divisor;
  return std::min(axis.extent,
                  (steps * (access.stride < 0 ? -access.stride : access.stride)) + access.extent);
}

constexpr std::int64_t tile_extent(const TilingProblem::OperandAxis& axis, const Tiling& tiling) {
  return is_window(axis.access) ? reach(axis, tiling.loops[axis.access.axis].tile) : axis.extent;
}

/// The axes that an operand's tile moves with, as bits.
constexpr std::uint64_t followed_axes(const TilingProblem::Operand& operand) {
  std::uint64_t bits = 0;
  for (const auto& axis : operand.axes) {
    if (is_window(axis.access)) bits |= std::uint64_t{1} << axis.access.axis;
  }
  return bits;
}

/// How many of the sequential loops must enclose the making of a tile that follows `axes`.
constexpr std::size_t nesting_depth(std::uint64_t axes, const Tiling& tiling) {
  for (std::size_t depth = tiling.order.size(); depth > 0; --depth) {
    const std::size_t axis = tiling.order[depth - 1];
    if (((axes >> axis) & 1U) != 0 && tiling.repeats(axis)) return depth;
  }
  return 0;
}

constexpr bool splits_reduction(const TilingProblem& problem, const Tiling& tiling) {
  for (std::size_t axis = 0; axis < problem.axes.size(); ++axis) {
    if (problem.axes[axis].reduction && tiling.loops[axis].tile < tiling.loops[axis].extent)
      return true;
  }
  return false;
}

}  // namespace detail

/// The room that one operand takes.
struct Room {
  Bytes size = 0;  ///< Of one copy.
  int copies = 1;
};

constexpr Room room_for(const TilingProblem& problem, const TilingProblem::Operand& operand,
                        const Tiling& tiling, const Target& target) {
  using Role = TilingProblem::Role;
  if (operand.memory == Memory::global) return {};
  // Partial sums in UB need room of their own only if they outlive a step; a cache keeps them in
  // the result.
  if (operand.role == Role::partial && operand.memory == Memory::ub &&
      (target.cached || !detail::splits_reduction(problem, tiling))) {
    return {};
  }
  Bytes size = operand.element_size;
  for (const auto& axis : operand.axes) size *= detail::tile_extent(axis, tiling);
  const bool doubled = tiling.double_buffered &&
                       (operand.role == Role::loaded || operand.role == Role::stored) &&
                       detail::nesting_depth(detail::followed_axes(operand), tiling) > 0;
  return {(size + target.ub_alignment - 1) & -target.ub_alignment, doubled ? 2 : 1};
}

/// The bytes that a tiling takes in each core memory, indexed by `Memory`.
constexpr std::array<Bytes, core_memory_count> memory_needed(const TilingProblem& problem,
                                                             const Tiling& tiling,
                                                             const Target& target) {
  std::array<Bytes, core_memory_count> needed{};
  for (const auto& operand : problem.operands) {
    if (operand.reuses_room || operand.memory == Memory::global) continue;
    const Room room = room_for(problem, operand, tiling, target);
    needed[static_cast<std::size_t>(operand.memory)] += room.size * room.copies;
  }
  return needed;
}

constexpr bool fits(const TilingProblem& problem, const Tiling& tiling, const Target& target) {
  const auto needed = memory_needed(problem, tiling, target);
  for (std::size_t memory = 0; memory < needed.size(); ++memory) {
    if (needed[memory] > target.capacity(static_cast<Memory>(memory))) return false;
  }
  return true;
}

}  // namespace fusile

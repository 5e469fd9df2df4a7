#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "fusile/program/workload.hpp"
#include "fusile/tiling/policy.hpp"

// A kernel reduced to the numbers that tiling needs. All of this works in `constexpr`.
namespace fusile {

/// What a plan makes least, before all else.
enum class Objective : std::uint8_t {
  traffic,  ///< The bytes that move on or off the chip.
  time,     ///< The estimated cycles.
  sram,     ///< The shared memory in which no activation leaves the chip, and then the traffic.
};

struct TilingProblem {
  struct Axis {
    std::int64_t extent = 1;
    /// Tiles are multiples of this where they fit. One as large as the extent keeps the axis whole.
    std::int64_t granule = 1;
    bool divisible = true;
    bool reduction = false;
    /// For a reduction, the axes whose loops must enclose its own if they come before it, as bits.
    std::uint64_t within = UINT64_MAX;
    std::int64_t multiple = 1;  ///< Blocks and tiles must start at multiples of this.
  };

  struct OperandAxis {
    std::int64_t extent = 1;
    AxisAccess access;       ///< A window on one of the problem's axes, or whole.
    std::int64_t block = 1;  ///< In a blocked layout, a tile is padded to a multiple of this.
    std::int64_t seen = 0;   ///< So many positions are left out of all but a block's first tile.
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
    bool off_chip = false;      ///< It is known to be loaded from there, or stored there.
    std::uint64_t reductions = UINT64_MAX;  ///< For partial results, their step's axes, as bits.
    double matrix_cycles = 0;  ///< The part of `compute_cycles` that is the matrix unit's.
    std::size_t unit = Workload::vector;  ///< Which does the rest.
  };

  std::vector<Axis> axes;
  std::vector<Operand> operands;
  /// The axes, outermost first, in the order that suits the result's layout.
  std::vector<std::size_t> order;
  /// Cores may share a reduction, adding their sums into a zeroed result.
  bool summable = false;
  std::string_view anchor;  ///< The operator that the kernel is built around; empty in a copy.
  Objective objective = Objective::time;
  /// A team of up to `team_cores` may share this reduction, and merge its partial results.
  std::optional<std::size_t> team_axis;
  /// Buffers roll along this axis, so it must come last among the result's.
  std::optional<std::size_t> rolled_axis;
};

/// An answer to a `TilingProblem`.
struct Tiling {
  std::vector<TileLoop> loops;     ///< One for each axis.
  std::vector<std::size_t> order;  ///< Of the sequential loops, outermost first, reductions last.
  bool double_buffered = false;

  [[nodiscard]] constexpr std::int64_t block_count() const {
    std::int64_t count = 1;
    for (const TileLoop& loop : loops) count *= loop.blocks();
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

constexpr std::int64_t padded_extent(const TilingProblem::OperandAxis& axis, const Tiling& tiling) {
  const std::int64_t extent = tile_extent(axis, tiling);
  return axis.block == 1 ? extent : round_up(extent, axis.block);
}

/// @pre alignment is a power of two
constexpr Bytes aligned_up(Bytes size, Bytes alignment) {
  return (size + alignment - 1) & -alignment;
}

/// A memory holds its reserved bytes, and then each copy of the double-buffered tiles in banks of
/// its own. The other tiles fill the gap before the second copy, or follow the last of several.
struct MemoryMap {
  Bytes doubled = 0;  ///< Of the first copies.
  Bytes single = 0;

  [[nodiscard]] static constexpr Bytes start(Memory memory, const Target& target) {
    return aligned_up(target.traits(memory).reserved, target.alignment(memory));
  }

  /// From one copy to the next.
  [[nodiscard]] constexpr Bytes pitch(Memory memory, const Target& target) const {
    const int banks = target.traits(memory).banks;
    const bool two = target.buffer_copies == 2;
    const Bytes least = two ? doubled + single : doubled;
    if (banks == 1 || doubled == 0) return least;
    const Bytes bank = target.capacity(memory) / banks;
    if (!two) return aligned_up(round_up(doubled, bank) + bank, target.alignment(memory));
    const Bytes first = start(memory, target);
    return std::max(least,
                    aligned_up(round_up(first + doubled, bank), target.alignment(memory)) - first);
  }

  /// From the start.
  [[nodiscard]] constexpr Bytes singles_at(Memory memory, const Target& target) const {
    const int before = target.buffer_copies == 2 ? 0 : target.buffer_copies - 1;
    return doubled + (before * pitch(memory, target));
  }

  [[nodiscard]] constexpr Bytes end(Memory memory, const Target& target) const {
    if (doubled + single == 0) return 0;
    return start(memory, target) + (target.buffer_copies == 2
                                        ? pitch(memory, target) + doubled
                                        : singles_at(memory, target) + single);
  }
};

/// The axes that an operand's tile moves with, as bits.
constexpr std::uint64_t followed_axes(const TilingProblem::Operand& operand) {
  std::uint64_t bits = 0;
  for (const auto& axis : operand.axes) {
    if (is_window(axis.access)) bits |= std::uint64_t{1} << axis.access.axis;
  }
  return bits;
}

/// The sequential loops that must enclose the making of a tile that follows `axes`, as bits.
constexpr std::uint64_t enclosing_loops(std::uint64_t axes, const TilingProblem& problem,
                                        const Tiling& tiling) {
  std::uint64_t loops = 0;
  for (std::size_t depth = tiling.order.size(); depth-- > 0;) {
    const std::size_t axis = tiling.order[depth];
    if (((axes >> axis) & 1U) == 0 || !tiling.repeats(axis)) continue;
    loops |= std::uint64_t{1} << axis;
    axes |= problem.axes[axis].within;
  }
  return loops;
}

constexpr bool splits_reduction(const TilingProblem& problem, const Tiling& tiling,
                                std::uint64_t axes) {
  for (std::size_t axis = 0; axis < problem.axes.size(); ++axis) {
    if (problem.axes[axis].reduction && ((axes >> axis) & 1U) != 0 &&
        tiling.loops[axis].tile < tiling.loops[axis].extent)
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
      (!detail::core_policy(target).copies_tiles ||
       !detail::splits_reduction(problem, tiling, operand.reductions))) {
    return {};
  }
  Bytes size = operand.element_size;
  for (const auto& axis : operand.axes) size *= detail::padded_extent(axis, tiling);
  const bool doubled =
      tiling.double_buffered && (operand.role == Role::loaded || operand.role == Role::stored) &&
      detail::enclosing_loops(detail::followed_axes(operand), problem, tiling) != 0;
  return {detail::aligned_up(size, target.alignment(operand.memory)),
          doubled ? target.buffer_copies : 1};
}

namespace detail {

constexpr std::array<MemoryMap, core_memory_count> memory_maps(const TilingProblem& problem,
                                                               const Tiling& tiling,
                                                               const Target& target) {
  std::array<MemoryMap, core_memory_count> maps{};
  for (const auto& operand : problem.operands) {
    if (operand.reuses_room || operand.memory == Memory::global) continue;
    const Room room = room_for(problem, operand, tiling, target);
    MemoryMap& map = maps[static_cast<std::size_t>(operand.memory)];
    (room.copies > 1 ? map.doubled : map.single) += room.size;
  }
  return maps;
}

}  // namespace detail

/// How far a tiling reaches into each core memory, indexed by `Memory`.
constexpr std::array<Bytes, core_memory_count> memory_needed(const TilingProblem& problem,
                                                             const Tiling& tiling,
                                                             const Target& target) {
  const auto maps = detail::memory_maps(problem, tiling, target);
  std::array<Bytes, core_memory_count> needed{};
  for (std::size_t index = 0; index < needed.size(); ++index)
    needed[index] = maps[index].end(core_memories[index], target);
  return needed;
}

/// How far the tiles overshoot the largest extent that the chip takes, in such extents.
constexpr double excess_extent(const TilingProblem& problem, const Tiling& tiling,
                               const Target& target) {
  const std::int64_t most = target.max_tile_extent;
  if (most == INT64_MAX) return 0;
  std::int64_t excess = 0;
  for (const auto& operand : problem.operands) {
    if (operand.memory == Memory::global) continue;
    for (const auto& axis : operand.axes)
      excess += std::max<std::int64_t>(detail::tile_extent(axis, tiling) - most, 0);
  }
  return static_cast<double>(excess) / static_cast<double>(most);
}

constexpr bool fits(const TilingProblem& problem, const Tiling& tiling, const Target& target) {
  const auto needed = memory_needed(problem, tiling, target);
  for (std::size_t memory = 0; memory < needed.size(); ++memory) {
    if (needed[memory] > target.capacity(static_cast<Memory>(memory))) return false;
  }
  return excess_extent(problem, tiling, target) == 0;
}

}  // namespace fusile

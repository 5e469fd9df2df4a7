#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "fusile/program/detail/core_rules.hpp"
#include "fusile/program/detail/reach.hpp"
#include "fusile/program/program.hpp"

// Backends trust a program, so one that comes from a file must first earn it.
namespace fusile::detail {

/// Throws unless a backend can run the program without leaving its memory. A program that passes
/// may still compute nonsense, or be faulted by the simulator.
void check_program(const Program& program);

/// The same for a program's flow, and for each of its regions.
void check_flow(const Program& program);

/// The same for one task's kernel, whose arguments are known to lie in their regions. `weights` has
/// the weight that each argument is part of, or null.
void check_kernel(const Task& task, const Target& target, std::span<const Weight* const> weights);

/// The same for one step, given the constants that the kernel's buffers hold.
void check_step(const Step& step, const Task& task, const Target& target,
                std::span<const std::optional<Constant>> constants);

inline constexpr std::size_t highest_rank = 64;

/// No size, offset or position is larger, so sums of a few cannot overflow.
inline constexpr std::int64_t largest_size = std::int64_t{1} << 48U;

template <class... Parts>
void insist(bool holds, const Parts&... complaint) {
  if (!holds) fail(ErrorKind::bad_file, complaint...);
}

constexpr bool in_range(std::int64_t value, std::int64_t least, std::int64_t most = largest_size) {
  return value >= least && value <= most;
}

/// Whether the loop has one tile, which starts at 0.
inline bool never_moves(const Task& task, std::size_t index) {
  const TileLoop& loop = task.kernel->program.loops[index];
  return task.origin[index] == 0 && loop.tile == loop.extent;
}

/// Without the bounds that none of the task's tiles meets.
inline Reach as_run(const Reach& reach, std::int64_t extent, const Task& task) {
  if (!reach.moves()) return reach;
  const int loop = reach.access.axis;
  return loosened(reach, extent, task.origin[loop], task.kernel->program.loops[loop].extent);
}

/// Gives the size of a dense tensor, padded to whole blocks.
Bytes check_tensor(DType dtype, const Extents& extents, const AxisBlocks& blocks = {});

}  // namespace fusile::detail

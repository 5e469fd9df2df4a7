#pragma once

#include <algorithm>
#include <cstdint>

#include "fusile/tiling/problem.hpp"

namespace fusile {

namespace detail {

/// How many DMA descriptors one tile of a dense operand takes.
constexpr double descriptors_for(const TilingProblem::Operand& operand, const Tiling& tiling,
                                 const DmaLimits& dma) {
  Bytes stride = operand.element_size;
  for (const auto& axis : operand.axes) stride *= axis.block;
  double descriptors = 1;
  int rank = 1;
  bool contiguous = true;
  for (auto axis = operand.axes.rbegin(); axis != operand.axes.rend(); ++axis) {
    const std::int64_t count = padded_extent(*axis, tiling) / axis->block;
    const std::int64_t whole = ceil_div(axis->extent, axis->block);
    const bool serial = count > 1 && !contiguous && (rank == dma.rank || stride > dma.max_stride);
    if (serial) descriptors *= static_cast<double>(count);
    if (!serial && count > 1 && !contiguous) ++rank;
    contiguous = !serial && count == whole && (contiguous || count > 1);
    stride *= whole;
  }
  return descriptors;
}

}  // namespace detail

/// The built-in cost model: the cycles that the busiest core spends on a kernel. It is for
/// comparing tilings and scopes, and is no prediction of a real chip's time.
constexpr double default_cycles(const TilingProblem& problem, const Tiling& tiling,
                                const Target& target) {
  using Role = TilingProblem::Role;
  // Starting a contiguous run costs as much as moving this many bytes.
  constexpr double run_overhead = 64;
  std::array<double, 64> trips{};
  double tiles = 1;
  for (std::size_t axis = 0; axis < tiling.loops.size(); ++axis) {
    const TileLoop& loop = tiling.loops[axis];
    trips[axis] = loop.tile == loop.block
                      ? 1.0
                      : static_cast<double>(detail::ceil_div(loop.block, loop.tile));
    tiles *= trips[axis];
  }
  double bytes = 0;
  double descriptors = 0;
  double compute = tiles * target.tile_cycles;
  for (const auto& operand : problem.operands) {
    if (operand.memory == Memory::global) continue;
    double elements = 1;
    double run = 1;
    bool contiguous = true;
    for (auto axis = operand.axes.rbegin(); axis != operand.axes.rend(); ++axis) {
      const std::int64_t extent = detail::padded_extent(*axis, tiling);
      elements *= static_cast<double>(extent);
      run *= static_cast<double>(contiguous ? extent : axis->block);
      contiguous = contiguous && extent >= axis->extent;
    }
    const double tile_elements = elements;
    const std::uint64_t followed = detail::followed_axes(operand);
    const std::size_t depth = operand.role == Role::partial
                                  ? tiling.order.size()
                                  : detail::nesting_depth(followed, tiling);
    for (std::size_t level = 0; level < depth; ++level) {
      const std::size_t axis = tiling.order[level];
      const TileLoop& loop = tiling.loops[axis];
      // The last tile along an axis that the operand follows is only as large as what is left.
      elements *= ((followed >> axis) & 1U) != 0
                      ? static_cast<double>(loop.block) / static_cast<double>(loop.tile)
                      : trips[axis];
    }
    const auto size = static_cast<double>(operand.element_size);
    compute += elements * operand.compute_cycles;
    if (elements > 0 && (operand.role == Role::loaded || operand.role == Role::stored)) {
      bytes += elements * (size + (run_overhead / run));
      if (target.dma.descriptor_cycles > 0)
        descriptors +=
            elements / tile_elements * detail::descriptors_for(operand, tiling, target.dma);
    }
  }
  const double transfer =
      (bytes / (target.l2_size > 0 ? target.rates.l2_bytes : target.rates.dram_bytes)) +
      (descriptors * target.dma.descriptor_cycles);
  // Even with two buffers, the first load and the last store overlap nothing.
  const double exposed = tiling.double_buffered ? 1 / tiles : 1;
  const double block = std::max(compute, transfer) + (exposed * std::min(compute, transfer));
  return target.task_cycles +
         (block * static_cast<double>(detail::ceil_div(tiling.block_count(), target.cores)));
}

/// By the chip's own cost model if it has one, else by the built-in one.
constexpr double estimate_cycles(const TilingProblem& problem, const Tiling& tiling,
                                 const Target& target) {
  if (target.estimate_cycles == nullptr) return default_cycles(problem, tiling, target);
  const double cycles = target.estimate_cycles(problem, tiling, target);
  // A NaN fails both comparisons.
  if (const bool sound = cycles >= 0 && cycles < 1e300; !sound) {
    detail::fail(ErrorKind::bad_argument, "the cost model of ", target.name, " gave ", cycles,
                 " cycles; it must give a finite number, and no negative one");
  }
  return cycles;
}

}  // namespace fusile

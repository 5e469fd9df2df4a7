#pragma once

#include <algorithm>
#include <bit>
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

/// What one block does with one operand.
struct OperandWork {
  double tile = 1;      ///< The elements of its largest tile,
  double run = 1;       ///< and how many of those are contiguous in the tensor.
  double elements = 1;  ///< In all its tiles.
};

constexpr double trips_along(const TileLoop& loop) {
  return loop.tile == loop.block ? 1.0 : static_cast<double>(ceil_div(loop.block, loop.tile));
}

constexpr OperandWork work_on(const TilingProblem::Operand& operand, const TilingProblem& problem,
                              const Tiling& tiling) {
  OperandWork work;
  bool contiguous = true;
  for (auto axis = operand.axes.rbegin(); axis != operand.axes.rend(); ++axis) {
    const std::int64_t extent = padded_extent(*axis, tiling);
    work.tile *= static_cast<double>(extent);
    const double later =
        axis->seen == 0 ? 0 : 1 - (1 / trips_along(tiling.loops[axis->access.axis]));
    work.elements *=
        std::max(0.0, static_cast<double>(extent) - (later * static_cast<double>(axis->seen)));
    work.run *= static_cast<double>(contiguous ? extent : axis->block);
    contiguous = contiguous && extent >= axis->extent;
  }
  const std::uint64_t followed = followed_axes(operand);
  const bool updated = operand.role == TilingProblem::Role::partial;
  for (std::uint64_t loops =
           enclosing_loops(followed | (updated ? operand.reductions : 0), problem, tiling);
       loops != 0; loops &= loops - 1) {
    const int axis = std::countr_zero(loops);
    const TileLoop& loop = tiling.loops[axis];
    // The last tile along an axis that the operand follows is only as large as what is left.
    work.elements *= ((followed >> axis) & 1U) != 0
                         ? static_cast<double>(loop.block) / static_cast<double>(loop.tile)
                         : trips_along(loop);
  }
  return work;
}

/// What the busiest core does for a kernel.
struct Estimate {
  Workload work;
  double off_chip_cycles = 0;  ///< What all cores' share of the off-chip bytes would take alone.
};

constexpr Estimate estimate(const TilingProblem& problem, const Tiling& tiling,
                            const Target& target) {
  using Role = TilingProblem::Role;
  double tiles = 1;
  for (const TileLoop& loop : tiling.loops) tiles *= trips_along(loop);
  // Even with two buffers, the first load and the last store overlap nothing.
  Workload total{.exposed = tiling.double_buffered ? 1 / tiles : 1};
  auto& busy = total.busy;
  busy[Workload::tiles] = tiles * target.tile_cycles;
  double off_chip = 0;
  bool fills = !target.streaming;  // A stream needs no filling.
  for (const auto& operand : problem.operands) {
    if (operand.memory == Memory::global) continue;
    const OperandWork work = work_on(operand, problem, tiling);
    busy[Workload::matrix] += work.elements * operand.matrix_cycles;
    busy[operand.unit] += work.elements * (operand.compute_cycles - operand.matrix_cycles);
    if (operand.role == Role::partial && problem.team_axis) {
      // The last of a team takes in the partial results of all the others.
      busy[Workload::vector] +=
          static_cast<double>((tiling.loops[*problem.team_axis].blocks() - 1) *
                              operand.element_size) *
          work.elements / trips_along(tiling.loops[*problem.team_axis]) / target.rates.l2_bytes;
    }
    if (work.elements == 0 || (operand.role != Role::loaded && operand.role != Role::stored))
      continue;
    fills = fills || operand.memory != Memory::ub;
    const auto size = static_cast<double>(operand.element_size);
    const bool leaves = operand.off_chip || target.l2_size == 0;
    off_chip += leaves ? work.elements * size : 0;
    busy[leaves ? Workload::dram : Workload::l2] +=
        work.elements * (size + (target.dma.run_overhead / work.run)) /
        (leaves ? target.rates.dram_bytes : target.rates.l2_bytes);
    if (target.dma.descriptor_cycles > 0) {
      busy[Workload::descriptors] += work.elements / work.tile *
                                     descriptors_for(operand, tiling, target.dma) *
                                     target.dma.descriptor_cycles;
    }
  }
  if (!fills) total.exposed = 0;
  if (const std::int64_t rounds = ceil_div(tiling.block_count(), target.cores); rounds != 1) {
    for (double& cycles : busy) cycles *= static_cast<double>(rounds);
  }
  double blocks = 1;
  for (const TileLoop& loop : tiling.loops)
    blocks *= static_cast<double>(loop.extent) / static_cast<double>(loop.block);
  return {total, off_chip * blocks / (target.rates.dram_bytes * target.cores)};
}

/// What a task moves off chip, to or from L2 too, cannot be quicker than DRAM allows.
constexpr double least_cycles(Bytes dram_bytes, int movers, const Target& target) {
  return target.task_cycles +
         (static_cast<double>(dram_bytes) / (target.rates.dram_bytes * movers));
}

}  // namespace detail

/// The built-in cost model: the cycles that the busiest core spends on a kernel.
constexpr double default_cycles(const TilingProblem& problem, const Tiling& tiling,
                                const Target& target) {
  return detail::estimate(problem, tiling, target).work.cycles(target);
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

namespace detail {

struct TilingPrice {
  double cycles;
  double cost;
};

/// `estimate_cycles` and `tiling_cost` from one estimate.
constexpr TilingPrice price_of(const TilingProblem& problem, const Tiling& tiling,
                               const Target& target) {
  constexpr double traffic_weight = 1000;
  if (problem.objective == Objective::time || target.estimate_cycles != nullptr) {
    const double cycles = estimate_cycles(problem, tiling, target);
    return {cycles, cycles};
  }
  const auto [work, off_chip_cycles] = estimate(problem, tiling, target);
  const double cycles = work.cycles(target);
  return {cycles, cycles + (traffic_weight * off_chip_cycles)};
}

}  // namespace detail

/// What the search makes least. Unless the objective is time, or the chip has a cost model of its
/// own, off-chip bytes weigh so much that cycles only decide between tilings that move alike.
constexpr double tiling_cost(const TilingProblem& problem, const Tiling& tiling,
                             const Target& target) {
  return detail::price_of(problem, tiling, target).cost;
}

}  // namespace fusile

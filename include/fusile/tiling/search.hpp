#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "fusile/tiling/cost.hpp"

namespace fusile {
namespace detail {

/// A greedy descent from whole tensors: cut the work among the cores, then shrink tiles until they
/// fit, each time along the axis where that costs least, and then trade one axis against the
/// others.
class TilingSearch {
 public:
  constexpr TilingSearch(const TilingProblem& problem, const Target& target)
      : problem_(problem), target_(target) {}

  [[nodiscard]] constexpr Tiling whole() const {
    Tiling tiling;
    for (const auto& axis : problem_.axes)
      tiling.loops.push_back({axis.extent, axis.extent, axis.extent});
    for (const bool reduction : {false, true}) {
      for (const std::size_t axis : problem_.order) {
        if (problem_.axes[axis].reduction == reduction) tiling.order.push_back(axis);
      }
    }
    return tiling;
  }

  /// Deals out the prime factors of `cores`, largest first.
  constexpr void share(Tiling& tiling, std::int64_t cores) const {
    std::vector<std::int64_t> factors;
    for (std::int64_t factor = 2; cores > 1; ++factor) {
      for (; cores % factor == 0; cores /= factor) factors.push_back(factor);
    }
    std::vector<std::int64_t> parts(tiling.loops.size(), 1);
    double uncut = factors.empty() ? 0 : estimate_cycles(problem_, tiling, target_);
    for (auto factor = factors.rbegin(); factor != factors.rend(); ++factor) {
      // No objective leaves cores idle. It chooses among the cuts that nearly give all they can.
      struct Cut {
        std::size_t axis;
        TilingPrice price;
      };
      std::vector<Cut> cuts;
      double most = 0;
      for (const std::size_t axis : tiling.order) {
        const auto& spec = problem_.axes[axis];
        const bool teams =
            axis == problem_.team_axis && parts[axis] * *factor <= target_.team_cores;
        if (!spec.divisible || (spec.reduction && !problem_.summable && !teams)) continue;
        const TileLoop before = tiling.loops[axis];
        tiling.loops[axis] = cut(spec, parts[axis] * *factor);
        if (tiling.loops[axis] != before) {
          cuts.push_back({axis, price_of(problem_, tiling, target_)});
          most = std::max(most, uncut - cuts.back().price.cycles);
        }
        tiling.loops[axis] = before;
      }
      std::erase_if(cuts, [&](const Cut& one) { return uncut - one.price.cycles <= most / 2; });
      const auto chosen =
          std::ranges::min_element(cuts, {}, [](const Cut& one) { return one.price.cost; });
      if (chosen == cuts.end()) continue;
      tiling.loops[chosen->axis] = cut(problem_.axes[chosen->axis], parts[chosen->axis] *= *factor);
      uncut = chosen->price.cycles;
    }
  }

  /// The orders of loops that are worth trying. Which operand stays put depends on whether the
  /// contiguous axis runs innermost or outermost, and one that is off chip does if its own axes
  /// lead.
  [[nodiscard]] constexpr std::vector<std::vector<std::size_t>> orders(const Tiling& tiling) const {
    std::vector<std::vector<std::size_t>> all{tiling.order};
    const auto parallel = static_cast<std::size_t>(
        std::ranges::count(problem_.axes, false, &TilingProblem::Axis::reduction));
    if (parallel < 2 || parallel == tiling.order.size() || problem_.rolled_axis) return all;
    const auto lead_with = [&](std::uint64_t leaders) {
      std::vector<std::size_t> order;
      for (const unsigned leads : {1U, 0U}) {
        for (const std::size_t axis : tiling.order) {
          const auto& spec = problem_.axes[axis];
          if ((spec.reduction || spec.extent == 1 ? 0 : (leaders >> axis) & 1U) == leads)
            order.push_back(axis);
        }
      }
      const auto moving = [&](std::vector<std::size_t> axes) {
        std::erase_if(axes, [&](std::size_t axis) { return problem_.axes[axis].extent == 1; });
        return axes;
      };
      if (std::ranges::find(all, moving(order), moving) == all.end()) all.push_back(order);
    };
    lead_with(std::uint64_t{1} << tiling.order[parallel - 1]);
    for (const auto& operand : problem_.operands) {
      if (operand.off_chip) lead_with(followed_axes(operand));
    }
    return all;
  }

  /// False if even the smallest tiles do not fit; `tiling` then holds those.
  constexpr bool shrink(Tiling& tiling) const {
    for (double excess = overflow(tiling); excess > 0; excess = overflow(tiling)) {
      // A cache's kernels need whole granules; a scratchpad's only prefer them.
      if (!shrink_once(tiling, excess, true) &&
          (!core_policy(target_).bounded || !shrink_once(tiling, excess, false)))
        return false;
    }
    return true;
  }

  /// Undoes the descent's short-sighted cuts, in a tiling that fits.
  constexpr void improve(Tiling& tiling) const {
    constexpr int rounds = 3;
    double least = grow(tiling, std::nullopt);
    Tiling trial = tiling;
    for (int round = 0; round < rounds; ++round) {
      const double before = least;
      for (const std::size_t axis : tiling.order) {
        const std::int64_t half =
            smaller_tile(tiling.loops[axis], problem_.axes[axis].granule, true);
        if (!problem_.axes[axis].divisible || half == 0) continue;
        trial.loops = tiling.loops;
        trial.loops[axis].tile = half;
        if (const double cycles = grow(trial, axis); cycles < least && overflow(trial) == 0) {
          least = cycles;
          tiling.loops = trial.loops;
        }
      }
      if (least == before) break;
    }
  }

  [[nodiscard]] constexpr double cost(const Tiling& tiling) const {
    return tiling_cost(problem_, tiling, target_);
  }

 private:
  static constexpr TileLoop cut(const TilingProblem::Axis& axis, std::int64_t parts) {
    const std::int64_t block =
        std::min(axis.extent, round_up(ceil_div(axis.extent, parts), axis.granule));
    return {axis.extent, block, block};
  }

  /// How far the tiles overshoot the memories, in capacities.
  [[nodiscard]] constexpr double overflow(const Tiling& tiling) const {
    const auto needed = memory_needed(problem_, tiling, target_);
    double total = excess_extent(problem_, tiling, target_);
    for (std::size_t memory = 0; memory < needed.size(); ++memory) {
      const Bytes capacity = target_.capacity(static_cast<Memory>(memory));
      if (needed[memory] > capacity)
        total += static_cast<double>(needed[memory] - capacity) / static_cast<double>(capacity);
    }
    return total;
  }

  /// Enlarges tiles, except along `fixed`, for as long as that fits and pays. Gives the cost.
  constexpr double grow(Tiling& tiling, std::optional<std::size_t> fixed) const {
    for (double least = cost(tiling);;) {
      std::optional<std::size_t> chosen;
      std::int64_t chosen_tile = 0;
      for (const std::size_t axis : tiling.order) {
        TileLoop& loop = tiling.loops[axis];
        if (axis == fixed || loop.tile == loop.block) continue;
        const std::int64_t old = loop.tile;
        const std::int64_t trips = ceil_div(loop.block, old);
        for (const std::int64_t fewer : {trips / 2, trips - 1 - (trips / 8)}) {
          loop.tile = std::min(loop.block,
                               round_up(ceil_div(loop.block, fewer), problem_.axes[axis].granule));
          if (overflow(tiling) > 0) continue;
          if (const double cycles = cost(tiling); cycles < least) {
            least = cycles;
            chosen = axis;
            chosen_tile = loop.tile;
          }
          break;
        }
        loop.tile = old;
      }
      if (!chosen) return least;
      tiling.loops[*chosen].tile = chosen_tile;
    }
  }

  /// The next smaller tile that cuts the block evenly: half, or a finer step.
  static constexpr std::int64_t smaller_tile(const TileLoop& loop, std::int64_t granule,
                                             bool halve) {
    const std::int64_t trips = ceil_div(loop.block, loop.tile);
    const std::int64_t more = halve ? 2 * trips : trips + 1 + (trips / 4);
    const std::int64_t tile = round_up(ceil_div(loop.block, more), granule);
    return tile < loop.tile ? tile : (loop.tile - 1) / granule * granule;
  }

  constexpr bool shrink_once(Tiling& tiling, double excess, bool whole_granules) const {
    const double before = cost(tiling);
    std::optional<std::size_t> chosen;
    std::int64_t chosen_tile = 0;
    double least = 0;
    for (const std::size_t axis : tiling.order) {
      const auto& spec = problem_.axes[axis];
      TileLoop& loop = tiling.loops[axis];
      const std::int64_t old = loop.tile;
      const std::int64_t tile =
          smaller_tile(loop, whole_granules ? spec.granule : spec.multiple, excess > 0.5);
      if (!spec.divisible || tile == 0) continue;
      loop.tile = tile;
      // A cut that frees nothing yet, as halos or a new accumulator can make it, is a last resort.
      const double freed = excess - overflow(tiling);
      const double price = freed > 0 ? (cost(tiling) - before + (before * 1e-3)) / freed : 1e300;
      loop.tile = old;
      if (!chosen || price < least) {
        least = price;
        chosen = axis;
        chosen_tile = tile;
      }
    }
    if (chosen) tiling.loops[*chosen].tile = chosen_tile;
    return chosen.has_value();
  }

  const TilingProblem& problem_;
  const Target& target_;
};

}  // namespace detail

/// The tiling that needs least room, on one core.
constexpr Tiling smallest_tiling(const TilingProblem& problem, const Target& target) {
  Tiling tiling = detail::TilingSearch(problem, target).whole();
  for (std::size_t axis = 0; axis < problem.axes.size(); ++axis) {
    const auto& spec = problem.axes[axis];
    if (spec.divisible)
      tiling.loops[axis].tile =
          std::min(detail::core_policy(target).bounded ? spec.multiple : spec.granule, spec.extent);
  }
  return tiling;
}

/// Blocks and tiles that fit the target and cost little, or nothing if no tiles fit. A cached
/// target always gets an answer.
constexpr std::optional<Tiling> search_tiling(const TilingProblem& problem, const Target& target) {
  const detail::TilingSearch search(problem, target);
  Tiling shared = search.whole();
  search.share(shared, target.cores);

  const auto orders = search.orders(shared);
  std::optional<Tiling> best;
  double least = 0;
  for (const bool doubled : {false, true}) {
    if (doubled && (!target.double_buffering || !best)) break;
    for (const auto& order : orders) {
      Tiling tiling{shared.loops, order, doubled};
      const bool fitted = search.shrink(tiling);
      if (!fitted && detail::core_policy(target).bounded) continue;
      if (tiling.loops == shared.loops) return tiling;
      if (fitted) search.improve(tiling);
      if (const double cycles = search.cost(tiling); !best || cycles < least) {
        least = cycles;
        best = std::move(tiling);
      }
    }
  }
  return best;
}

}  // namespace fusile

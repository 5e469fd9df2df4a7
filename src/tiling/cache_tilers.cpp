#include "cache_tilers.hpp"

#include <algorithm>
#include <utility>

#include "fusile/tiling/cost.hpp"
#include "fusile/tiling/kernel_body.hpp"

namespace fusile::detail {
namespace {

Tiling untiled(const TilingProblem& problem) {
  Tiling tiling{{}, problem.order};
  for (const auto& axis : problem.axes)
    tiling.loops.push_back({axis.extent, axis.extent, axis.extent});
  return tiling;
}

/// Anchors that each keep to their own channels, as a widening convolution and a depthwise one do.
/// A cut between rows makes a halo twice, and one between channels reads the input twice, so all
/// pairs of cuts are priced.
class ChannelChainTiling {
 public:
  ChannelChainTiling(const TilingProblem& problem, const Target& target)
      : problem_(problem), target_(target), tiling_(untiled(problem)) {}

  Tiling choose() {
    for (const std::int64_t by_samples : divisors(target_.cores)) {
      for (const std::int64_t by_rows : divisors(target_.cores / by_samples)) {
        share(samples, by_samples);
        share(rows, by_rows);
        share(channels, target_.cores / by_samples / by_rows);
        for_each_tile(samples, [&] {
          for_each_tile(rows, [&] { for_each_tile(channels, [&] { consider(); }); });
        });
      }
    }
    return std::move(best_);
  }

 private:
  static constexpr std::size_t samples = 0;
  static constexpr std::size_t channels = 1;
  static constexpr std::size_t rows = 2;

  static std::vector<std::int64_t> divisors(std::int64_t number) {
    std::vector<std::int64_t> found;
    for (std::int64_t divisor = 1; divisor <= number; ++divisor) {
      if (number % divisor == 0) found.push_back(divisor);
    }
    return found;
  }

  [[nodiscard]] std::int64_t part_of(std::size_t axis, std::int64_t whole,
                                     std::int64_t parts) const {
    if (!problem_.axes[axis].divisible) return whole;
    return std::min(
        whole, round_up(ceil_div(whole, parts), axis == channels ? channel_granule(target_) : 1));
  }

  void share(std::size_t axis, std::int64_t parts) {
    tiling_.loops[axis].block = part_of(axis, tiling_.loops[axis].extent, parts);
  }

  /// From the whole block down to the first tile that fits, or to the smallest.
  void for_each_tile(std::size_t axis, const auto& visit) {
    TileLoop& loop = tiling_.loops[axis];
    const std::int64_t least = part_of(axis, loop.block, loop.block);
    loop.tile = 0;
    for (std::int64_t parts = 1; loop.tile != least; parts += 1 + (parts / 4)) {
      const std::int64_t tile = part_of(axis, loop.block, parts);
      if (tile == std::exchange(loop.tile, tile)) continue;
      tried_ = 0;
      visit();
      // A smaller tile along this axis gains nothing once all that lies inside it fits whole.
      if (tried_ == 1 && fits_) return;
    }
  }

  void consider() {
    ++tried_;
    const Bytes held = temporary_bytes(problem_, tiling_, target_);
    const Bytes room = target_.ub_size * 2 / 5;
    fits_ = held <= room;
    double cycles = default_cycles(problem_, tiling_, target_);
    for (const auto& operand : problem_.operands) {
      if (operand.compute_cycles == 0 || operand.role == TilingProblem::Role::partial) continue;
      const double elements = work_on(operand, problem_, tiling_).elements;
      // Each tile lists its pixels anew.
      cycles += 3 * elements / static_cast<double>(tiling_.loops[channels].tile);
      // What follows takes whole pixels, and would fetch some of each from another core.
      if (operand.role == TilingProblem::Role::stored && tiling_.loops[channels].blocks() > 1)
        cycles += elements;
    }
    const std::pair price(std::max(held, room), cycles);
    if (!best_.loops.empty() && price >= least_) return;
    least_ = price;
    best_ = tiling_;
  }

  const TilingProblem& problem_;
  const Target& target_;
  Tiling tiling_;
  Tiling best_;
  std::pair<Bytes, double> least_;
  int tried_ = 0;
  bool fits_ = false;
};

/// Whether it has products, and each step's channels are the kernel's.
bool is_channel_chain(const TilingProblem& problem) {
  const auto follows_channels = [](const TilingProblem::Operand& operand) {
    return operand.compute_cycles == 0 || (followed_axes(operand) & 2U) != 0;
  };
  return result_rank(problem) > 2 && std::ranges::all_of(problem.operands, follows_channels) &&
         std::ranges::any_of(problem.operands,
                             [](const auto& operand) { return operand.matrix_cycles > 0; }) &&
         problem.order[result_rank(problem) - 1] == 1;
}

/// Kernels that mostly move elements. They are cut from the outside in, so that rows stay long.
class MovementTiling {
 public:
  MovementTiling(const TilingProblem& problem, const Target& target)
      : problem_(problem), target_(target), tiling_(untiled(problem)) {}

  Tiling choose() {
    share();
    for (const std::size_t axis : problem_.order) {
      if (rereads(axis)) continue;
      shrink(axis, [&] { return largest_tile(Role::stored) <= target_.ub_size / 2; });
    }
    for (const std::size_t axis : problem_.order)
      shrink(axis,
             [&] { return temporary_bytes(problem_, tiling_, target_) <= target_.ub_size / 2; });
    return std::move(tiling_);
  }

 private:
  using Role = TilingProblem::Role;

  /// Among the operands in that role that do not follow any of `axes`.
  [[nodiscard]] Bytes largest_tile(Role role, std::uint64_t axes = 0) const {
    Bytes most = 0;
    for (const auto& operand : problem_.operands) {
      if (operand.role == role && (followed_axes(operand) & axes) == 0)
        most = std::max(most, room_for(problem_, operand, tiling_, target_).size);
    }
    return most;
  }

  /// Whether each tile along that axis would go through much of the same, as a scatter's would.
  [[nodiscard]] bool rereads(std::size_t axis) const {
    return largest_tile(Role::loaded, std::uint64_t{1} << axis) > target_.ub_size / 16;
  }

  /// Along the outermost axis that shares the work about evenly, if that is worth waking a core.
  void share() {
    if (largest_tile(Role::stored) < target_.ub_size / 8) return;
    TileLoop* chosen = nullptr;
    double least = 1;
    for (const std::size_t axis : problem_.order) {
      TileLoop& loop = tiling_.loops[axis];
      const auto part = static_cast<double>(ceil_div(loop.extent, target_.cores));
      const double time = (part / static_cast<double>(loop.extent)) + (rereads(axis) ? 0.25 : 0);
      if (!problem_.axes[axis].divisible || time > 0.85 * least) continue;
      chosen = &loop;
      least = time;
    }
    if (chosen != nullptr) chosen->block = chosen->tile = ceil_div(chosen->extent, target_.cores);
  }

  void shrink(std::size_t axis, const auto& done) {
    for (std::int64_t& tile = tiling_.loops[axis].tile;
         problem_.axes[axis].divisible && tile > 1 && !done();)
      tile = ceil_div(tile, 2);
  }

  const TilingProblem& problem_;
  const Target& target_;
  Tiling tiling_;
};

}  // namespace

std::optional<Tiling> tile_in_cache(const TilingProblem& problem, const OpInfo* op,
                                    const Target& target) {
  if (op == nullptr) {
    if (!is_channel_chain(problem)) return std::nullopt;
    return ChannelChainTiling(problem, target).choose();
  }
  if (!op->key.in_builtin_domain()) return std::nullopt;
  if (auto tiling = tile_cpu_windows(problem, *op, target)) return tiling;
  const bool moves = op->op_class == OpClass::movement || op->op_class == OpClass::gather ||
                     op->op_class == OpClass::pooling;
  if (!moves || result_rank(problem) < problem.axes.size()) return std::nullopt;
  return MovementTiling(problem, target).choose();
}

}  // namespace fusile::detail

#pragma once

#include <optional>

#include "fusile/tiling/tiler.hpp"

// In a cache, operands and results stream through, and only what steps hand to each other must fit.
namespace fusile::detail {

/// Nothing where the general search does as well. `op` is null for a kernel of several anchors.
[[nodiscard]] std::optional<Tiling> tile_in_cache(const TilingProblem& problem, const OpInfo* op,
                                                  const Target& target);

/// Pools and samplers, which work along channels as a depthwise convolution does.
[[nodiscard]] std::optional<Tiling> tile_cpu_windows(const TilingProblem& problem, const OpInfo& op,
                                                     const Target& target);

/// A step's result that has a room of its own. Attention's scores are none: it makes few at a time.
inline bool is_temporary(const TilingProblem::Operand& operand) {
  return operand.role == TilingProblem::Role::computed && operand.compute_cycles > 0 &&
         !operand.reuses_room;
}

inline Bytes temporary_bytes(const TilingProblem& problem, const Tiling& tiling,
                             const Target& target) {
  Bytes sum = 0;
  for (const auto& operand : problem.operands)
    sum += is_temporary(operand) ? room_for(problem, operand, tiling, target).size : 0;
  return sum;
}

}  // namespace fusile::detail

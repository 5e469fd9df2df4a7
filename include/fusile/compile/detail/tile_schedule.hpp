#pragma once

#include <optional>
#include <vector>

#include "fusile/fusion/schedule.hpp"
#include "fusile/tiling/kernel_tiler.hpp"

namespace fusile::detail {

struct TrafficFigures {
  Bytes floor = 0;
  std::optional<Bytes> least_l2;  ///< As in `Summary`.
};

/// Makes the launches, tiles them, and decides what the shared levels hold, for the tiler's
/// objective. If `thorough`, the `Stride` patterns may slice runs of kernels, and are counted.
TrafficFigures tile_schedule(Schedule& schedule, const Graph& graph,
                             const pattern::PatternList<Graph>& patterns, KernelTiler& tiler,
                             bool thorough, std::vector<PatternCount>& counts);

}  // namespace fusile::detail

#pragma once

#include <span>

#include "../pipeline.hpp"
#include "fusile/compile/generic.hpp"

// The plans of a region whose shapes only a run tells.
namespace fusile::detail {

/// A range for each symbol of the graph's inputs: the one that `known` has, or else any size.
[[nodiscard]] std::vector<DimRange> ranges_of(const Graph& graph, std::span<const DimRange> known);

/// Gives an open region its `plan` and `plan_bounded`. `ranges` may have more symbols than the
/// region, or fewer.
void give_planner(Flow::Region& region, std::span<const DimRange> ranges,
                  const Compilation& compilation);

/// Gives it a `bounded` plan for all its sizes, if each has a top in `ranges` and that is sound.
void plan_for_tops(Flow::Region& region, std::span<const DimRange> ranges,
                   const Compilation& compilation);

/// Gives each open region the `program` for its figures, at the `given` sizes and otherwise at
/// usual ones. With `keeps`, that is its `bounded` plan too, unless it has one for more sizes.
void plan_for_figures(Flow& flow, const DimValues& given, bool keeps);

/// Counts each region as often as a statement names it. The patterns' counts are left as they are.
void sum_figures(const Flow& flow, Summary& summary);

}  // namespace fusile::detail

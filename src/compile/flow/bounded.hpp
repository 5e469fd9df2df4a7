#pragma once

#include <optional>
#include <span>

#include "fusile/program/flow.hpp"

namespace fusile::detail {

/// A graph with rooms in place of the extents that vary, and what its plan will serve.
struct BoundedGraph {
  Graph graph;
  Flow::BoundedPlan plan;  ///< Without its program.
  Graph with_other_rooms;
};

/// Only the `varying` symbols may differ from `sizes` later. Extents that are equal at `sizes`
/// share a room, which holds `capacity` if that is enough. Nothing unless each node does at a
/// smaller extent just what it does to the start of a larger one.
[[nodiscard]] std::optional<BoundedGraph> bounded_graph(const Graph& graph, const DimValues& sizes,
                                                        std::span<const DimRange> varying,
                                                        std::int64_t capacity);

}  // namespace fusile::detail

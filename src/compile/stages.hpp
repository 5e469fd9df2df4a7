#pragma once

#include <cstddef>
#include <vector>

#include "fusile/compile/planner.hpp"

// The pipeline in two halves: the first holds for all shapes, and the second needs static ones.
namespace fusile::detail {

/// A graph on its way, with what the stages so far have to tell the program.
struct Draft {
  Graph graph;
  std::vector<FixedInput> fixed_inputs;
  std::vector<PatternCount> counts;
  std::size_t source_nodes = 0;
};

/// Binds what the options give, and applies the rules. Dimensions may stay symbolic.
[[nodiscard]] Draft rewrite_stage(const Graph& source, const Compilation& compilation);

/// Leaves only operators that the target can run, in as few conversions as it can.
[[nodiscard]] Graph legalize_stage(Graph graph, const Compilation& compilation);

/// Groups, tiles, places and emits a legal graph.
[[nodiscard]] Program schedule_stages(Draft draft, const Compilation& compilation);

}  // namespace fusile::detail

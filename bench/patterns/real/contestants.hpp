#pragma once

#include <cstddef>

#include "contest.hpp"

// Twenty rules with guards, shapes, constants and attributes, on the built-in operators.
namespace fusile::bench {
struct MlirGraph;
}

namespace fusile::bench::real {

/// At least `nodes` nodes: whole convolutional networks and transformers side by side, spelt as
/// exporters do, with seeded near misses.
Graph models(std::size_t nodes);

/// One copy, for all who only match.
const MlirGraph& shared_mlir_graph(const Graph& graph);

// Each of these registers benchmarks.

Expected add_fusile(const Graph& graph);
void add_hand_written(const Graph& graph, const Expected& expected);
void add_fusile_on_mlir(const Graph& graph, const Expected& expected);
void add_mlir(const Graph& graph, const Expected& expected);

}  // namespace fusile::bench::real

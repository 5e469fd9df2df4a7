#pragma once

#include <cstddef>

#include "contest.hpp"

// The simple rules, which have no guards, types or attributes, and the graph for them.
namespace fusile::bench {

/// At least `nodes` nodes: blocks of ResNet, EfficientNet, BERT and Llama as PyTorch exports them,
/// one after another in a seeded order.
Graph tiled_graph(std::size_t nodes);

struct MlirGraph;
/// One copy, for all who only match.
const MlirGraph& shared_mlir_graph(const Graph& graph);

// Each of these registers benchmarks.

template <std::size_t Size>
Expected add_fusile(const Graph& graph, const Graph& large);
void add_hand_written(const Graph& graph, const Expected& eight);
template <std::size_t Size>
void add_fusile_on_mlir(const Graph& graph, const Expected& expected);
template <std::size_t Size>
void add_mlir(const Graph& graph, const Expected& expected);

}  // namespace fusile::bench

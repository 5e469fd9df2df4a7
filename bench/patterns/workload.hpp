#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "fusile/graph/graph.hpp"

namespace fusile::bench {

/// At least `nodes` nodes: blocks of ResNet, EfficientNet, BERT and Llama as PyTorch exports them,
/// one after another in a seeded order.
Graph tiled_graph(std::size_t nodes);

/// For each node in order, 1 + the first rule that matches there, or 0.
using Matches = std::vector<std::size_t>;

/// What a set of rules does to the graph. Every contestant must agree with it before it is timed.
struct Expected {
  Matches matches;
  std::vector<std::size_t> applied;  ///< By rule.
};

inline void require_agreement(bool agrees, const std::string& contestant) {
  if (!agrees) detail::fail(ErrorKind::bad_rule, contestant, " does not find the same matches");
}

// Each of these registers benchmarks.

template <std::size_t Size>
Expected add_fusile(const Graph& graph, const Graph& large);
void add_hand_written(const Graph& graph, const Expected& eight);
template <std::size_t Size>
void add_fusile_on_mlir(const Graph& graph, const Expected& expected);
template <std::size_t Size>
void add_mlir(const Graph& graph, const Expected& expected);

}  // namespace fusile::bench

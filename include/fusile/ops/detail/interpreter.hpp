#pragma once

#include <vector>

#include "fusile/graph/graph.hpp"

namespace fusile::detail {

/// Evaluates the nodes that the outputs depend on, one by one, inferring each result's shape from
/// the actual operands. `inputs` has one tensor for each input of the graph, and `dims` the numbers
/// for the symbols in their shapes.
std::vector<Tensor> interpret(const Graph& graph, std::vector<Tensor> inputs,
                              const DimValues& dims);

}  // namespace fusile::detail

#pragma once

#include <vector>

#include "fusile/graph/graph.hpp"

namespace fusile::detail {

/// Evaluates the nodes that the outputs depend on, one by one, inferring each result's shape from
/// the actual operands. `inputs` has one tensor for each input of the graph, and `dims` the numbers
/// for the symbols in their shapes.
std::vector<Tensor> interpret(const Graph& graph, std::vector<Tensor> inputs,
                              const DimValues& dims);

/// Runs the body of an If or a Loop.
std::vector<Tensor> run_nested(const Graph& body, std::vector<Tensor> inputs);
/// The types of a body's outputs, given its inputs. Extents that these do not decide are unknown.
TensorTypes nested_types(const Graph& body, std::span<const OperandFacts> inputs);

}  // namespace fusile::detail

#pragma once

#include <span>
#include <utility>
#include <vector>

#include "fusile/graph/bind.hpp"
#include "fusile/ops/detail/interpreter.hpp"

namespace fusile::reference {

/// Runs `graph` as it stands, with each operator's plain arithmetic. Inputs are matched by name,
/// and those with a fallback may be left out. Shapes may be symbolic, or depend on the data.
[[nodiscard]] inline std::vector<NamedTensor> run(const Graph& graph, NamedTensors inputs) {
  Bindings bindings{.inputs = {inputs.begin(), inputs.end()}};
  (void)solve_dims(graph, bindings);
  const detail::TensorsByName by_name(inputs);
  const detail::StandardFloatMode mode;
  std::vector<Tensor> ordered;
  for (const ValueId input : graph.inputs()) {
    if (const Tensor* given = by_name.find(graph.name(input))) {
      ordered.push_back(*given);
    } else if (const Constant* fallback = graph.fallback(input)) {
      ordered.push_back(fallback->evaluate());
      bindings.shapes.emplace_back(graph.name(input), fallback->extents());
    } else {
      detail::fail(ErrorKind::bad_argument, "input ", detail::printable(graph.name(input)),
                   " is not given");
    }
  }
  std::vector<NamedTensor> outputs;
  for (Tensor& tensor : detail::interpret(graph, std::move(ordered), solve_dims(graph, bindings))) {
    outputs.push_back({graph.output_name(outputs.size()), std::move(tensor)});
  }
  return outputs;
}

}  // namespace fusile::reference

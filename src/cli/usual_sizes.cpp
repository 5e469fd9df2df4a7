#include "usual_sizes.hpp"

#include "fusile/compile/generic.hpp"

namespace fusile::cli {

std::optional<Graph> at_usual_sizes(const Graph& graph) {
  for (const DimValues& sizes : detail::usual_sizes(graph)) {
    try {
      Graph bound = bind_inputs(graph, {.dims = sizes});
      require_static_shapes(bound);
      return bound;
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace fusile::cli

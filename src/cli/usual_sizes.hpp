#pragma once

#include <optional>

#include "fusile/graph/graph.hpp"

namespace fusile::cli {

/// Scopes and strides need static shapes. This is `graph`, with the same ids, at usual sizes for
/// whatever is unbound; or nothing if none of those suit it.
std::optional<Graph> at_usual_sizes(const Graph& graph);

}  // namespace fusile::cli

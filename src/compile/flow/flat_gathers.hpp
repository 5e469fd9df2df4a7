#pragma once

#include "fusile/graph/graph.hpp"

namespace fusile::detail {

/// Exporters index several axes at once by flattening them. This gathers by coordinates instead
/// wherever one of those axes has no fixed length, so that it can keep a room of its own.
[[nodiscard]] Graph without_flat_gathers(Graph graph);

}  // namespace fusile::detail

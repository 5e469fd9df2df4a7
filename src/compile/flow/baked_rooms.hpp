#pragma once

#include "fusile/graph/graph.hpp"

namespace fusile::detail {

/// Of two legal graphs that were made from one with other rooms: whether a room has gone into a
/// number, as the count of a mean's terms would. A run could not correct that for its length.
[[nodiscard]] bool has_baked_room(const Graph& a, const Graph& b);

}  // namespace fusile::detail

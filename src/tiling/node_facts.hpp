#pragma once

#include <optional>

#include "fusile/graph/graph.hpp"
#include "fusile/graph/index_map.hpp"

// What a kernel's body needs to know of one node, beside its index map.
namespace fusile::detail {

/// For each axis of a view's operand, where its result `index` lies. Only views that permute or
/// crop axes, or add or drop those of one position, have such a form.
[[nodiscard]] std::optional<Access> axes_seen(const Graph& graph, NodeId view, std::size_t index);

/// What one element of a step's result costs, in multiply-adds or in reads.
[[nodiscard]] double work_of(const Graph& graph, NodeId node, const IndexMap& map);

}  // namespace fusile::detail

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "fusile/graph/graph.hpp"
#include "fusile/program/task.hpp"

// Reshapes, transposes, slices and splits, as other strides on the same storage.
namespace fusile::detail {

[[nodiscard]] Box box_of(const Extents& extents);

/// Part of a view, as a tensor in its own right.
[[nodiscard]] Argument slab(const Argument& view, std::size_t axis, std::int64_t start,
                            std::int64_t extent);

[[nodiscard]] std::optional<Argument> reshaped(Argument view, const Extents& extents);

[[nodiscard]] bool same_place(const Argument& a, const Argument& b);

/// What each result of a virtual node but Concat makes of a view of its operand, if strides can
/// say.
[[nodiscard]] SmallVector<std::optional<Argument>, 1> seen_through(const Graph& graph, NodeId node,
                                                                   const Argument& from);

/// How many of the nearby reshapes of `value` would need a copy if it lay as `place`.
[[nodiscard]] int copies_caused(const Graph& graph, ValueId value, const Argument& place,
                                int depth = 0);

}  // namespace fusile::detail

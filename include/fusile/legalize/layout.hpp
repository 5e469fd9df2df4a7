#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "fusile/graph/graph.hpp"
#include "fusile/program/detail/demands.hpp"

// Shapes keep ONNX's order of axes throughout. A layout only decides strides, so it can make a
// plan faster or slower, but never wrong.
namespace fusile::detail {

/// The strides under which the same memory holds the same row-major sequence as `target`, if any.
[[nodiscard]] std::optional<Extents> reshaped_strides(const Extents& extents,
                                                      const Extents& strides,
                                                      const Extents& target);

/// The layout that suits each value of a graph with static shapes, by its id: channels-last
/// around convolutions and pools, and whatever saves a conversion elsewhere.
[[nodiscard]] std::vector<Layout> preferred_layouts(const Graph& graph);

}  // namespace fusile::detail

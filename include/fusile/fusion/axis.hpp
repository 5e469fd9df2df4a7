#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "fusile/legalize/legalize.hpp"
#include "fusile/pattern/detail/syntax.hpp"

namespace fusile::pattern {

/// An axis of a result. The first three are numbered by ONNX's convention, and the sequence is the
/// last but one.
enum class Axis : std::uint8_t { batch = 0, channels = 1, rows = 2, sequence };

}  // namespace fusile::pattern

namespace fusile::detail {

inline constexpr std::array<std::string_view, 4> separable_words{
    "SeparableAlong<Axis::batch>", "SeparableAlong<Axis::channels>", "SeparableAlong<Axis::rows>",
    "SeparableAlong<Axis::sequence>"};

/// In the `Head` of a node test, by which the planner finds the axes that a `Stride` names.
constexpr std::int64_t axis_mark(pattern::Axis axis) { return 1 + static_cast<std::int64_t>(axis); }

}  // namespace fusile::detail

namespace fusile::pattern {

/// A node whose result can be made one position of `Along` at a time, each from its own position
/// of the operands, or along any axis but the batch, from a window of them. Its index map decides,
/// never a size.
template <Axis Along>
struct SeparableAlong : fusile::detail::matching::Form<> {
  static constexpr fusile::detail::matching::Head head{
      .kind = fusile::detail::matching::Kind::node_test,
      .word = fusile::detail::separable_words[static_cast<std::size_t>(Along)],
      .high = fusile::detail::axis_mark(Along)};

  static bool test(const Graph& graph, NodeId node) {
    const Shape& result = graph.type(graph.result(node)).shape;
    const int rank = static_cast<int>(result.size());
    const int axis = Along == Axis::sequence ? rank - 2 : static_cast<int>(Along);
    const std::optional<IndexMap> map =
        is_static(result) ? fusile::detail::index_map_of(graph, node) : std::nullopt;
    if (!map || axis < 0 || axis >= rank) return false;
    if (std::count(map->undivided_axes.begin(), map->undivided_axes.end(), axis) != 0) return false;
    const auto follows = [&](const AxisAccess& along) {
      return Along != Axis::batch ? along.kind == AxisAccess::Kind::window && along.axis == axis
                                  : along == AxisAccess::same(axis);
    };
    return result[axis] == 1 ||
           std::any_of(map->inputs.begin(), map->inputs.end(), [&](const Access& access) {
             return std::any_of(access.begin(), access.end(), follows);
           });
  }
};

}  // namespace fusile::pattern

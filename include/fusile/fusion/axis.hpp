#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "fusile/legalize/legalize.hpp"
#include "fusile/pattern/detail/syntax.hpp"

namespace fusile::detail {
/// By these the planner finds which axis a `Stride` names.
inline constexpr std::array<std::string_view, 3> separable_words{
    "SeparableAlong<Axis::batch>", "SeparableAlong<Axis::channels>", "SeparableAlong<Axis::rows>"};
}  // namespace fusile::detail

namespace fusile::pattern {

/// An axis of a result, by ONNX's convention.
enum class Axis : std::uint8_t { batch = 0, channels = 1, rows = 2 };

/// A node whose result can be made one position of `Along` at a time, each from its own position
/// of the operands, or for rows from a window of them. Its index map decides, never a size.
template <Axis Along>
struct SeparableAlong : fusile::detail::matching::Form<> {
  static constexpr fusile::detail::matching::Head head{
      .kind = fusile::detail::matching::Kind::node_test,
      .word = fusile::detail::separable_words[static_cast<std::size_t>(Along)]};

  static bool test(const Graph& graph, NodeId node) {
    constexpr int axis = static_cast<int>(Along);
    const Shape& result = graph.type(graph.result(node)).shape;
    const std::optional<IndexMap> map =
        is_static(result) ? fusile::detail::index_map_of(graph, node) : std::nullopt;
    if (!map || result.size() <= axis) return false;
    if (std::count(map->undivided_axes.begin(), map->undivided_axes.end(), axis) != 0) return false;
    const auto follows = [](const AxisAccess& along) {
      return Along == Axis::rows ? along.kind == AxisAccess::Kind::window && along.axis == axis
                                 : along == AxisAccess::same(axis);
    };
    return result[axis] == 1 ||
           std::any_of(map->inputs.begin(), map->inputs.end(), [&](const Access& access) {
             return std::any_of(access.begin(), access.end(), follows);
           });
  }
};

}  // namespace fusile::pattern

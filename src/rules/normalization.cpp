#include "fusile/rules/normalization.hpp"

#include <algorithm>

#include "fusile/rules/builtin.hpp"

namespace fusile::detail::rule_kit {
namespace {

Shape normalized_shape(const Graph& graph, ValueId norm) {
  const Shape& shape = graph.type(norm).shape;
  return {shape.begin() + graph.attributes(graph.producer(norm)).integer("axis"), shape.end()};
}

}  // namespace

Extents reduced_axes(const Graph& graph, ValueId value) {
  const NodeId node = graph.producer(value);
  const std::int64_t rank = std::ssize(graph.type(graph.operand(node, 0)).shape);
  Extents axes = integer_values(graph, graph.operand(node, 1));
  for (std::int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::sort(axes.begin(), axes.end());
  return axes;
}

std::optional<NormLayout> norm_layout(const TensorType& type, const Extents& axes) {
  const std::int64_t rank = std::ssize(type.shape);
  if (axes.empty() ||
      (axes.front() + std::ssize(axes) != rank && (axes.size() != 1 || axes.front() == 0))) {
    return std::nullopt;
  }
  NormLayout layout{.first_axis = rank - std::ssize(axes),
                    .stash_type = onnx_code(accumulator_dtype(type.dtype))};
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) == axes.end()) layout.order.push_back(axis);
  }
  for (const std::int64_t axis : axes) {
    layout.order.push_back(axis);
    layout.shape.push_back(type.shape[axis]);
  }
  if (!is_static(layout.shape)) return std::nullopt;
  return layout;
}

bool suits_norm(const Graph& graph, ValueId value, ValueId norm) {
  const Shape given = without_leading_ones(graph.type(value).shape);
  const Shape wanted = normalized_shape(graph, norm);
  return graph.type(value).rank() <= graph.type(norm).rank() && is_static(wanted) &&
         (given.empty() || given == without_leading_ones(wanted));
}

ValueId fitted_to_norm(NodeBuilder& b, ValueId value, ValueId norm) {
  const Shape wanted = normalized_shape(b.graph(), norm);
  if (element_count(b.type(value).shape) != 1) return reshaped(b, value, wanted);
  return expanded(b, reshaped(b, value, {}), wanted);
}

ValueId cast_like(NodeBuilder& b, ValueId value, ValueId model) {
  return value == ValueId::none ? value : op::kit::cast_to(b, value, b.type(model).dtype);
}

ValueId for_each_channel(NodeBuilder& b, double number, ValueId x) {
  return filled(b, number, {b.type(x).shape[1]}, x);
}

}  // namespace fusile::detail::rule_kit

fusile::pattern::PatternList<fusile::Graph> fusile::rules::normalization_rules() {
  return NormalizationRules{};
}

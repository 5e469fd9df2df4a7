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
  Extents axes = integer_values(graph, graph.operand(graph.producer(value), 1));
  for (std::int64_t& axis : axes) axis += axis < 0 ? std::ssize(graph.type(value).shape) : 0;
  std::sort(axes.begin(), axes.end());
  return axes;
}

bool can_normalize(const Shape& shape, const Extents& axes) {
  for (const std::int64_t axis : axes) {
    if (!shape[axis].is_static()) return false;
  }
  return !axes.empty() && (axes.front() + std::ssize(axes) == std::ssize(shape) ||
                           (axes.size() == 1 && axes.front() != 0));
}

ValueId normalized(NodeBuilder& b, const OpInfo& norm, ValueId value, const Extents& axes,
                   double epsilon) {
  const TensorType& type = b.type(value);
  Extents order;
  for (std::int64_t axis = 0; axis < std::ssize(type.shape); ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) == axes.end()) order.push_back(axis);
  }
  const Attributes attributes{{"axis", order.size()},
                              {"epsilon", epsilon},
                              {"stash_type", onnx_code(accumulator_dtype(type.dtype))}};
  Extents extents;
  for (const std::int64_t axis : axes) {
    order.push_back(axis);
    extents.push_back(type.shape[axis].value());
  }
  const Tensor ones(type.dtype, extents, std::vector<double>(element_count(extents), 1));
  const ValueId rows = transposed(b, value, order);
  return transposed(b, b.add(norm, {rows, b.constant(ones)}, attributes).front(), inverse(order));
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

}  // namespace fusile::detail::rule_kit

fusile::pattern::PatternList<fusile::Graph> fusile::rules::normalization_rules() {
  return NormalizationRules{};
}

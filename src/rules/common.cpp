#include "fusile/rules/detail/common.hpp"

#include <algorithm>
#include <functional>

namespace fusile::detail::rule_kit {

std::optional<double> scalar_value(const Graph& graph, ValueId value) {
  const Constant* constant = value == ValueId::none ? nullptr : graph.constant(value);
  if (constant == nullptr || constant->size() != 1) return std::nullopt;
  return matching::Numbers(*constant).real(0);
}

Extents integer_values(const Graph& graph, ValueId value) {
  const auto values = graph.constant(value)->evaluate().values<std::int64_t>();
  return {values.begin(), values.end()};
}

Bounds bounds_of(const Graph& graph, NodeId node) {
  const auto number = [&](std::size_t index) {
    return scalar_value(graph, graph.operand(node, index));
  };
  if (graph.is<op::Relu>(node)) return {.low = 0};
  if (graph.is<op::Clip>(node)) {
    const double most = largest_finite(graph.type(graph.result(node)).dtype);
    return {number(1).value_or(-most), number(2).value_or(most)};
  }
  const double bound = number(1) ? *number(1) : *number(0);
  return graph.is<op::Max>(node) ? Bounds{.low = bound} : Bounds{.high = bound};
}

bool is_parameter(const Graph& graph, ValueId value) {
  return graph.constant(value) != nullptr || graph.is_input(value);
}

bool runs_along(const Shape& operand, const Shape& result, std::size_t axis) {
  if (operand.size() > result.size()) return false;
  for (std::size_t index = 0; index < operand.size(); ++index) {
    const std::size_t aligned = result.size() - operand.size() + index;
    if (operand[index] != 1 && (aligned != axis || operand[index] != result[axis])) return false;
  }
  return true;
}

bool can_state(const Shape& shape) {
  return std::none_of(shape.begin(), shape.end(), std::mem_fn(&Dim::is_data_dependent));
}

bool is_empty(const Shape& shape) {
  return std::find(shape.begin(), shape.end(), 0) != shape.end();
}

Shape without_leading_ones(const Shape& shape) {
  return {std::find_if(shape.begin(), shape.end(), [](const Dim& dim) { return dim != 1; }),
          shape.end()};
}

Extents inverse(const Extents& order) {
  Extents undoing(order.size());
  for (std::int64_t axis = 0; axis < std::ssize(order); ++axis) undoing[order[axis]] = axis;
  return undoing;
}

ValueId reshaped(NodeBuilder& b, ValueId value, const Shape& shape) {
  if (b.type(value).shape == shape) return value;
  const bool may_be_empty = !is_static(shape) || is_empty(shape);
  return b.add<op::Reshape>({value, b.integers(shape)}, {{"allowzero", may_be_empty ? 1 : 0}});
}

ValueId expanded(NodeBuilder& b, ValueId value, const Shape& shape) {
  return b.type(value).shape == shape ? value : b.add<op::Expand>({value, b.integers(shape)});
}

ValueId transposed(NodeBuilder& b, ValueId value, const Extents& order) {
  if (std::is_sorted(order.begin(), order.end())) return value;
  return b.add<op::Transpose>({value}, {{"perm", order}});
}

ValueId as_vector(NodeBuilder& b, ValueId value, const Dim& length) {
  return expanded(b, flattened(b, value), {length});
}

ValueId flattened(NodeBuilder& b, ValueId value) {
  return reshaped(b, value, {element_count(b.type(value).shape)});
}

ValueId filled(NodeBuilder& b, double number, const Shape& shape, ValueId like) {
  const DType dtype = b.type(like).dtype;
  const Extents extents = to_extents(shape);
  if (element_count(extents) > Constant::small_size)
    return expanded(b, b.scalar(number, dtype), shape);
  return b.constant(Tensor(dtype, extents, std::vector(element_count(extents), number)));
}

ValueId sliced_at(NodeBuilder& b, ValueId value, std::int64_t axis, std::int64_t index) {
  const Dim start = index < 0 ? b.type(value).shape[axis] + index : index;
  return b.add<op::Slice>(
      {value, b.integers({start}), b.integers({start + 1}), b.integers({axis})});
}

}  // namespace fusile::detail::rule_kit

#include "oracle_values.hpp"

#include <array>
#include <cmath>
#include <numeric>

namespace fusile::test {
namespace {

std::vector<double> numbers(const Graph& graph, const Place& place) {
  if (place.attribute == nullptr) {
    const Constant* constant = graph.constant(place.value);
    return constant == nullptr ? std::vector<double>() : constant->evaluate().values<double>();
  }
  const auto& value = place.attribute->value();
  if (const auto* list = std::get_if<Extents>(&value)) return {list->begin(), list->end()};
  if (const auto* real = std::get_if<double>(&value)) return {*real};
  return {static_cast<double>(std::get<std::int64_t>(value))};
}

/// `elements` after their axes, of extents `from`, are put in the order `axes`; -1 is a new axis.
std::vector<int> moved(const std::vector<int>& elements, const Extents& from, const Extents& axes,
                       const Extents& to) {
  std::vector<int> result;
  Extents index(to.size(), 0);
  do {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < to.size(); ++axis) {
      if (axes[axis] >= 0 && from[axes[axis]] != 1)
        offset += index[axis] * dense_strides(from)[axes[axis]];
    }
    result.push_back(elements[offset]);
  } while (next_index(index, to));
  return result;
}

/// Which of `from`'s elements each of `to`'s is.
std::vector<int> elements_of(const Graph& graph, ValueId from, ValueId to) {
  const Extents extents = to_extents(graph.type(to).shape);
  std::vector<int> elements(element_count(extents));
  std::iota(elements.begin(), elements.end(), 0);
  if (from == to) return elements;
  const NodeId node = graph.producer(to);
  elements = elements_of(graph, from, graph.operand(node, 0));
  if (graph.op(node).key.name == "Reshape") return elements;
  return moved(elements, to_extents(graph.type(graph.operand(node, 0)).shape),
               graph.attributes(node).integers("perm"), extents);
}

}  // namespace

Extents integers(const Graph& graph, const Place& place) {
  Extents values;
  for (const double number : numbers(graph, place))
    values.push_back(static_cast<std::int64_t>(number));
  return values;
}

bool satisfies(const Graph& graph, const detail::matching::Head& head, const Place& place) {
  using detail::matching::Kind;
  const auto rank = [&](ValueId value) {
    return static_cast<std::int64_t>(graph.type(value).rank());
  };
  switch (head.kind) {
    case Kind::constant: return graph.constant(place.value) != nullptr;
    case Kind::value_test: return graph.is_input(place.value);
    case Kind::rank: return rank(place.value) >= head.low && rank(place.value) <= head.high;
    case Kind::dtype:
      return (head.low & (1 << static_cast<int>(graph.type(place.value).dtype))) != 0;
    case Kind::text: return *place.attribute == Attribute(std::string(head.text));
    case Kind::ints:
      return integers(graph, place) == Extents(head.integers.begin(), head.integers.end());
    case Kind::axis: {
      const std::int64_t axes = rank(graph.operand(place.reader, 0));
      const std::int64_t given = integers(graph, place)[0];
      return head.low >= -axes && head.low < axes &&
             (given < 0 ? given + axes : given) == (head.low + axes) % axes;
    }
    default: break;
  }
  const std::vector<double> values = numbers(graph, place);
  bool near = head.kind == Kind::scalar ? values.size() == 1 : !values.empty();
  for (const double value : values)
    near = near && std::abs(value - head.number) <= head.tolerance * std::abs(head.number);
  return near;
}

bool has_effect(const Graph& graph, ValueId from, ValueId to, std::string_view effect,
                const Extents& sizes) {
  std::array<Extents, 2> shapes;
  Extents order;
  Extents ordered;
  std::size_t side = 0;
  bool grouped = false;
  for (const char letter : effect) {
    side += letter == '>' ? 1 : 0;
    if (letter == '(' || (letter >= 'a' && !grouped)) shapes[side].push_back(1);
    grouped = letter == '(' || (grouped && letter != ')');
    if (letter < 'a') continue;
    shapes[side].back() *= sizes[letter - 'a'];
    if (side == 0) continue;
    order.push_back(letter - 'a');
    ordered.push_back(sizes[letter - 'a']);
  }
  return to_shape(shapes[0]) == graph.type(from).shape &&
         to_shape(shapes[1]) == graph.type(to).shape &&
         moved(elements_of(graph, from, from), sizes, order, ordered) ==
             elements_of(graph, from, to);
}

}  // namespace fusile::test

#include "fusile/rules/spellings.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "fusile/rules/builtin.hpp"

namespace fusile::detail::rule_kit {
namespace {

/// The Pad `node`'s amounts for every axis, where its axis `i` is to become `order[i]`.
Shape permuted_pads(const Graph& graph, NodeId node, const Extents& order) {
  const Extents given = integer_values(graph, graph.operand(node, 1));
  const ValueId listed = graph.operand(node, 3);
  const Extents axes = listed == ValueId::none ? Extents() : integer_values(graph, listed);
  const std::int64_t rank = std::ssize(order);
  const std::int64_t count = std::ssize(given) / 2;
  Shape pads(2 * order.size(), 0);
  for (std::int64_t index = 0; index < count; ++index) {
    const std::int64_t axis = order[axes.empty() ? index : (axes[index] + rank) % rank];
    pads[axis] = given[index];
    pads[axis + rank] = given[index + count];
  }
  return pads;
}

/// Whether the body's first output, on which the Loop goes on, is always true.
bool never_stops(const Graph& body) {
  ValueId next = body.output(0);
  while (body.producer(next) != NodeId::none &&
         body.op(body.producer(next)).op_class == OpClass::view) {
    next = body.operand(body.producer(next), 0);
  }
  return next == body.inputs()[1] || scalar_value(body, next) == 1;
}

/// The outputs of a copy of `body`. `copies` holds, by id, what stands for its inputs and
/// constants.
Values inlined(NodeBuilder& b, const Graph& body, std::vector<ValueId>& copies) {
  const auto copy_of = [&](ValueId value) {
    if (value == ValueId::none) return value;
    ValueId& copy = copies[index_of(value)];
    if (copy == ValueId::none) copy = b.constant(*body.constant(value));
    return copy;
  };
  for (const NodeId node : body.sorted_nodes()) {
    std::vector<ValueId> operands;
    for (const ValueId operand : body.operands(node)) operands.push_back(copy_of(operand));
    const auto made =
        b.add(body.op(node), operands, body.attributes(node), body.result_count(node));
    for (std::size_t at = 0; at < made.size(); ++at)
      copies[index_of(body.result(node, at))] = made[at];
  }
  Values outputs;
  for (std::size_t at = 0; at < body.output_count(); ++at)
    outputs.push_back(copy_of(body.output(at)));
  return outputs;
}

}  // namespace

Shape kept_shape(const Graph& graph, ValueId reduced) {
  Shape shape = graph.type(graph.operand(graph.producer(reduced), 0)).shape;
  const Extents axes = reduced_axes(graph, reduced);
  for (const std::int64_t axis : axes) shape[axis] = 1;
  // An empty list stands for all axes.
  return axes.empty() ? Shape(shape.size(), 1) : shape;
}

bool averages(const Graph& graph, ValueId scaled, ValueId sum) {
  const Shape& shape = graph.type(graph.operand(graph.producer(sum), 0)).shape;
  Dim count = 1;
  const Extents axes = reduced_axes(graph, sum);
  for (const std::int64_t axis : axes) count = count * shape[axis];
  return !axes.empty() && count.is_static() && graph.type(scaled) == graph.type(sum) &&
         std::abs((factor_of(graph, scaled) * static_cast<double>(count.value())) - 1) <
             (graph.type(sum).dtype == DType::float32 ? 1e-7 : 1e-15);
}

ValueId squared_if(NodeBuilder& b, ValueId value, ValueId flag) {
  return flag == ValueId::none ? value : b.add<op::Mul>({value, value});
}

std::optional<NormLayout> layout_of_channels(const TensorType& y, const Shape& channels) {
  if (channels[0] != 1 || is_empty(channels) || !can_state(y.shape)) return std::nullopt;
  const Dim width = op::kit::count_between(channels, 2);
  Extents axes;
  for (std::int64_t axis = std::ssize(y.shape); axis-- > 0;) {
    axes.insert(axes.begin(), axis);
    if (op::kit::count_between(y.shape, axis) == width) return norm_layout(y, axes);
  }
  return std::nullopt;
}

ValueId untransposed(NodeBuilder& b, ValueId turned, const Values& steps) {
  const Graph& graph = b.graph();
  const Extents& order = order_of({graph, turned});
  ValueId before = turned;
  ValueId value = graph.operand(graph.producer(turned), 0);
  for (const ValueId step : steps) {
    const NodeId node = graph.producer(step);
    std::vector<ValueId> operands(graph.operands(node).begin(), graph.operands(node).end());
    std::replace(operands.begin(), operands.end(), std::exchange(before, step), value);
    if (graph.is<op::Pad>(node)) {
      operands = {value, b.integers(permuted_pads(graph, node, order)), graph.operand(node, 2)};
    }
    value = b.add(graph.op(node), operands, graph.attributes(node)).front();
  }
  return value;
}

bool follows_columns(const Shape& constant, const Shape& view, const Dim& columns) {
  const Shape varying = without_leading_ones(constant);
  return varying.empty() || (element_count(varying) == columns &&
                             std::equal(varying.rbegin(), varying.rend(), view.rbegin()));
}

ValueId in_pairs(NodeBuilder& b, ValueId value) {
  Shape shape = b.type(value).shape;
  if (shape.empty()) return value;
  const bool single = shape.back() == 1;
  if (!single) shape.back() = floor_div(shape.back(), 2);
  shape.emplace_back(single ? 1 : 2);
  return reshaped(b, value, shape);
}

std::optional<std::int64_t> short_trip_count(const Graph& graph, NodeId loop) {
  constexpr double most_nodes = 1024;
  const Graph& body = graph.attributes(loop).graph("body");
  const double trips = *scalar_value(graph, graph.operand(loop, 0));
  const auto nodes = static_cast<double>(body.node_count() + body.output_count());
  if (trips < 1 || trips * nodes > most_nodes || !never_stops(body)) return std::nullopt;
  for (std::size_t at = 0; at < graph.result_count(loop); ++at) {
    if (!can_state(graph.type(graph.result(loop, at)).shape)) return std::nullopt;
  }
  // A body's symbols are its own, so a list of them means nothing outside it.
  for (std::size_t id = 0; id < body.value_limit(); ++id) {
    const auto value = static_cast<ValueId>(id);
    if (body.dims(value) != nullptr && body.use_count(value) != 0) return std::nullopt;
  }
  for (const NodeId node : body.sorted_nodes()) {
    if (body.op(node).op_class == OpClass::control) return std::nullopt;
  }
  return static_cast<std::int64_t>(trips);
}

Values unrolled(NodeBuilder& b, NodeId loop, std::int64_t trips) {
  const Graph& graph = b.graph();
  const Graph& body = graph.attributes(loop).graph("body");
  const auto carried = static_cast<std::size_t>(graph.attributes(loop).integer("carried"));
  std::vector<ValueId> copies(body.value_limit(), ValueId::none);
  const auto input = [&](std::size_t at) -> ValueId& {
    return copies[index_of(body.inputs()[at])];
  };
  for (std::size_t at = 2; at < body.inputs().size(); ++at) input(at) = graph.operand(loop, at);
  std::vector<std::vector<ValueId>> scanned(body.output_count() - 1 - carried);
  for (std::int64_t trip = 0; trip < trips; ++trip) {
    for (const std::size_t at : {0, 1}) {
      const TensorType& type = body.type(body.inputs()[at]);
      input(at) =
          b.constant(Tensor(type.dtype, Extents(type.rank(), 1), std::vector{at == 0 ? trip : 1}));
    }
    const Values outputs = inlined(b, body, copies);
    for (std::size_t at = 0; at < carried; ++at) input(at + 2) = outputs[at + 1];
    for (std::size_t at = 0; at < scanned.size(); ++at) {
      scanned[at].push_back(b.add<op::Unsqueeze>({outputs[1 + carried + at], b.integers({0})}));
    }
  }
  Values results;
  for (std::size_t at = 0; at < graph.result_count(loop); ++at) {
    results.push_back(at < carried ? input(at + 2)
                                   : b.add<op::Concat>(scanned[at - carried], {{"axis", 0}}));
  }
  return results;
}

}  // namespace fusile::detail::rule_kit

fusile::pattern::PatternList<fusile::Graph> fusile::rules::spelling_rules() {
  return SpellingRules{};
}

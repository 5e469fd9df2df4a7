// One float operator between quantisations, as the integer operator of the same meaning.
#include <algorithm>
#include <cmath>

#include "fusile/ops/builtin.hpp"
#include "fusile/program/detail/demands.hpp"
#include "fusile/rules/quantized.hpp"
#include "quantized_values.hpp"

namespace fusile::detail::lowering {
namespace {

using Operands = std::vector<ValueId>;

void add_input(NodeBuilder& b, const Quantization& x, Operands& operands) {
  operands.insert(operands.end(), {x.source(), x.scale(b), x.zero(b)});
}

/// The operands of an integer operator of one input, if both grids are plain.
std::optional<Operands> unary_operands(NodeBuilder& b, ValueId y) {
  const Graph& graph = b.graph();
  const auto from = one_grid(graph, graph.operand(quantized_node(graph, y), 0));
  const auto to = one_grid(graph, y);
  if (!from || !to) return std::nullopt;
  return Operands{from->source(), from->scale(b), from->zero(b), to->scale(b), to->zero(b)};
}

const OpInfo& integer_form_of(const OpInfo& op) {
  return *builtin_ops().find("fusile", join_text("QLinear", op.key.name));
}

/// Adds a float constant in 16 bits, if a step of those is at most `coarsest`.
bool add_rounded(NodeBuilder& b, ValueId value, double coarsest, Operands& operands) {
  const std::optional<Tensor> known = known_elements(b.graph(), value);
  if (!known) return false;
  kit::Reals numbers = known->values<double>();
  double most = 0;
  for (const double number : numbers) most = kit::larger(most, std::abs(number));
  const double scale = static_cast<float>(most / INT16_MAX);
  if (!rule_kit::is_ordinary_scale(scale) || scale > coarsest) return false;
  for (double& number : numbers) number = std::nearbyint(number / scale);
  operands.insert(operands.end(), {b.constant(Tensor(DType::int16, known->extents(), numbers)),
                                   b.scalar(scale), b.scalar(0, DType::int16)});
  return true;
}

/// Of a Reduce operator or a global pool.
kit::Axes folded_axes(const Graph& graph, NodeId node) {
  if (graph.op(node).find_attribute("keepdims") == nullptr)
    return kit::axis_range(2, graph.type(graph.operand(node, 0)).rank());
  const auto facts = graph.facts(graph.operands(node));
  return kit::reduced_axes({{facts.data(), facts.size()}, graph.attributes(node)})
      .value_or(kit::Axes());
}

/// `x` as a feature map whose spatial axes are `axes`, if two others are left.
ValueId as_planes(NodeBuilder& b, ValueId x, const kit::Axes& axes) {
  if (b.type(x).rank() != axes.size() + 2) return ValueId::none;
  const kit::Axes order = kit::axes_last(b.type(x).rank(), axes);
  return rule_kit::transposed(b, x, {order.begin(), order.end()});
}

}  // namespace

ValueId binary(NodeBuilder& b, ValueId y) {
  const Graph& graph = b.graph();
  const NodeId node = quantized_node(graph, y);
  const std::optional<Quantization> to = one_grid(graph, y);
  const std::array grids{one_grid(graph, graph.operand(node, 0)),
                         one_grid(graph, graph.operand(node, 1))};
  const std::optional<Quantization>& some = grids[0] ? grids[0] : grids[1];
  if (!to || !some) return ValueId::none;
  const OpInfo& form = integer_form_of(graph.op(node));
  if ((!grids[0] || !grids[1]) && !missing_capability(form, {DType::int16}, chip_of(graph)).empty())
    return ValueId::none;
  const bool adds = graph.is<op::Add>(node) || graph.is<op::Sub>(node);
  const double reach =
      adds ? 1 : std::ldexp(some->scales()[0], static_cast<int>(8 * size_of(some->dtype())));
  Operands operands;
  for (const std::size_t side : {0, 1}) {
    const ValueId operand = graph.operand(node, side);
    if (const std::optional<Quantization>& grid = grids[side]) {
      add_input(b, *grid, operands);
      continue;
    }
    // With a single number, a table is exact. Otherwise rounding may cost half a step.
    const bool suits_table =
        size_of(some->dtype()) == 1 && element_count(graph.type(operand).shape) == 1;
    if (suits_table || !add_rounded(b, operand, to->scales()[0] / reach, operands))
      return ValueId::none;
  }
  operands.insert(operands.end(), {to->scale(b), to->zero(b)});
  return in_place_of(b, node, b.add(form, operands).front());
}

ValueId rescaling(NodeBuilder& b, ValueId y) {
  const Graph& graph = b.graph();
  const auto from = one_grid(graph, graph.operand(graph.producer(y), 0));
  const auto to = one_grid(graph, y);
  if (!from || !to) return ValueId::none;
  if (rule_kit::undoes(graph, y, graph.result(from->node()))) return from->source();
  if (size_of(from->dtype()) == 1) {
    if (const ValueId exact = table(b, y); exact != ValueId::none) return exact;
  }
  Operands operands;
  add_input(b, *from, operands);
  operands.insert(operands.end(), {b.scalar(1, from->dtype()), b.scalar(1),
                                   b.scalar(0, from->dtype()), to->scale(b), to->zero(b)});
  if (const ValueId step = in_place_of(b, from->node(), b.add<op::QLinearMul>(operands));
      step != ValueId::none)
    return step;
  // A chip that can only add rescales by adding nothing.
  operands[3] = operands[5];
  operands[4] = operands[1];
  return in_place_of(b, from->node(), b.add<op::QLinearAdd>(operands));
}

ValueId pool_or_softmax(NodeBuilder& b, ValueId y) {
  const Graph& graph = b.graph();
  const NodeId node = quantized_node(graph, y);
  const std::optional<Operands> operands = unary_operands(b, y);
  if (!operands) return ValueId::none;
  return in_place_of(
      b, node, b.add(integer_form_of(graph.op(node)), *operands, graph.attributes(node)).front());
}

ValueId maximum(NodeBuilder& b, ValueId result) {
  const Graph& graph = b.graph();
  const NodeId node = graph.producer(result);
  const std::optional<Quantization> from = one_grid(graph, graph.operand(node, 0));
  const kit::Axes axes = folded_axes(graph, node);
  if (!from || axes.empty() || rule_kit::is_empty(b.type(from->source()).shape))
    return ValueId::none;
  const ValueId planes = as_planes(b, from->source(), axes);
  if (planes == ValueId::none) return planes;
  const Extents extents = to_extents(b.type(planes).shape);
  const ValueId most =
      in_place_of(b, node,
                  b.add<op::MaxPool>(
                      {planes}, {{"kernel_shape", Extents(extents.begin() + 2, extents.end())}}));
  if (most == ValueId::none) return most;
  return b.add<op::DequantizeLinear>(
      {rule_kit::reshaped(b, most, b.type(result).shape), from->scale(b), from->zero(b)});
}

ValueId mean(NodeBuilder& b, ValueId y) {
  const Graph& graph = b.graph();
  const NodeId node = quantized_node(graph, y);
  std::optional<Operands> operands = unary_operands(b, y);
  if (!operands) return ValueId::none;
  const TensorType& x = graph.type(operands->front());
  const kit::Axes axes = folded_axes(graph, node);
  std::int64_t count = 1;
  for (const std::size_t axis : axes) count *= x.shape[axis].value();
  if (axes.empty() || !op::QLinearReduceMean::sums_fit(count, x.dtype)) return ValueId::none;
  const ValueId in_parts = b.add<op::QLinearReduceMean>(
      *operands,
      {{"axes", Extents(axes.begin(), axes.end())}, {"keepdims", b.type(y).rank() == x.rank()}});
  if (in_place_of(b, node, in_parts) != ValueId::none) return in_parts;

  // Some chips average only the planes of a feature map.
  operands->front() = as_planes(b, operands->front(), axes);
  if (operands->front() == ValueId::none) return ValueId::none;
  const ValueId planes = in_place_of(b, node, b.add<op::QLinearGlobalAveragePool>(*operands));
  return planes == ValueId::none ? planes : rule_kit::reshaped(b, planes, b.type(y).shape);
}

ValueId linear_resize(NodeBuilder& b, ValueId y) {
  const Graph& graph = b.graph();
  const NodeId node = quantized_node(graph, y);
  const std::optional<Operands> operands = unary_operands(b, y);
  if (!operands || rule_kit::is_empty(b.type(y).shape)) return ValueId::none;
  const auto facts = graph.facts(graph.operands(node));
  const auto all = op::Resize::resamplings({{facts.data(), facts.size()}, graph.attributes(node)});
  if (!all) return ValueId::none;
  Extents sizes;
  kit::Reals origins;
  kit::Reals steps;
  for (const kit::Resampling& along : *all) {
    if (along.grid == kit::Resampling::Grid::crop || (along.antialias && along.scale < 1))
      return ValueId::none;
    sizes.push_back(along.is_identity() ? -1 : along.to);
    origins.push_back(along.coordinate(0));
    steps.push_back(along.coordinate(1) - along.coordinate(0));
  }
  return in_place_of(b, node,
                     b.add<op::QLinearResize>(
                         *operands, {{"origins", origins}, {"sizes", sizes}, {"steps", steps}}));
}

}  // namespace fusile::detail::lowering

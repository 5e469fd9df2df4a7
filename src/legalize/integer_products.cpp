// Convolutions and matrix products from integers to integers, where the rewrite stage made none.
#include <algorithm>
#include <cmath>

#include "fusile/program/detail/demands.hpp"
#include "fusile/rules/quantized.hpp"
#include "quantized_values.hpp"

namespace fusile::detail::lowering {
namespace {

/// A number for each of the result's channels, if `value` is known and varies along no other axis.
std::optional<kit::Reals> per_channel(const Graph& graph, ValueId value, const Shape& shape,
                                      const Shape& result, std::size_t axis) {
  if (!rule_kit::runs_along(shape, result, axis)) return std::nullopt;
  const std::optional<Tensor> known = known_elements(graph, value);
  if (!known || known->size() == 0) return std::nullopt;
  kit::Reals numbers = known->values<double>();
  numbers.resize(result[axis].value(), numbers.front());
  return numbers;
}

/// The bias in steps of the sums, to the nearest. None if one is larger than `room`.
ValueId in_steps(NodeBuilder& b, kit::Reals bias, const kit::Reals& scales, double room,
                 DType dtype) {
  for (std::size_t i = 0; i < bias.size(); ++i) {
    bias[i] = std::nearbyint(bias[i] / scales[i % scales.size()]);
    if (std::isnan(bias[i]) || std::abs(bias[i]) >= room) return ValueId::none;
  }
  return b.constant(Tensor(dtype, {std::ssize(bias)}, bias));
}

/// Whether rounding a bias to steps of the sums moves no result by a quarter of its own step.
bool is_fine_enough(const kit::Reals& scales, const Quantization& y) {
  return *std::max_element(scales.begin(), scales.end()) <= y.scales()[0] / 2;
}

/// Where the chip has none of the floats, the integer product is no loss even if the chip lacks
/// that too, and a later rule may yet make one of the chip's own of it.
ValueId as_product(NodeBuilder& b, ValueId y, NodeId inner, ValueId step) {
  if (runs_on_chip(b.graph(), inner) || runs_on_chip(b.graph(), b.graph().producer(y)))
    return in_place_of(b, inner, step);
  b.stand_for(step, inner);
  return step;
}

}  // namespace

ValueId product(NodeBuilder& b, ValueId y, ValueId product, ValueId bias) {
  const Graph& graph = b.graph();
  const NodeId node = graph.producer(product);
  const std::optional<Quantization> to = one_grid(graph, y);
  if (!to || !one_grid(graph, graph.operand(node, 0)) ||
      !rule_kit::has_integer_form(graph, product))
    return ValueId::none;
  const rule_kit::IntegerProduct of(graph, product);
  const bool fits_types = size_of(of.w.dtype()) == 1 &&
                          (of.is_wide() ? to->dtype() == of.x.dtype() : size_of(to->dtype()) == 1);
  const DType sums = sum_dtype(to->dtype(), chip_of(graph));
  const double room = (of.is_wide() && sums == DType::int64 ? 0x1p47 : 0x1p31) - of.largest_sum();
  if (!fits_types || room <= 0 || (of.spreads && graph.attributes(node).integer("group") != 1))
    return ValueId::none;
  if (bias == ValueId::none) return as_product(b, y, node, of.requantized(b, *to, bias));
  if (!of.convolves && of.weights.size() != 2) return ValueId::none;

  ValueId steps = ValueId::none;
  if (rule_kit::is_in_scale_of_sums(graph, bias, of)) {
    steps = Quantization(graph, bias).source();
  } else if (is_fine_enough(of.sum_scales(), *to)) {
    // A convolution's bias is a vector, and any other broadcasts.
    const Shape& shape = graph.type(bias).shape;
    const Shape& result = of.convolves ? shape : graph.type(product).shape;
    if (const auto reals = per_channel(graph, bias, shape, result, result.size() - 1))
      steps =
          in_steps(b, *reals, of.sum_scales(), room, of.is_wide() ? DType::int64 : DType::int32);
  }
  return steps == ValueId::none ? steps : as_product(b, y, node, of.requantized(b, *to, steps));
}

ValueId scaled_sums(NodeBuilder& b, ValueId y, ValueId sums, ValueId scale, ValueId bias) {
  const Graph& graph = b.graph();
  const NodeId node = graph.producer(sums);
  const bool convolves = graph.is<op::ConvInteger>(node);
  const Shape& result = graph.type(sums).shape;
  const TensorType& w = graph.type(graph.operand(node, 1));
  const std::optional<Quantization> to = one_grid(graph, y);
  if (!to || size_of(to->dtype()) != 1 || result.size() < 2 || (!convolves && w.rank() != 2))
    return ValueId::none;
  const std::size_t axis = convolves ? 1 : result.size() - 1;
  const auto along_channels = [&](ValueId value) {
    return per_channel(graph, value, graph.type(value).shape, result, axis);
  };
  std::optional<kit::Reals> scales = along_channels(scale);
  if (!scales || !std::all_of(scales->begin(), scales->end(), rule_kit::is_ordinary_scale))
    return ValueId::none;
  if (graph.constant(scale)->size() == 1) scales->resize(1);
  const auto zero_point = [&](std::size_t factor) {
    const ValueId given = graph.operand(node, factor + 2);
    return given != ValueId::none ? given
                                  : b.scalar(0, graph.type(graph.operand(node, factor)).dtype);
  };
  const Extents extents = scales->size() == 1 ? Extents{} : Extents{std::ssize(*scales)};
  std::vector operands{graph.operand(node, 0),
                       b.scalar(1),
                       zero_point(0),
                       graph.operand(node, 1),
                       b.constant(Tensor(DType::float32, extents, *scales)),
                       zero_point(1),
                       to->scale(b),
                       to->zero(b)};
  if (bias != ValueId::none) {
    const std::optional<kit::Reals> reals = along_channels(bias);
    if (!reals || !is_fine_enough(*scales, *to)) return ValueId::none;
    const auto terms =
        static_cast<double>(element_count(w.shape).value()) / static_cast<double>(reals->size());
    operands.push_back(
        in_steps(b, *reals, *scales, 0x1p31 - (terms * UINT8_MAX * UINT8_MAX), DType::int32));
    if (operands.back() == ValueId::none) return ValueId::none;
  }
  return as_product(b, y, node,
                    convolves ? b.add<op::QLinearConv>(operands, graph.attributes(node))
                    : bias == ValueId::none ? b.add<op::QLinearMatMul>(operands)
                                            : b.add<op::QLinearGemm>(operands));
}

}  // namespace fusile::detail::lowering

#include "fusile/rules/quantized.hpp"

#include <algorithm>
#include <cmath>

#include "fusile/rules/builtin.hpp"
#include "fusile/rules/detail/quantization.hpp"

namespace fusile::detail::rule_kit {

bool is_in_scale_of_sums(const Graph& graph, ValueId bias, const IntegerProduct& product) {
  const NodeId node = graph.producer(bias);
  if (!graph.is<op::DequantizeLinear>(node) ||
      graph.type(bias).shape != Shape{product.weights[product.channel_axis]}) {
    return false;
  }
  for (const ValueId operand : graph.operands(node)) {
    if (graph.constant(operand) == nullptr) return false;
  }
  const Quantization stored(graph, bias);
  const std::vector<double> wanted = product.sum_scales();
  const bool holds =
      stored.dtype() == DType::int32 || (stored.dtype() == DType::int64 && product.is_wide());
  if (!holds || !stored.is_plain(0)) return false;
  for (std::size_t i = 0; i < std::max(wanted.size(), stored.scales().size()); ++i) {
    const std::size_t own = i % stored.scales().size();
    const double ratio = stored.scales()[own] / wanted[i % wanted.size()];
    if (stored.zeros()[own] != 0 || std::abs(ratio - 1) > 1e-6) return false;
  }
  const std::vector<double> steps = graph.constant(stored.source())->evaluate().values<double>();
  double most = 0;
  for (const double step : steps) most = std::max(most, std::abs(step));
  return product.sums_fit(most);
}

bool has_integer_form(const Graph& graph, ValueId product) {
  const IntegerProduct of(graph, product);
  // For a batch of matrices, ONNX takes a column's parameters only in the batch's own rank.
  const bool is_batch = !of.convolves && of.weights.size() > 2;
  return of.input.size() > 1 && of.weights.size() > 1 && of.sums_fit() &&
         element_count(of.weights) != 0 && of.x.is_plain() &&
         (is_batch ? of.w.is_plain() : of.w.is_plain(of.channel_axis));
}

bool has_requantized_form(const Graph& graph, const QuantizedLayer& layer) {
  if (!has_integer_form(graph, layer.product) || !Quantization(graph, layer.output).is_plain()) {
    return false;
  }
  const IntegerProduct product(graph, layer.product);
  return layer.bias == ValueId::none || ((product.convolves || product.weights.size() == 2) &&
                                         is_in_scale_of_sums(graph, layer.bias, product));
}

ValueId integer_form(NodeBuilder& b, const QuantizedLayer& layer) {
  const IntegerProduct product(b.graph(), layer.product);
  const std::vector operands{product.x.source(), product.upright_weights(b), product.x.zero(b),
                             product.w.shared_zero(b)};
  const ValueId sums = product.convolves
                           ? b.add<op::ConvInteger>(operands, b.graph().attributes(product.node))
                           : b.add<op::MatMulInteger>(operands);
  const TensorType reals{DType::float32, b.type(sums).shape};
  const auto along_channels = [&](ValueId vector) {
    return product.convolves ? op::kit::along_channels(b, vector, reals) : vector;
  };
  const std::vector<double> scales = product.sum_scales();
  const ValueId scale = b.constant(Tensor(DType::float32, {std::ssize(scales)}, scales));
  const ValueId y =
      b.add<op::Mul>({op::kit::cast_to(b, sums, DType::float32), along_channels(scale)});
  return layer.bias == ValueId::none ? y : b.add<op::Add>({y, along_channels(layer.bias)});
}

ValueId IntegerProduct::requantized(NodeBuilder& b, const Quantization& y, ValueId bias) const {
  std::vector operands{x.source(), x.scale(b), x.zero(b),  upright_weights(b),
                       w.scale(b), w.zero(b),  y.scale(b), y.zero(b)};
  if (bias != ValueId::none) operands.push_back(bias);
  if (spreads) return b.add<op::QLinearConvTranspose>(operands, b.graph().attributes(node));
  if (convolves) return b.add<op::QLinearConv>(operands, b.graph().attributes(node));
  return bias == ValueId::none ? b.add<op::QLinearMatMul>(operands)
                               : b.add<op::QLinearGemm>(operands);
}

ValueId requantized_form(NodeBuilder& b, const QuantizedLayer& layer) {
  const Graph& graph = b.graph();
  const ValueId bias =
      layer.bias == ValueId::none ? layer.bias : Quantization(graph, layer.bias).source();
  return IntegerProduct(graph, layer.product)
      .requantized(b, Quantization(graph, layer.output), bias);
}

bool undoes(const Graph& graph, ValueId output, ValueId real) {
  const Quantization from(graph, real);
  const Quantization to(graph, output);
  return from.is_plain() && to.is_plain() && from.dtype() == to.dtype() &&
         from.scales() == to.scales() && from.zeros() == to.zeros();
}

bool saturates_within(const Graph& graph, ValueId output, ValueId clamped) {
  const Quantization to(graph, output);
  if (!to.is_plain()) return false;
  const Bounds bounds = bounds_of(graph, graph.producer(clamped));
  const auto [least, most] = op::kit::limits_of<std::int64_t>(to.dtype());
  return to.level(bounds.low) <= static_cast<double>(least) &&
         to.level(bounds.high) >= static_cast<double>(most);
}

}  // namespace fusile::detail::rule_kit

fusile::pattern::PatternList<fusile::Graph> fusile::rules::quantized_rules() {
  return QuantizedRules{};
}

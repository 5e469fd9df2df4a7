#include "fusile/rules/quantized.hpp"

#include <algorithm>
#include <cmath>

#include "fusile/rules/builtin.hpp"

namespace fusile::detail::rule_kit {
namespace {

/// The parameters of the QuantizeLinear or DequantizeLinear that makes a value.
/// @pre its scale and zero point are constants
class Quantization {
 public:
  Quantization(const Graph& graph, ValueId value)
      : graph_(&graph),
        node_(graph.producer(value)),
        dtype_(graph.type(graph.is<op::QuantizeLinear>(node_) ? value : source()).dtype),
        scales_(numbers(1)),
        zeros_(graph.operand(node_, 2) == ValueId::none ? std::vector<double>(scales_.size())
                                                        : numbers(2)) {}

  [[nodiscard]] ValueId source() const { return graph_->operand(node_, 0); }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const std::vector<double>& scales() const { return scales_; }
  [[nodiscard]] const std::vector<double>& zeros() const { return zeros_; }

  /// Whether the scales are ordinary positive numbers, and vary along nothing but `axis`.
  [[nodiscard]] bool is_plain(std::optional<std::size_t> axis = {}) const {
    return graph_->attributes(node_).integer("block_size") == 0 && !scales_.empty() &&
           zeros_.size() == scales_.size() &&
           std::all_of(scales_.begin(), scales_.end(), is_ordinary_scale) &&
           (scales_.size() == 1 || op::kit::axis_of(graph_->attributes(node_)) == axis);
  }

  // Each is a scalar if it has one element.
  ValueId scale(NodeBuilder& b) const { return stated(b, DType::float32, scales_); }
  ValueId zero(NodeBuilder& b) const { return stated(b, dtype_, zeros_); }
  /// A scalar if all are equal, which more runtimes take.
  ValueId shared_zero(NodeBuilder& b) const {
    const bool equal = std::count(zeros_.begin(), zeros_.end(), zeros_[0]) == std::ssize(zeros_);
    return equal ? stated(b, dtype_, {zeros_[0]}) : zero(b);
  }

 private:
  [[nodiscard]] std::vector<double> numbers(std::size_t operand) const {
    return graph_->constant(graph_->operand(node_, operand))->evaluate().values<double>();
  }
  static ValueId stated(NodeBuilder& b, DType dtype, const std::vector<double>& values) {
    return b.constant(
        Tensor(dtype, values.size() == 1 ? Extents{} : Extents{std::ssize(values)}, values));
  }

  const Graph* graph_;
  NodeId node_;
  DType dtype_;
  std::vector<double> scales_;
  std::vector<double> zeros_;
};

/// A Conv, MatMul or Gemm of two dequantised operands.
struct IntegerProduct {
  IntegerProduct(const Graph& graph, ValueId product)
      : node(graph.producer(product)),
        convolves(graph.is<op::Conv>(node)),
        transposes(graph.is<op::Gemm>(node) && graph.attributes(node).integer("transB") != 0),
        x(graph, graph.operand(node, 0)),
        w(graph, graph.operand(node, 1)),
        input(graph.type(x.source()).shape),
        weights(graph.type(w.source()).shape),
        channel_axis(convolves || transposes ? 0 : weights.size() - 1) {}

  ValueId upright_weights(NodeBuilder& b) const {
    return transposes ? transposed(b, w.source(), {1, 0}) : w.source();
  }

  /// Whether 32 bits hold each sum, with as much as `bias` added.
  [[nodiscard]] bool sums_fit(double bias = 0) const {
    const Dim terms = convolves ? op::kit::count_between(weights, 1) : input.back();
    return terms.is_static() &&
           (static_cast<double>(terms.value()) * UINT8_MAX * UINT8_MAX) + bias <= INT32_MAX;
  }

  [[nodiscard]] std::vector<double> sum_scales() const {
    std::vector<double> scales = w.scales();
    for (double& scale : scales) scale *= x.scales()[0];
    return scales;
  }

  NodeId node;
  bool convolves;
  bool transposes;
  Quantization x;
  Quantization w;
  Shape input;
  Shape weights;
  std::size_t channel_axis;  ///< Of the weights.
};

/// Whether `bias` dequantises an int32 for each channel, with no offset, in the scale of the sums,
/// and leaves those room.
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
  if (stored.dtype() != DType::int32 || !stored.is_plain(0)) return false;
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

}  // namespace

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

ValueId requantized_form(NodeBuilder& b, const QuantizedLayer& layer) {
  const IntegerProduct product(b.graph(), layer.product);
  const Quantization y(b.graph(), layer.output);
  std::vector operands{
      product.x.source(), product.x.scale(b), product.x.zero(b), product.upright_weights(b),
      product.w.scale(b), product.w.zero(b),  y.scale(b),        y.zero(b)};
  if (layer.bias != ValueId::none) operands.push_back(Quantization(b.graph(), layer.bias).source());
  if (product.convolves)
    return b.add<op::QLinearConv>(operands, b.graph().attributes(product.node));
  return layer.bias == ValueId::none ? b.add<op::QLinearMatMul>(operands)
                                     : b.add<op::QLinearGemm>(operands);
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
  const auto level = [&](double value) {
    if (std::isnan(value)) return value;
    return op::kit::quantized(static_cast<float>(value / to.scales()[0]), to.zeros()[0]);
  };
  const auto [least, most] = op::kit::limits_of<std::int64_t>(to.dtype());
  return level(bounds.low) <= static_cast<double>(least) &&
         level(bounds.high) >= static_cast<double>(most);
}

}  // namespace fusile::detail::rule_kit

fusile::pattern::PatternList<fusile::Graph> fusile::rules::quantized_rules() {
  return QuantizedRules{};
}

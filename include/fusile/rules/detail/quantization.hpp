#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "fusile/rules/detail/common.hpp"

// What the rules read off quantisations, for the rewrite stage and for legalisation alike.
namespace fusile::detail::rule_kit {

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

  [[nodiscard]] NodeId node() const { return node_; }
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

  /// The integer that `real` is quantised to. @pre it has one scale
  [[nodiscard]] double level(double real) const {
    const auto [least, most] = op::kit::limits_of<std::int64_t>(dtype_);
    return std::clamp(op::kit::quantized(static_cast<float>(real / scales_[0]), zeros_[0]),
                      static_cast<double>(least), static_cast<double>(most));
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

/// A convolution or matrix product of two dequantised operands.
struct IntegerProduct {
  IntegerProduct(const Graph& graph, ValueId product)
      : node(graph.producer(product)),
        spreads(graph.is<op::ConvTranspose>(node)),
        convolves(spreads || graph.is<op::Conv>(node)),
        transposes(graph.is<op::Gemm>(node) && graph.attributes(node).integer("transB") != 0),
        x(graph, graph.operand(node, 0)),
        w(graph, graph.operand(node, 1)),
        input(graph.type(x.source()).shape),
        weights(graph.type(w.source()).shape),
        channel_axis(spreads                   ? 1
                     : convolves || transposes ? 0
                                               : weights.size() - 1) {}

  ValueId upright_weights(NodeBuilder& b) const {
    const op::kit::Axes order = op::kit::axes_first(weights.size(), {1});
    return transposes || spreads ? transposed(b, w.source(), {order.begin(), order.end()})
                                 : w.source();
  }

  /// Whether its activations have 16 bits.
  [[nodiscard]] bool is_wide() const { return size_of(x.dtype()) == 2; }

  [[nodiscard]] double largest_sum() const {
    const Dim terms =
        convolves ? weights[1 - channel_axis] * op::kit::count_between(weights, 2) : input.back();
    if (!terms.is_static()) return HUGE_VAL;
    return static_cast<double>(terms.value()) * (is_wide() ? UINT16_MAX : UINT8_MAX) * UINT8_MAX;
  }

  /// Whether 32 bits hold each sum, or 48 each wide one, with as much as `bias` added.
  [[nodiscard]] bool sums_fit(double bias = 0) const {
    return largest_sum() + bias < (is_wide() ? 0x1p47 : 0x1p31);
  }

  /// The operator that takes the sums, and `bias` if there is one, to the grid `y`.
  ValueId requantized(NodeBuilder& b, const Quantization& y, ValueId bias) const;

  [[nodiscard]] std::vector<double> sum_scales() const {
    std::vector<double> scales = w.scales();
    for (double& scale : scales) scale *= x.scales()[0];
    return scales;
  }

  NodeId node;
  bool spreads;  ///< It is a transposed convolution.
  bool convolves;
  bool transposes;
  Quantization x;
  Quantization w;
  Shape input;
  Shape weights;
  std::size_t channel_axis;  ///< Of the weights.
};

/// Whether `bias` dequantises an integer for each channel, with no offset, in the scale of the
/// sums, and leaves those room.
[[nodiscard]] bool is_in_scale_of_sums(const Graph& graph, ValueId bias,
                                       const IntegerProduct& product);

}  // namespace fusile::detail::rule_kit

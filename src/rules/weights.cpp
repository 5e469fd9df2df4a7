#include "fusile/rules/detail/weights.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "fusile/graph/fold.hpp"
#include "fusile/rules/detail/common.hpp"

namespace fusile::detail::rule_kit {
namespace {

std::vector<double> reals_of(const Graph& graph, ValueId constant) {
  return graph.constant(constant)->evaluate().values<double>();
}

bool is_finite(const ChannelAffine& affine) {
  const auto finite = [](double x) { return std::isfinite(x); };
  return std::all_of(affine.scale.begin(), affine.scale.end(), finite) &&
         std::all_of(affine.shift.begin(), affine.shift.end(), finite);
}

/// A layer's weights, seen as [groups, rows, channels of a group, taps].
struct WeightLayout {
  std::int64_t groups = 1;
  std::int64_t rows = 1;
  std::int64_t channels = 1;
  std::int64_t taps = 1;
};

WeightLayout layout_of(const Graph& graph, NodeId layer) {
  const Extents& w = graph.constant(graph.operand(layer, 1))->extents();
  if (graph.is<op::Linear>(layer)) return {.rows = w[0], .channels = w[1]};
  if (!graph.is<op::ConvTranspose>(layer)) {
    return {.channels = w[0], .taps = kit::count_between(w, 1)};
  }
  const std::int64_t groups = graph.attributes(layer).integer("group");
  return {groups, w[0] / groups, w[1], kit::count_between(w, 2)};
}

/// The axis of a layer's result that its weights and bias have an entry for each position of.
std::optional<std::size_t> channel_axis(const Graph& graph, NodeId layer) {
  const TensorType& type = graph.type(graph.result(layer));
  if (graph.is<op::Linear>(layer)) return type.rank() - 1;
  if (graph.op(layer).op_class == OpClass::contraction) return 1;
  const std::size_t axis = graph.attributes(layer).contains("axis") ? type.rank() - 1 : 1;
  // A norm's operands may broadcast, or have another type.
  const TensorType vector{type.dtype, {type.shape[axis]}};
  for (const ValueId operand : graph.operands(layer).subspan(1)) {
    if (graph.type(operand) != vector) return std::nullopt;
  }
  return axis;
}

/// `from` may be unaligned, as it is within a mapped file.
template <class T>
void scale_elements(const std::byte* from, T* to, const WeightLayout& layout,
                    const std::vector<double>& scale) {
  for (std::int64_t row = 0; row < layout.groups * layout.rows; ++row) {
    const double* factors = scale.data() + (row / layout.rows * layout.channels);
    for (std::int64_t channel = 0; channel < layout.channels; ++channel) {
      const auto factor = static_cast<T>(factors[channel]);
      for (const T* end = to + layout.taps; to != end; from += sizeof(T)) {
        T element{};
        std::memcpy(&element, from, sizeof element);
        *to++ = element * factor;
      }
    }
  }
}

Tensor scaled_tensor(const Tensor& weights, const WeightLayout& layout,
                     const std::vector<double>& scale) {
  if (weights.dtype() == DType::float32) {
    Tensor result = Tensor::uninitialized(DType::float32, weights.extents());
    scale_elements(weights.bytes().data(), reinterpret_cast<float*>(result.mutable_view().data),
                   layout, scale);
    return result;
  }
  std::vector<double> wide = weights.values<double>();
  scale_elements(reinterpret_cast<const std::byte*>(wide.data()), wide.data(), layout, scale);
  return {weights.dtype(), weights.extents(), wide};
}

Constant scaled_weights(const Constant& weights, const WeightLayout& layout,
                        const std::vector<double>& scale) {
  const auto recipe = [=] { return scaled_tensor(weights.evaluate(), layout, scale); };
  if (weights.size() <= Constant::small_size || weights.steps() >= longest_recipe) return recipe();
  return Constant::lazy(weights.dtype(), weights.extents(), recipe, weights.steps() + 1);
}

/// What a Mul, Div, Add or Sub of `x` and a constant does along `axis`.
std::optional<ChannelAffine> arithmetic_affine(const Graph& graph, NodeId node, ValueId x,
                                               std::size_t axis) {
  const ValueId constant = graph.operand(node, graph.operand(node, 0) == x ? 1 : 0);
  const Shape& shape = graph.type(x).shape;
  if (!runs_along(graph.type(constant).shape, shape, axis)) return std::nullopt;
  std::vector<double> values = reals_of(graph, constant);
  if (values.size() == 1) values.assign(shape[axis].value(), double{values.front()});
  const bool divides = graph.is<op::Div>(node);
  const bool subtracts = graph.is<op::Sub>(node);
  for (double& value : values) value = divides ? 1 / value : subtracts ? -value : value;
  if (divides || graph.is<op::Mul>(node)) return ChannelAffine{.scale = std::move(values)};
  return ChannelAffine{.shift = std::move(values)};
}

/// Whether the layer's constants can take `affine` and lose no more than their last bits.
bool can_take(const Graph& graph, NodeId layer, const ChannelAffine& affine) {
  const auto within = [](const std::vector<double>& values, double limit) {
    return std::all_of(values.begin(), values.end(), [&](double x) { return std::abs(x) < limit; });
  };
  // In 16 bits a scaled weight may leave the range, and a rounded shift cancels no large mean.
  if (size_of(graph.type(graph.result(layer)).dtype) < size_of(DType::float32)) return false;
  // A large bias is there to cancel something, or to round; either needs the model's own order.
  constexpr double large_bias = 1 << 10;
  const ValueId bias = graph.operand(layer, 2);
  return is_finite(affine) && within(affine.scale, 1e18) &&
         (bias == ValueId::none || within(reals_of(graph, bias), large_bias));
}

}  // namespace

std::optional<ChannelAffine> batch_norm_affine(const Graph& graph, NodeId node, ValueId layer) {
  const auto operand = [&](std::size_t index) {
    return reals_of(graph, graph.operand(node, index));
  };
  ChannelAffine affine{operand(1), operand(2)};
  const std::vector<double> means = operand(3);
  const std::vector<double> variances = operand(4);
  // While the count of channels is symbolic, nothing has compared these with one another.
  for (const std::size_t size : {affine.scale.size(), affine.shift.size(), variances.size()}) {
    if (size != means.size()) return std::nullopt;
  }
  const ValueId bias = layer == ValueId::none ? layer : graph.operand(graph.producer(layer), 2);
  const std::vector<double> biases =
      bias == ValueId::none ? std::vector<double>(means.size()) : reals_of(graph, bias);
  // x * scale + shift rounds at the size of the shift, where the norm itself subtracts the mean
  // exactly. A layer's sums have been rounded at that size already, so they can bear more.
  const double most_cancelled = layer == ValueId::none ? 64 : 1024;
  const double epsilon = graph.attributes(node).real("epsilon");
  for (std::size_t c = 0; c < means.size(); ++c) {
    const double size = std::abs(affine.scale[c]) + std::abs(affine.shift[c]);
    affine.scale[c] /= std::sqrt(variances[c] + epsilon);
    affine.shift[c] -= means[c] * affine.scale[c];
    if (std::abs((means[c] - biases[c]) * affine.scale[c]) > most_cancelled * size)
      return std::nullopt;
  }
  if (!is_finite(affine)) return std::nullopt;
  return affine;
}

std::optional<ChannelAffine> absorbable(const Graph& graph, ValueId layer, NodeId node) {
  const std::optional<std::size_t> axis = channel_axis(graph, graph.producer(layer));
  if (!axis) return std::nullopt;
  const bool batch_norm = graph.is<op::BatchNormalization>(node);
  if (batch_norm && *axis != 1) return std::nullopt;
  std::optional<ChannelAffine> affine = batch_norm ? batch_norm_affine(graph, node, layer)
                                                   : arithmetic_affine(graph, node, layer, *axis);
  if (!affine || !can_take(graph, graph.producer(layer), *affine)) return std::nullopt;
  const bool takes_bias = graph.op(graph.producer(layer)).max_operands() > 2;
  return takes_bias || affine->shift.empty() ? affine : std::nullopt;
}

ValueId absorb(NodeBuilder& b, ValueId layer, const ChannelAffine& affine) {
  const Graph& graph = b.graph();
  const NodeId node = graph.producer(layer);
  ValueId weights = graph.operand(node, 1);
  if (!affine.scale.empty()) {
    weights =
        b.constant(scaled_weights(*graph.constant(weights), layout_of(graph, node), affine.scale));
  }
  std::vector<double> bias = affine.shift;
  if (const ValueId old = graph.operand(node, 2); old != ValueId::none) {
    const std::vector<double> values = reals_of(graph, old);
    bias.resize(values.size());
    for (std::size_t c = 0; c < bias.size(); ++c) {
      bias[c] += values[c] * (affine.scale.empty() ? 1 : affine.scale[c]);
    }
  }
  std::vector<ValueId> operands{graph.operand(node, 0), weights};
  if (!bias.empty() || graph.operand(node, 2) != ValueId::none) {
    operands.push_back(b.constant(Tensor(graph.type(layer).dtype, {std::ssize(bias)}, bias)));
  }
  return b.add(graph.op(node), operands, graph.attributes(node)).front();
}

std::vector<ValueId> merged_linears(NodeBuilder& b, std::span<const ValueId> layers) {
  const Graph& graph = b.graph();
  const auto operand = [&](ValueId layer, std::size_t index) {
    return graph.operand(graph.producer(layer), index);
  };
  const bool biased = std::any_of(layers.begin(), layers.end(), [&](ValueId layer) {
    return operand(layer, 2) != ValueId::none;
  });
  std::vector<ValueId> weights;
  std::vector<ValueId> biases;
  Shape widths;
  for (const ValueId layer : layers) {
    const TensorType& type = graph.type(layer);
    widths.push_back(type.shape.back());
    weights.push_back(operand(layer, 1));
    biases.push_back(operand(layer, 2));
    if (biased && biases.back() == ValueId::none) {
      biases.back() = b.constant(Tensor(type.dtype, {widths.back().value()}));
    }
  }
  const Attributes along_last{{"axis", -1}};
  const ValueId all =
      b.add<op::Linear>({operand(layers.front(), 0), b.add<op::Concat>(weights, along_last),
                         biased ? b.add<op::Concat>(biases, along_last) : ValueId::none});
  return b.add<op::Split>({all, b.integers(widths)}, along_last, layers.size());
}

bool suits_linear(const Graph& graph, NodeId gemm) {
  const TensorType& type = graph.type(graph.result(gemm));
  if (size_of(type.dtype) >= size_of(DType::float32)) return true;
  const Attributes& attributes = graph.attributes(gemm);
  const ValueId addend = graph.operand(gemm, 2);
  return attributes.real("alpha") == 1 &&
         (addend == ValueId::none || (attributes.real("beta") == 1 && is_parameter(graph, addend) &&
                                      runs_along(graph.type(addend).shape, type.shape, 1)));
}

ValueId gemm_as_linear(NodeBuilder& b, NodeId gemm) {
  const Graph& graph = b.graph();
  const Attributes& attributes = graph.attributes(gemm);
  const auto upright = [&](std::size_t side, std::string_view flag) {
    const ValueId matrix = graph.operand(gemm, side);
    return attributes.integer(flag) == 0 ? matrix : transposed(b, matrix, {1, 0});
  };
  // The factors and the addend stay nodes, for the rules that know when they may move inside.
  const auto scaled = [&](ValueId value, std::string_view by) {
    const double factor = attributes.real(by);
    return factor == 1 ? value : b.add<op::Mul>({value, b.scalar(factor, b.type(value).dtype)});
  };
  const ValueId product =
      scaled(b.add<op::Linear>({upright(0, "transA"), upright(1, "transB")}), "alpha");
  const ValueId addend = graph.operand(gemm, 2);
  if (addend == ValueId::none || attributes.real("beta") == 0) return product;
  return b.add<op::Add>({product, scaled(addend, "beta")});
}

}  // namespace fusile::detail::rule_kit

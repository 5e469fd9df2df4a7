#include "fusile/rules/detail/channels.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>

namespace fusile::detail::rule_kit {
namespace {

/// `elements` may be unaligned, as they are within a file's bytes.
template <class T>
T element_at(const std::byte* elements, std::int64_t index) {
  T element{};
  std::memcpy(&element, elements + (index * sizeof(T)), sizeof(T));
  return element;
}

template <class T>
void scale_elements(const std::byte* from, T* to, const WeightLayout& layout,
                    const PerChannel& scale) {
  std::int64_t at = 0;
  for (std::int64_t row = 0; row < layout.groups * layout.rows; ++row) {
    const double* factors = scale.data() + (row / layout.rows * layout.channels);
    for (std::int64_t channel = 0; channel < layout.channels; ++channel) {
      const auto factor = static_cast<T>(factors[channel]);
      for (const std::int64_t end = at + layout.taps; at != end; ++at) {
        to[at] = element_at<T>(from, at) * factor;
      }
    }
  }
}

std::uint64_t bits(double number) { return std::bit_cast<std::uint64_t>(number); }

/// @pre `with` is as long as `values`, or empty
void combine(PerChannel& values, const PerChannel& with, const auto& operation) {
  std::transform(values.data(), values.data() + with.size(), with.data(), values.data(), operation);
}

Tensor stated(DType dtype, Extents extents, const PerChannel& values) {
  if (dtype != DType::float32)
    return {dtype, std::move(extents), std::vector(values.begin(), values.end())};
  Tensor tensor = Tensor::uninitialized(dtype, std::move(extents));
  std::transform(values.data(), values.data() + values.size(),
                 reinterpret_cast<float*>(tensor.mutable_view().data),
                 [](double value) { return static_cast<float>(value); });
  return tensor;
}

/// Turns a norm's `scale` and `shift` into those of `x` itself. False if one is then huge or not
/// finite, or if a channel's `cancelled` mean comes to more than `most` times their old size.
bool fold_statistics(double* __restrict scale, double* __restrict shift, const double* mean,
                     const double* variance, const double* cancelled, std::size_t count,
                     double epsilon, double most) {
  // Each is gathered as bits, with no branch, so that the loop is vectorised.
  std::uint64_t margins = 0;
  std::uint64_t not_finite = 0;
  for (std::size_t c = 0; c < count; ++c) {
    const double size = std::abs(scale[c]) + std::abs(shift[c]);
    scale[c] /= std::sqrt(variance[c] + epsilon);
    shift[c] -= mean[c] * scale[c];
    margins |= bits((most * size) - std::abs(cancelled[c] * scale[c])) |
               bits(huge_scale - std::abs(scale[c]));
    not_finite |= bits(std::abs(shift[c]) * 0);
  }
  return !std::signbit(std::bit_cast<double>(margins)) && not_finite == 0;
}

}  // namespace

PerChannel numbers_of(const Constant& constant) {
  const Tensor tensor = constant.evaluate();
  if (tensor.dtype() != DType::float32) {
    const std::vector<double> values = tensor.values<double>();
    return {values.begin(), values.end()};
  }
  const std::int64_t count = tensor.size();
  const std::byte* elements = tensor.bytes().data();
  PerChannel values(count, boost::container::default_init);
  double* __restrict wide = values.data();
  for (std::int64_t c = 0; c < count; ++c) wide[c] = element_at<float>(elements, c);
  return values;
}

std::optional<ChannelAffine> batch_norm_affine(const Graph& graph, NodeId node, ValueId layer) {
  const auto operand = [&](std::size_t index) {
    return numbers_of(*graph.constant(graph.operand(node, index)));
  };
  ChannelAffine affine{operand(1), operand(2)};
  const PerChannel means = operand(3);
  const PerChannel variances = operand(4);
  const std::size_t count = means.size();
  // While the count of channels is symbolic, nothing has compared these with one another.
  if (affine.scale.size() != count || affine.shift.size() != count || variances.size() != count)
    return std::nullopt;

  // x * scale + shift rounds at the size of the shift, where the norm itself subtracts the mean
  // exactly. A layer's sums have been rounded at that size already, so they can bear more.
  const double most_cancelled = layer == ValueId::none ? 64 : 1024;
  const ValueId bias = layer == ValueId::none ? layer : graph.operand(graph.producer(layer), 2);
  PerChannel beyond_bias = bias == ValueId::none ? PerChannel() : numbers_of(*graph.constant(bias));
  if (bias != ValueId::none) combine(beyond_bias, means, std::minus());
  const double* cancelled = bias == ValueId::none ? means.data() : beyond_bias.data();

  if (!fold_statistics(affine.scale.data(), affine.shift.data(), means.data(), variances.data(),
                       cancelled, count, graph.attributes(node).real("epsilon"), most_cancelled))
    return std::nullopt;
  return affine;
}

Tensor scaled_tensor(const Tensor& weights, const WeightLayout& layout, const PerChannel& scale) {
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

ValueId moved_bias(NodeBuilder& b, ValueId layer, ValueId bias, const ChannelAffine& affine) {
  const auto constant = [&](const PerChannel& values) {
    return b.constant(stated(b.type(layer).dtype, {std::ssize(values)}, values));
  };
  if (bias == ValueId::none) return affine.shift.empty() ? bias : constant(affine.shift);
  PerChannel values = numbers_of(*b.graph().constant(bias));
  combine(values, affine.scale, std::multiplies());
  combine(values, affine.shift, std::plus());
  return constant(values);
}

Tensor per_channel(const Graph& graph, ValueId x, const PerChannel& values) {
  Extents extents(graph.type(x).rank() - 1, 1);
  extents[0] = std::ssize(values);
  return stated(graph.type(x).dtype, std::move(extents), values);
}

}  // namespace fusile::detail::rule_kit

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/graph/bind.hpp"
#include "fusile/graph/builder.hpp"

namespace fusile::test {

/// A graph, and inputs to run it on.
struct Example {
  std::string name;
  Graph graph;
  std::vector<NamedTensor> inputs;
};

/// How `outputs` differ from those of the untouched example on the reference backend; empty if
/// they agree within `share` of each output's largest value, give or take rounding noise.
[[nodiscard]] std::string mismatch(const Example& example, std::span<const NamedTensor> outputs,
                                   double share = 1e-4);

/// A graph builder that makes up inputs as it goes, and knows the built-in operators by name.
class ExampleBuilder : public GraphBuilder {
 public:
  explicit ExampleBuilder(std::uint64_t seed = 0) : GraphBuilder(seed), data_(~seed) {}

  /// An input whose value is uniform in [low, high).
  ValueId data(const Extents& extents, double low = -2, double high = 2,
               DType dtype = DType::float32);
  /// An input with this value.
  ValueId data(const Tensor& value);
  /// The value of an input that was declared by other means.
  void give(std::string name, const Tensor& value) { inputs_.push_back({std::move(name), value}); }

  ValueId op(std::string_view name, const std::vector<ValueId>& operands,
             Attributes attributes = {});
  /// `name(x, number)`
  ValueId with(std::string_view name, ValueId x, double number);
  ValueId reshape(ValueId x, const Shape& shape);
  ValueId transpose(ValueId x, const Extents& order);
  ValueId slice(ValueId x, std::int64_t axis, std::int64_t start, std::int64_t end,
                std::int64_t step = 1);
  std::vector<ValueId> split(ValueId x, std::int64_t axis, const Shape& sizes);
  /// `name` over `axes`, which stay with extent 1.
  ValueId reduce(std::string_view name, ValueId x, const Shape& axes);

  // Layers with fresh weights, which keep values at about the size that they had.

  ValueId conv(ValueId x, std::int64_t filters, std::int64_t kernel, Attributes attributes = {},
               bool bias = false);
  ValueId matmul(ValueId x, std::int64_t columns);
  ValueId batch_norm(ValueId x);

  // As exporters spell them.

  /// x / sqrt(mean(x^power) + epsilon)
  ValueId over_root_mean(ValueId x, const Shape& axes, double power = 2, double epsilon = 1e-5);
  ValueId centred(ValueId x, const Shape& axes);
  /// x * (1 + erf(x / divisor)), which is twice GELU for a divisor of sqrt(2).
  ValueId erf_gated(ValueId x, double divisor);
  ValueId rotated(ValueId x, ValueId cos, ValueId sin);

  [[nodiscard]] Extents extents(ValueId x) const { return to_extents(type(x).shape); }
  [[nodiscard]] Example finish(std::string name, const std::vector<ValueId>& outputs);

 private:
  Random data_;
  std::vector<NamedTensor> inputs_;
};

}  // namespace fusile::test

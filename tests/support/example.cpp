#include "support/example.hpp"

#include <cmath>

#include "fusile/backend/reference/compare.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/ops/builtin.hpp"

namespace fusile::test {
namespace {

const OpInfo& operator_named(std::string_view name) {
  for (const std::string_view domain : {"", "fusile"}) {
    if (const OpInfo* op = builtin_ops().find(domain, name)) return *op;
  }
  detail::fail(ErrorKind::bad_argument, "there is no operator ", name);
}

/// The bound of uniform weights whose sums of `terms` products keep the variance.
double weight_bound(std::int64_t terms) {
  return std::sqrt(3 / std::max(static_cast<double>(terms), 1.0));
}

}  // namespace

std::string mismatch(const Example& example, std::span<const NamedTensor> outputs, double share) {
  const std::vector<NamedTensor> expected = reference::run(example.graph, example.inputs);
  if (outputs.size() != expected.size()) {
    return detail::join_text(example.name, ": ", outputs.size(), " outputs, not ", expected.size());
  }
  for (std::size_t index = 0; index < expected.size(); ++index) {
    const auto& [name, tensor] = expected[index];
    const reference::Comparison comparison = reference::compare(
        outputs[index].tensor, tensor, {.share_of_largest = share, .atol = 2e-5});
    if (outputs[index].name != name) return example.name + ": output " + name + " lost its name";
    if (!comparison) return example.name + ": " + name + ": " + comparison.description;
  }
  return {};
}

ValueId ExampleBuilder::data(const Extents& extents, double low, double high, DType dtype) {
  return data(random_tensor(data_, dtype, extents, low, high));
}

ValueId ExampleBuilder::data(const Tensor& value) {
  give(detail::join_text("input_", inputs_.size()), value);
  return input(inputs_.back().name, value.type().shape, value.dtype());
}

ValueId ExampleBuilder::op(std::string_view name, const std::vector<ValueId>& operands,
                           Attributes attributes) {
  return add(operator_named(name), operands, std::move(attributes)).front();
}

ValueId ExampleBuilder::with(std::string_view name, ValueId x, double number) {
  return op(name, {x, scalar(number, type(x).dtype)});
}

ValueId ExampleBuilder::reshape(ValueId x, const Shape& shape) {
  return op("Reshape", {x, integers(shape)});
}

ValueId ExampleBuilder::transpose(ValueId x, const Extents& order) {
  return op("Transpose", {x}, {{"perm", order}});
}

ValueId ExampleBuilder::slice(ValueId x, std::int64_t axis, std::int64_t start, std::int64_t end,
                              std::int64_t step) {
  return op("Slice", {x, integers({start}), integers({end}), integers({axis}), integers({step})});
}

std::vector<ValueId> ExampleBuilder::split(ValueId x, std::int64_t axis, const Shape& sizes) {
  return add(operator_named("Split"), {x, integers(sizes)}, {{"axis", axis}}, sizes.size());
}

ValueId ExampleBuilder::reduce(std::string_view name, ValueId x, const Shape& axes) {
  return op(name, {x, integers(axes)});
}

ValueId ExampleBuilder::conv(ValueId x, std::int64_t filters, std::int64_t kernel,
                             Attributes attributes, bool bias) {
  const std::int64_t groups = attributes.contains("group") ? attributes.integer("group") : 1;
  Extents shape(type(x).rank(), kernel);
  shape[0] = filters;
  shape[1] = type(x).shape[1].value() / groups;
  const double bound = weight_bound(element_count(shape) / filters);
  return op("Conv", {x, weights(shape, -bound, bound), bias ? weights({filters}) : ValueId::none},
            std::move(attributes));
}

ValueId ExampleBuilder::matmul(ValueId x, std::int64_t columns) {
  const std::int64_t depth = type(x).shape.back().value();
  const double bound = weight_bound(depth);
  return op("MatMul", {x, weights({depth, columns}, -bound, bound, type(x).dtype)});
}

ValueId ExampleBuilder::batch_norm(ValueId x) {
  const Extents channels{type(x).shape[1].value()};
  return op("BatchNormalization", {x, weights(channels, -1.5, 1.5), weights(channels),
                                   weights(channels), weights(channels, 0.5, 2)});
}

ValueId ExampleBuilder::over_root_mean(ValueId x, const Shape& axes, double power, double epsilon) {
  const ValueId mean = reduce("ReduceMean", with("Pow", x, power), axes);
  return op("Div", {x, op("Sqrt", {with("Add", mean, epsilon)})});
}

ValueId ExampleBuilder::centred(ValueId x, const Shape& axes) {
  return op("Sub", {x, reduce("ReduceMean", x, axes)});
}

ValueId ExampleBuilder::erf_gated(ValueId x, double divisor) {
  return op("Mul", {x, with("Add", op("Erf", {with("Div", x, divisor)}), 1)});
}

ValueId ExampleBuilder::rotated(ValueId x, ValueId cos, ValueId sin) {
  const std::int64_t half = type(x).shape.back().value() / 2;
  const ValueId turned = op(
      "Concat", {op("Neg", {slice(x, -1, half, 2 * half)}), slice(x, -1, 0, half)}, {{"axis", -1}});
  return op("Add", {op("Mul", {x, cos}), op("Mul", {turned, sin})});
}

Example ExampleBuilder::finish(std::string name, const std::vector<ValueId>& outputs) {
  for (const ValueId value : outputs) {
    output(detail::join_text("output_", graph().output_count()), value);
  }
  return {std::move(name), GraphBuilder::finish(), std::exchange(inputs_, {})};
}

}  // namespace fusile::test

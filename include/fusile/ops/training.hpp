#pragma once

#include <cmath>

#include "fusile/ops/activation.hpp"
#include "fusile/ops/fused.hpp"
#include "fusile/ops/logic.hpp"
#include "fusile/ops/normalization.hpp"

// What the training rules make. Results after the first are for the backward pass or the next step.
namespace fusile::detail::kit {

/// The gradient of a softmax's input, from its result `y` and the gradient of that.
template <class Op>
struct RowGradient : RowWise<Op> {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::array operands{operand("y"), operand("gradient")};

  static TensorTypes infer(const Signature& node) {
    require_shape(node, 1, node.shape(0));
    return RowWise<Op>::infer(node);
  }

  static void evaluate(const Call& call) {
    const std::size_t axis = axis_of(call.attributes);
    const Axes order = axes_last(call.output().rank(), {axis});
    const auto width = static_cast<std::size_t>(call.output().extents[axis]);
    const Reals y = read<double>(permuted(call.input(0), order));
    Reals g = read<double>(permuted(call.input(1), order));
    for (std::size_t start = 0; start < g.size(); start += width) {
      double sum = 0;
      for (std::size_t i = start; i < start + width; ++i) sum += Op::term(y[i], g[i]);
      for (std::size_t i = start; i < start + width; ++i) g[i] = Op::apply(y[i], g[i], sum);
    }
    write(permuted(call.output(), order), g);
  }

  static ValueId row_sums(Expansion& b, ValueId terms) {
    return b.add<op::ReduceSum>({terms, b.integers({b.attributes().integer("axis")})});
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

/// The mean and the population variance over `axes`, which stay with extent 1. The variance is of
/// the centred values: a difference of sums would lose a small spread around a large mean.
struct BatchNormReduce : kit::OverListedAxes {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "BatchNormReduce";
  static constexpr std::array operands{operand("x")};
  static constexpr std::array attributes{attribute("axes", AttributeKind::integers)};
  static constexpr OpClass op_class = OpClass::reduction;
  static constexpr std::size_t max_results = 2;

  static TensorTypes infer(const Signature& node) {
    return TensorTypes(2, {kit::common_type(node, kit::Types::floats),
                           kit::reduced_shape(node.shape(0), axes_of(node.attributes), true)});
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    IndexMap map = kit::broadcast_operands(node, results);
    for (const std::size_t axis : axes_of(node.attributes))
      map.inputs[0][axis] = AxisAccess::whole();
    return map;
  }

  static void evaluate(const Call& call) {
    const kit::Axes order = kit::axes_last(call.input(0).rank(), axes_of(call.attributes));
    const kit::Moments moments(read<double>(kit::permuted(call.input(0), order)),
                               call.output().size());
    write(call.output(), moments.means);
    if (call.outputs.size() > 1) write(call.output(1), moments.variances);
  }

  static void decompose(Expansion& b) {
    const DType dtype = b.result_type().dtype;
    const ValueId x = kit::cast_to(b, b.operand(0), accumulator_dtype(dtype));
    const ValueId axes = b.integers(to_shape(b.attributes().integers("axes")));
    const ValueId mean = b.add<ReduceMean>({x, axes});
    b.yield(kit::cast_to(b, mean, dtype));
    if (b.result_count() == 1) return;
    const ValueId centred = b.add<Sub>({x, mean});
    b.yield(kit::cast_to(b, b.add<ReduceMean>({b.add<Mul>({centred, centred}), axes}), dtype));
  }
};

/// normalized = (x - mean) * inverse_deviation. Gives normalized * scale + bias, then normalized.
struct BatchNormUpdate : kit::Elementwise<BatchNormUpdate> {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "BatchNormUpdate";
  static constexpr std::array operands{operand("x"), operand("mean"), operand("inverse_deviation"),
                                       operand("scale"), operand("bias")};
  static constexpr std::size_t max_results = 2;

  static std::array<double, 2> apply(double x, double mean, double inverse, double scale,
                                     double bias) {
    const double normalized = (x - mean) * inverse;
    return {(normalized * scale) + bias, normalized};
  }

  static void decompose(Expansion& b) {
    const ValueId normalized = b.add<Mul>({b.add<Sub>({b.operand(0), b.operand(1)}), b.operand(2)});
    b.yield(b.add<Add>({b.add<Mul>({normalized, b.operand(3)}), b.operand(4)}));
    b.yield(normalized);
  }

  static TensorTypes infer(const Signature& node) { return in_shape_of_first(node); }
};

/// Also gives `x > 0`, so that the backward pass keeps a byte for each element, and not `x`.
struct ReluWithMask : kit::Unary<ReluWithMask> {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "ReluWithMask";
  static constexpr std::size_t max_results = 2;

  static TensorTypes infer(const Signature& node) {
    return {{kit::common_type(node, types), node.shape(0)}, {DType::boolean, node.shape(0)}};
  }
  static std::array<double, 2> apply(double x) { return {Relu::apply(x), x > 0 ? 1.0 : 0.0}; }
  static void decompose(Expansion& b) {
    b.yield(b.add<Relu>({b.operand(0)}));
    b.yield(b.add<Greater>({b.operand(0), b.scalar(0, b.result_type().dtype)}));
  }
};

/// y * (gradient - sum(gradient * y))
struct SoftmaxGradient : kit::RowGradient<SoftmaxGradient> {
  static constexpr std::string_view name = "SoftmaxGradient";

  static double term(double y, double g) { return g * y; }
  static double apply(double y, double g, double sum) { return y * (g - sum); }
  static void decompose(Expansion& b) {
    const ValueId sums = row_sums(b, b.add<Mul>({b.operand(1), b.operand(0)}));
    b.yield(b.add<Mul>({b.operand(0), b.add<Sub>({b.operand(1), sums})}));
  }
};

/// gradient - exp(y) * sum(gradient)
struct LogSoftmaxGradient : kit::RowGradient<LogSoftmaxGradient> {
  static constexpr std::string_view name = "LogSoftmaxGradient";

  static double term(double /*y*/, double g) { return g; }
  static double apply(double y, double g, double sum) { return g - (std::exp(y) * sum); }
  static void decompose(Expansion& b) {
    const ValueId sums = row_sums(b, b.operand(1));
    b.yield(b.add<Sub>({b.operand(1), b.add<Mul>({b.add<Exp>({b.operand(0)}), sums})}));
  }
};

/// v' = momentum * v + gain * g, and w' = w - rate * v'. With `nesterov`, the step is
/// momentum * v' + gain * g in place of v'. Gives w' and v'.
struct MomentumUpdate : kit::Elementwise<MomentumUpdate> {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "MomentumUpdate";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed};
  static constexpr std::array operands{operand("w"),        operand("v"),    operand("g"),
                                       operand("momentum"), operand("gain"), operand("rate")};
  static constexpr std::array attributes{attribute("nesterov", 0)};
  static constexpr std::size_t max_results = 2;

  static TensorTypes infer(const Signature& node) {
    kit::require_shape(node, 1, node.shape(0));
    return in_shape_of_first(node);
  }

  static std::array<double, 2> apply(double w, double v, double g, double momentum, double gain,
                                     double rate, double nesterov) {
    v = (momentum * v) + (gain * g);
    return {w - (rate * (nesterov != 0 ? (momentum * v) + (gain * g) : v)), v};
  }

  static void decompose(Expansion& b) {
    const ValueId push = b.add<Mul>({b.operand(2), b.operand(4)});
    const auto advanced = [&](ValueId v) { return b.add<MulAdd>({v, b.operand(3), push}); };
    const ValueId v = advanced(b.operand(1));
    const ValueId step = b.attributes().integer("nesterov") != 0 ? advanced(v) : v;
    b.yield(b.add<Sub>({b.operand(0), b.add<Mul>({step, b.operand(5)})}));
    b.yield(v);
  }
};

/// m' = beta1 * m + gain1 * g, v' = beta2 * v + gain2 * g^2, and
/// w' = w - decay * w - rate * m' / (root_scale * sqrt(v') + epsilon). Gives w', m' and v'.
/// Bias corrections are part of `rate` and `root_scale`, and `decay` makes it AdamW.
struct AdamUpdate : kit::Elementwise<AdamUpdate> {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "AdamUpdate";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed};
  static constexpr std::array operands{
      operand("w"),     operand("m"),          operand("v"),       operand("g"),
      operand("beta1"), operand("gain1"),      operand("beta2"),   operand("gain2"),
      operand("rate"),  operand("root_scale"), operand("epsilon"), operand("decay").optional()};
  static constexpr std::size_t max_results = 3;

  static TensorTypes infer(const Signature& node) {
    for (const std::size_t moment : {1, 2}) kit::require_shape(node, moment, node.shape(0));
    return in_shape_of_first(node);
  }

  static std::array<double, 3> apply(double w, double m, double v, double g, double beta1,
                                     double gain1, double beta2, double gain2, double rate,
                                     double root_scale, double epsilon, double decay) {
    m = (beta1 * m) + (gain1 * g);
    v = (beta2 * v) + (gain2 * g * g);
    const double kept = decay == 0 ? w : w - (decay * w);
    return {kept - (rate * m / ((root_scale * std::sqrt(v)) + epsilon)), m, v};
  }

  /// Every node depends on the gradient, so that all of them join the kernel that makes it.
  static void decompose(Expansion& b) {
    const auto times = [&](ValueId x, std::size_t index) {
      return b.add<Mul>({x, b.operand(index)});
    };
    const ValueId w = b.operand(0);
    const ValueId g = b.operand(3);
    const ValueId m = b.add<MulAdd>({b.operand(1), b.operand(4), times(g, 5)});
    const ValueId v = b.add<MulAdd>({b.operand(2), b.operand(6), times(times(g, 3), 7)});
    const ValueId root = b.add<MulAdd>({b.add<Sqrt>({v}), b.operand(9), b.operand(10)});
    const ValueId step = times(b.add<Div>({m, root}), 8);
    b.yield(b.add<Sub>({w, b.has(11) ? b.add<MulAdd>({w, b.operand(11), step}) : step}));
    b.yield(m);
    b.yield(v);
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using TrainingOps =
    OpList<op::BatchNormReduce, op::BatchNormUpdate, op::ReluWithMask, op::SoftmaxGradient,
           op::LogSoftmaxGradient, op::MomentumUpdate, op::AdamUpdate>;
}  // namespace fusile::detail::kit

#pragma once

#include <cmath>
#include <numbers>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/arithmetic.hpp"

namespace fusile::op {

struct Relu : kit::Unary<Relu> {
  static constexpr std::string_view name = "Relu";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  static constexpr kit::Types types = kit::Types::numbers;
  static auto apply(auto x) { return kit::larger(x, {}); }
};

/// `max` wins where the bounds cross. An absent bound is the type's largest finite number.
struct Clip : kit::Elementwise<Clip> {
  static constexpr std::string_view name = "Clip";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  static constexpr std::array operands{operand("input"), operand("min").optional(),
                                       operand("max").optional()};
  static constexpr kit::Types types = kit::Types::numbers;

  static TensorTypes infer(const Signature& node) {
    for (const std::size_t bound : {1, 2}) kit::require_one_element(node, bound);
    return in_shape_of_first(node);
  }

  static void evaluate(const Call& call) {
    const DType dtype = call.input(0).dtype;
    if (!is_float(dtype) || (call.has(1) && call.has(2))) return evaluate_as(call, dtype);
    const Tensor lowest(dtype, {}, kit::Reals{-largest_finite(dtype)});
    const Tensor highest(dtype, {}, kit::Reals{largest_finite(dtype)});
    const std::array inputs{call.input(0),
                            call.has(1) ? call.input(1) : InputTile::all_of(lowest.view()),
                            call.has(2) ? call.input(2) : InputTile::all_of(highest.view())};
    evaluate_as({inputs, call.outputs, call.attributes}, dtype);
  }

  template <class T>
  static void kernel(const kit::Block<T>& block) {
    for (std::size_t i = 0; i < block.size; ++i) {
      const T raised = std::max(block.inputs[0][i], block.input(1, i, block.inputs[0][i]));
      block.outputs[0][i] = std::min(raised, block.input(2, i, raised));
    }
  }
};

struct LeakyRelu : kit::Unary<LeakyRelu> {
  static constexpr std::string_view name = "LeakyRelu";
  static constexpr std::array attributes{attribute("alpha", 0.01F)};
  static double apply(double x, double alpha) { return x < 0 ? alpha * x : x; }
};

struct PRelu : kit::Binary<PRelu> {
  static constexpr std::string_view name = "PRelu";
  static constexpr std::array operands{operand("X"), operand("slope")};

  static TensorTypes infer(const Signature& node) { return in_shape_of_first(node); }
  static auto apply(auto x, auto slope) { return kit::is_negative(x) ? kit::times(slope, x) : x; }
};

struct ThresholdedRelu : kit::Unary<ThresholdedRelu> {
  static constexpr std::string_view name = "ThresholdedRelu";
  static constexpr std::array attributes{attribute("alpha", 1.0)};
  static double apply(double x, double alpha) { return x > alpha ? x : 0; }
};

struct Shrink : kit::Unary<Shrink> {
  static constexpr std::string_view name = "Shrink";
  static constexpr std::array attributes{attribute("bias", 0.0), attribute("lambd", 0.5)};

  static TensorTypes infer(const Signature& node) {
    return {{kit::common_type(node, kit::Types::numbers), node.shape(0)}};
  }
  static double apply(double x, double bias, double lambd) {
    return x < -lambd ? x + bias : x > lambd ? x - bias : 0;
  }
};

struct Elu : kit::Unary<Elu> {
  static constexpr std::string_view name = "Elu";
  static constexpr std::array attributes{attribute("alpha", 1.0)};
  static double apply(double x, double alpha) { return x < 0 ? alpha * std::expm1(x) : x; }
};

struct Selu : kit::Unary<Selu> {
  static constexpr std::string_view name = "Selu";
  static constexpr std::array attributes{attribute("alpha", 1.6732632F),
                                         attribute("gamma", 1.050701F)};
  static double apply(double x, double alpha, double gamma) { return gamma * Elu::apply(x, alpha); }
};

struct Celu : kit::Unary<Celu> {
  static constexpr std::string_view name = "Celu";
  static constexpr std::array attributes{attribute("alpha", 1.0)};
  static double apply(double x, double alpha) { return x < 0 ? alpha * std::expm1(x / alpha) : x; }
};

struct Sigmoid : kit::Unary<Sigmoid> {
  static constexpr std::string_view name = "Sigmoid";
  static double apply(double x) { return 1 / (1 + std::exp(-x)); }
};

struct HardSigmoid : kit::Unary<HardSigmoid> {
  static constexpr std::string_view name = "HardSigmoid";
  static constexpr std::array attributes{attribute("alpha", 0.2F), attribute("beta", 0.5)};
  static double apply(double x, double alpha, double beta) {
    return std::min(std::max((alpha * x) + beta, 0.0), 1.0);
  }
};

struct Softplus : kit::Unary<Softplus> {
  static constexpr std::string_view name = "Softplus";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static double apply(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
};

struct Softsign : kit::Unary<Softsign> {
  static constexpr std::string_view name = "Softsign";
  static double apply(double x) { return x / (1 + std::abs(x)); }
};

struct HardSwish : kit::Unary<HardSwish> {
  static constexpr std::string_view name = "HardSwish";
  static double apply(double x) { return x * HardSigmoid::apply(x, 1.0 / 6, 0.5); }
  static void decompose(Expansion& b) {
    const ValueId x = b.operand(0);
    b.yield(b.add<Mul>({x, b.add<HardSigmoid>({x}, {{"alpha", 1.0 / 6}})}));
  }
};

/// SiLU when `alpha` is 1.
struct Swish : kit::Unary<Swish> {
  static constexpr std::string_view name = "Swish";
  static constexpr std::array attributes{attribute("alpha", 1.0)};
  static double apply(double x, double alpha) { return x * Sigmoid::apply(alpha * x); }
  static void decompose(Expansion& b) { b.yield(expand(b)); }

  /// The Swish of the first operand.
  static ValueId expand(Expansion& b) {
    const ValueId x = b.operand(0);
    const double alpha = b.attributes().real("alpha");
    const ValueId scaled = alpha == 1 ? x : b.add<Mul>({x, b.scalar(alpha, b.type(x).dtype)});
    return b.add<Mul>({x, b.add<Sigmoid>({scaled})});
  }
};

/// Swish(A) * B
struct SwiGLU : kit::Binary<SwiGLU, kit::Types::floats> {
  static constexpr std::string_view name = "SwiGLU";
  static constexpr std::array attributes{attribute("alpha", 1.0)};
  static double apply(double a, double b, double alpha) { return Swish::apply(a, alpha) * b; }
  static void decompose(Expansion& b) { b.yield(b.add<Mul>({Swish::expand(b), b.operand(1)})); }
};

struct Mish : kit::Unary<Mish> {
  static constexpr std::string_view name = "Mish";
  static double apply(double x) { return x * std::tanh(Softplus::apply(x)); }
  static void decompose(Expansion& b) {
    const ValueId x = b.operand(0);
    b.yield(b.add<Mul>({x, b.add<Tanh>({b.add<Softplus>({x})})}));
  }
};

struct Gelu : kit::Unary<Gelu> {
  static constexpr std::string_view name = "Gelu";
  static constexpr std::array attributes{attribute("approximate", "none")};
  static constexpr double tanh_scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double cubic_scale = 0.044715;

  static TensorTypes infer(const Signature& node) {
    kit::choice(node.attributes, "approximate", {"none", "tanh"});
    return Unary::infer(node);
  }

  template <class T>
  static void kernel(const kit::Block<T>& block) {
    const bool exact = block.attributes.text("approximate") == "none";
    for (std::size_t i = 0; i < block.size; ++i) {
      const T x = block.inputs[0][i];
      block.outputs[0][i] =
          x * (exact ? std::erfc(-x / std::numbers::sqrt2) / 2
                     : Sigmoid::apply(2 * tanh_scale * (x + (cubic_scale * x * x * x))));
    }
  }

  static void decompose(Expansion& b) {
    const ValueId x = b.operand(0);
    const auto number = [&](double value) { return b.scalar(value, b.type(x).dtype); };
    const auto scaled = [&](ValueId value, double by) { return b.add<Mul>({value, number(by)}); };
    ValueId curve = ValueId::none;
    if (b.attributes().text("approximate") == "none") {
      curve = b.add<Erf>({scaled(x, 1 / std::numbers::sqrt2)});
    } else {
      const ValueId cube = b.add<Mul>({b.add<Mul>({x, x}), x});
      curve = b.add<Tanh>({scaled(b.add<Add>({x, scaled(cube, cubic_scale)}), tanh_scale)});
    }
    b.yield(b.add<Mul>({scaled(x, 0.5), b.add<Add>({curve, number(1)})}));
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using ActivationOps =
    OpList<op::Relu, op::Clip, op::LeakyRelu, op::PRelu, op::ThresholdedRelu, op::Shrink, op::Elu,
           op::Selu, op::Celu, op::Sigmoid, op::HardSigmoid, op::Softplus, op::Softsign,
           op::HardSwish, op::Swish, op::SwiGLU, op::Mish, op::Gelu>;
}  // namespace fusile::detail::kit

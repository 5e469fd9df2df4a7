#pragma once

#include <numbers>

#include "fusile/rules/detail/common.hpp"

// Activations that exporters spell out, and pairs of small operators.
namespace fusile::detail::rule_kit {

/// What two Relu, Clip, Max or Min nodes with constant bounds do in a row, unless a bound is NaN.
std::optional<Bounds> merged_bounds(const Graph& graph, NodeId first, NodeId second);
/// A Relu if that will do, and else a Clip.
ValueId clamped(NodeBuilder& b, ValueId value, Bounds bounds);

}  // namespace fusile::detail::rule_kit

namespace fusile::rules::detail {

/// A constant as models round it: some write only six digits.
template <double Value>
using About = Scalar<Value, 1e-5>;

template <class X, double Factor>
using Times = OneOf<Mul<X, About<Factor>>, Div<X, About<1 / Factor>>>;

/// x * Gate * Factor, multiplied in any order.
template <class Gate, double Factor>
using Gated = OneOf<Times<Mul<Any<"x">, Gate>, Factor>, Mul<Times<Any<"x">, Factor>, Gate>,
                    Mul<Any<"x">, Times<Gate, Factor>>>;

/// x/2 * (1 + erf(x / sqrt(2))), or x/2 * (1 - erf(-x / sqrt(2)))
struct GeluErf : Idiom<"gelu_erf"> {
  using X = Any<"x">;
  static constexpr double factor = 1 / std::numbers::sqrt2;
  using Negative = OneOf<Times<Neg<X>, factor>, Neg<Times<X, factor>>, Times<X, -factor>>;
  using Gate = OneOf<Add<Erf<Times<X, factor>>, About<1.0>>, Sub<About<1.0>, Erf<Negative>>>;
  using match = Chain<Gate, Gated<Prev, 0.5>>;
  using replace = Gelu<Any<"x">>;
};

/// x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x^3))), or the same with `x` factored out.
struct GeluTanh : Idiom<"gelu_tanh"> {
  using X = Any<"x">;
  using A = About<op::Gelu::tanh_scale>;
  using B = About<op::Gelu::cubic_scale>;
  using Quadratic = OneOf<Mul<Squared<X>, B>, Mul<Mul<X, B>, X>>;
  using Cubic = OneOf<Mul<OneOf<Pow<X, Scalar<3, 0.0>>, Mul<Squared<X>, X>>, B>, Mul<Quadratic, X>>;
  using Argument = OneOf<Mul<Add<X, Cubic>, A>, Mul<Mul<X, A>, Add<Quadratic, About<1.0>>>>;

  using match = Chain<Add<Tanh<Argument>, About<1.0>>, Gated<Prev, 0.5>>;
  using replace = Gelu<X, Attr<"approximate", Text<"tanh">>>;
};

/// x * sigmoid(alpha * x): SiLU, and with an alpha of 1.702 "quick GELU".
struct FuseSwish : Idiom<"silu"> {
  using match = Mul<Any<"x">, Sigmoid<Maybe<Mul<Any<"x">, Number<"alpha">>>>>;
  using replace = Swish<Any<"x">, Attr<"alpha", Any<"alpha">>>;
};

/// ONNX Runtime has no HardSwish of float64, and before opset 12 no such Clip.
using NarrowFloat = Typed<DType::float32, DType::float16, DType::bfloat16>;

/// x * clip(x + 3, 0, 6) / 6
struct FuseHardSwish : Idiom<"hard_swish"> {
  using X = Any<"x", NarrowFloat>;
  using Ramp = HardSigmoid<X, Attr<"alpha", Near<1.0 / 6, 1e-5>>, Attr<"beta", Is<0.5>>>;
  using Gate = Clip<Add<X, About<3.0>>, Scalar<0>, About<6.0>>;
  using match = OneOf<Mul<X, OneOf<Ramp, Times<Gate, 1.0 / 6>>>, Mul<Times<X, 1.0 / 6>, Gate>,
                      Times<Mul<X, Gate>, 1.0 / 6>>;
  using replace = HardSwish<Any<"x">>;
};

/// x * tanh(softplus(x))
struct FuseMish : Idiom<"mish"> {
  using match = Mul<Any<"x">, Tanh<Softplus<Any<"x">>>>;
  using replace = Mish<Any<"x">>;
};

/// Two of Relu, Clip, and Max or Min with a number, in a row.
struct MergeClips : Idiom<"merge_clips"> {
  template <class X>
  using Clamped = OneOf<Relu<X>, Clip<X, Optional<Const<>>, Optional<Const<>>>, Max<X, Number<>>,
                        Min<X, Number<>>>;
  using match = Chain<As<"first", Clamped<Any<"x", NarrowFloat>>>, Clamped<Prev>>;

  static std::optional<kit::Bounds> when(const auto& m) {
    return kit::merged_bounds(m.graph(), m["first"_c].node(), m.root());
  }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return kit::clamped(b, m["x"_c], m.finding());
  }
};

/// silu(gate) * up. A broadcast gate is left alone, as it would be worked out many times over.
struct FuseSwiGlu : Merging<"swiglu"> {
  using match = Mul<Swish<Any<"gate">>, Any<"up">>;
  using replace = SwiGLU<Any<"gate">, Any<"up">>;
  static bool when(const auto& m) { return m["gate"_c].shape() == m["up"_c].shape(); }
};

struct SquareSum : Merging<"square_sum"> {
  using match =
      As<"y", ReduceSum<Squared<Any<"x", Floating>>, Optional<Any<"axes">>, Attr<"keepdims">>>;
  using replace = ReduceSumSquare<Any<"x">, Any<"axes">, AttrsOf<"y">>;
  static bool when(const auto& m) {
    return m["x"_c].rank() == m.graph().type(m.graph().operand(m.root(), 0)).rank();
  }
};

struct FuseMulAdd : Leftover<"mul_add"> {
  using match = Add<Mul<Any<"a", Floating>, Any<"b">>, Any<"c">>;
  using replace = MulAdd<Any<"a">, Any<"b">, Any<"c">>;
};

}  // namespace fusile::rules::detail

namespace fusile::rules {

using detail::GeluErf, detail::GeluTanh, detail::FuseSwish, detail::FuseHardSwish, detail::FuseMish,
    detail::MergeClips, detail::FuseSwiGlu, detail::SquareSum, detail::FuseMulAdd;

struct ElementwiseRules : pattern::PatternSet<GeluErf, GeluTanh, FuseSwish, FuseHardSwish, FuseMish,
                                              MergeClips, FuseSwiGlu, SquareSum, FuseMulAdd> {};

}  // namespace fusile::rules

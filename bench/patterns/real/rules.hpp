#pragma once

#include <numbers>

#include "arithmetic.hpp"
#include "fusile/rules/vocabulary.hpp"

// The rules as patterns. They follow the built-in ones, but their guards serve any IR. Each has a
// guard or a constraint, so none is decided by the tree alone, and every match binds its captures.
namespace fusile::bench::real {

using namespace fusile::pattern;

using Float = Typed<DType::float32>;
using X = Any<"x", Float>;
using LastAxis = Const<"", AxisAt<-1>>;

template <FixedString Name>
using Number = Const<Name, Float, Rank<0>>;
template <double Value>
using About = Scalar<Value, 1e-5>;
template <class P, double Factor>
using Times = OneOf<Mul<P, About<Factor>>, Div<P, About<1 / Factor>>>;
template <class P>
using Squared = OneOf<Pow<P, Scalar<2, 0.0>>, Mul<P, P>>;
/// x * Gate / 2, multiplied in any order.
template <class Gate>
using Gated = OneOf<Times<Mul<X, Gate>, 0.5>, Mul<Times<X, 0.5>, Gate>, Mul<X, Times<Gate, 0.5>>>;
/// sqrt(mean(P^2) + epsilon)
template <class P>
using RootMeanSquare = Sqrt<Add<ReduceMean<Squared<P>, LastAxis>, Number<"epsilon">>>;

template <class T, class G>
Elements<T> read(const Captured<G>& value) {
  return elements_of<T>(value.constant());
}

/// A graph, like MLIR's adapter, keeps each type once.
bool have_one_type(const auto& a, const auto& b) { return &a.type() == &b.type(); }

struct DropIdentity : Rule<"identity"> {
  using match = As<"y", OneOf<Reshape<Any<"x">, Any<>, AnyAttrs>, Cast<Any<"x">, AnyAttrs>>>;
  using replace = Any<"x">;
  static bool when(const auto& m) { return have_one_type(m["x"_c], m["y"_c]); }
};

struct DropUnitFactor : Rule<"unit_factor"> {
  using match = As<"y", OneOf<Mul<X, Const<"", Is<1>>>, Div<X, Const<"", Is<1>>>>>;
  using replace = Any<"x">;
  static bool when(const auto& m) { return have_one_type(m["x"_c], m["y"_c]); }
};

struct CastRoundTrip : Rule<"cast_round_trip"> {
  using match = As<"y", Cast<Shared<As<"wide", Cast<Any<"x">, AnyAttrs>>>, AnyAttrs>>;
  using replace = Any<"x">;
  static bool when(const auto& m) {
    return have_one_type(m["x"_c], m["y"_c]) && is_widening(m["x"_c].dtype(), m["wide"_c].dtype());
  }
};

struct MergeReshapes : Rule<"merge_reshapes"> {
  using match = As<"y", Reshape<Shared<Reshape<Any<"x">, Any<>, AnyAttrs>>, Any<>, AnyAttrs>>;
  using replace = Reshape<Any<"x">, Computed<&Captured<Graph>::shape, Any<"y">>>;
  static bool when(const auto& m) { return element_count(m["y"_c].shape()) != 0; }
};

struct MergeTransposes : Rule<"merge_transposes"> {
  static ValueId transposed(NodeBuilder& b, ValueId x, const Attribute* first,
                            const Attribute* second) {
    Extents order = composed(std::get<Extents>(first->value()), std::get<Extents>(second->value()));
    if (std::is_sorted(order.begin(), order.end())) return x;
    return b.add<op::Transpose>({x}, {{"perm", std::move(order)}});
  }

  using Inner = Transpose<Any<"x">, Attr<"perm", Any<"first">>>;
  using match = Transpose<Shared<Inner>, Attr<"perm", Any<"second">>>;
  using replace = Computed<transposed, Any<"x">, Any<"first">, Any<"second">>;
};

struct GeluErf : Rule<"gelu_erf"> {
  using match = Gated<Add<Erf<Times<X, 1 / std::numbers::sqrt2>>, About<1.0>>>;
  using replace = Gelu<Any<"x">>;
};

struct GeluTanh : Rule<"gelu_tanh"> {
  using Cubic = Mul<Pow<X, Scalar<3, 0.0>>, About<op::Gelu::cubic_scale>>;
  using match = Gated<Add<Tanh<Mul<Add<X, Cubic>, About<op::Gelu::tanh_scale>>>, About<1.0>>>;
  using replace = Gelu<Any<"x">, Attr<"approximate", Text<"tanh">>>;
};

struct FuseSwish : Rule<"silu"> {
  using match = Mul<X, Sigmoid<Maybe<Mul<X, Number<"alpha">>>>>;
  using replace = Swish<Any<"x">, Attr<"alpha", Any<"alpha">>>;
};

struct FuseHardSwish : Rule<"hard_swish"> {
  using Ramp = HardSigmoid<X, Attr<"alpha", Near<1.0 / 6, 1e-5>>, Attr<"beta", Is<0.5>>>;
  using Gate = Clip<Add<X, About<3.0>>, Scalar<0, 0.0>, About<6.0>>;
  using match = OneOf<Mul<X, Ramp>, Times<Mul<X, Gate>, 1.0 / 6>>;
  using replace = HardSwish<Any<"x">>;
};

struct FuseSwiGlu : Rule<"swiglu"> {
  using match = Mul<Swish<Any<"gate">>, Any<"up">>;
  using replace = SwiGLU<Any<"gate">, Any<"up">>;
  static bool when(const auto& m) { return have_one_type(m["gate"_c], m["up"_c]); }
};

struct MergeClips : Rule<"merge_clips"> {
  using Inner = OneOf<Relu<X>, Clip<X, Number<"floor">, Number<"ceiling">>>;
  using match = Clip<Inner, Number<"low">, Number<"high">>;
  using replace = Clip<Any<"x">, Finding<&Bounds::low>, Finding<&Bounds::high>>;

  static std::optional<Bounds> when(const auto& m) {
    const auto bounds = [](const auto& low, const auto& high) {
      return Bounds{read<float>(low)[0], read<float>(high)[0]};
    };
    return merged_bounds(m["floor"_c] ? bounds(*m["floor"_c], *m["ceiling"_c]) : Bounds(),
                         bounds(m["low"_c], m["high"_c]));
  }
};

inline Tensor ones_along_last(Captured<Graph> x) {
  const std::int64_t length = x.shape().back().value();
  return {DType::float32, {length}, std::vector<float>(length, 1)};
}

template <class Norm>
using PlainNorm =
    Op<Norm, Any<"x">, Computed<ones_along_last, Any<"x">>, Attr<"epsilon", Any<"epsilon">>>;

struct FuseLayerNorm : Rule<"layer_norm"> {
  using Centred = As<"centred", Sub<X, ReduceMean<Any<"x">, LastAxis>>>;
  using match = Div<Centred, RootMeanSquare<Any<"centred">>>;
  using replace = PlainNorm<op::LayerNormalization>;
};

struct FuseRmsNorm : Rule<"rms_norm"> {
  using Root = RootMeanSquare<Any<"x">>;
  using match = OneOf<Div<X, Root>, Mul<X, OneOf<Reciprocal<Root>, Div<Scalar<1, 0.0>, Root>>>>;
  using replace = PlainNorm<op::RMSNormalization>;
};

struct NormScale : Rule<"norm_scale"> {
  using Ones = Const<"", Shaped<"n">, Is<1>>;
  using Norm = OneOf<LayerNormalization<X, Ones, AnyAttrs>, RMSNormalization<X, Ones, AnyAttrs>>;
  using match = Mul<As<"norm", Norm>, Const<"scale", Shaped<"n">>>;
  using replace = Like<"norm", Any<"x">, Any<"scale">>;
};

struct NormBias : Rule<"norm_bias"> {
  using Norm = LayerNormalization<Any<"x">, Any<"scale", Shaped<"n">>, AnyAttrs>;
  using match = Add<As<"norm", Norm>, Const<"bias", Shaped<"n">>>;
  using replace = Like<"norm", Any<"x">, Any<"scale">, Any<"bias">>;
};

struct FuseSoftmax : Rule<"softmax"> {
  using Shifted = Sub<X, ReduceMax<Any<"x">, LastAxis>>;
  using match = Div<As<"exp", Exp<Shifted>>, ReduceSum<Any<"exp">, LastAxis>>;
  using replace = Softmax<Any<"x">>;
};

struct MatMulBias : Rule<"matmul_bias"> {
  using Product = MatMul<Any<"a", Floating>, Const<"w", Shaped<"_, n">>>;
  using match = Add<Product, Const<"b", Shaped<"n">>>;
  using replace = Linear<Any<"a">, Any<"w">, Any<"b">>;
};

struct ConvBias : Rule<"conv_bias"> {
  static Tensor flattened(Captured<Graph> bias) {
    return bias.constant()->tensor()->reshaped({bias.constant()->size()});
  }

  using Unbiased = As<"conv", Conv<X, Any<"w", Shaped<"c, _, _, _">>, AnyAttrs>>;
  using match = Add<Unbiased, Const<"b", OneOf<Shaped<"c, 1, 1">, Shaped<"1, c, 1, 1">>>>;
  using replace = Like<"conv", Any<"x">, Any<"w">, Computed<flattened, Any<"b">>>;
  static bool when(const auto& m) { return read<float>(m["b"_c]).size != 0; }
};

/// The weights' product is left as a node, so that no contestant is timed on computing it.
struct ConvBatchNorm : Rule<"conv_batchnorm"> {
  using Frozen = As<"conv", Conv<X, Const<"w", Rank<4>>, Optional<Const<"b">>, AnyAttrs>>;
  using match = BatchNormalization<Frozen, Const<"scale">, Const<"shift">, Const<"mean">,
                                   Const<"variance">, Attr<"epsilon">, Attr<"momentum">>;

  static auto statistics(const auto& m) {
    return std::array{read<float>(m["scale"_c]), read<float>(m["shift"_c]),
                      read<float>(m["mean"_c]), read<float>(m["variance"_c])};
  }
  static bool when(const auto& m) {
    const auto all = statistics(m);
    return std::all_of(all.begin(), all.end(), [](const auto& one) { return one.size != 0; }) &&
           (!m["b"_c] || read<float>(*m["b"_c]).size != 0);
  }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    const Affine affine(statistics(m), m.graph().attributes(m.root()).real("epsilon"),
                        m["b"_c] ? read<float>(*m["b"_c]) : Elements<float>());
    const std::int64_t channels = std::ssize(affine.scale);
    const ValueId scale = b.constant(Tensor(DType::float32, {channels, 1, 1, 1}, affine.scale));
    const ValueId shift = b.constant(Tensor(DType::float32, {channels}, affine.shift));
    return b.add<op::Conv>({m["x"_c], b.add<op::Mul>({m["w"_c], scale}), shift},
                           m["conv"_c].attributes());
  }
};

struct PadConv : Rule<"pad_conv"> {
  using Padded = Pad<Any<"x", Float, Rank<4>>, Const<"added">, Optional<Const<"", Is<0>>>>;
  using match = As<"y", Conv<Padded, Any<"w">, Optional<Any<"b">>, AnyAttrs>>;
  using replace = Like<"y", Any<"x">, Any<"w">, Any<"b">, Attr<"pads", Finding<>>>;

  static std::optional<Extents> when(const auto& m) {
    const Attributes& given = m["y"_c].attributes();
    if (given.text("auto_pad") != "NOTSET") return std::nullopt;
    return merged_pads(given.integers("pads"), read<std::int64_t>(m["added"_c]));
  }
};

struct RealRules : PatternSet<DropIdentity, DropUnitFactor, CastRoundTrip, MergeReshapes,
                              MergeTransposes, GeluErf, GeluTanh, FuseSwish, FuseHardSwish,
                              FuseSwiGlu, MergeClips, FuseLayerNorm, FuseRmsNorm, NormScale,
                              NormBias, FuseSoftmax, MatMulBias, ConvBias, ConvBatchNorm, PadConv> {
};

}  // namespace fusile::bench::real

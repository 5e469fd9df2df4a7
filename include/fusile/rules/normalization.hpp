#pragma once

#include "fusile/rules/detail/absorbing.hpp"

// Norms and softmax that exporters spell out, and the scales and casts around them.
namespace fusile::detail::rule_kit {

/// The axes, in rising order, that the reduction which makes `value` folds. @pre they are constant
Extents reduced_axes(const Graph& graph, ValueId value);

/// Whether a norm may run over `axes` of `shape`: the last few, or one that is not the batch.
[[nodiscard]] bool can_normalize(const Shape& shape, const Extents& axes);

/// A layer or RMS norm of `value` with a scale of ones, between Transposes unless `axes` are last.
ValueId normalized(NodeBuilder& b, const OpInfo& norm, ValueId value, const Extents& axes,
                   double epsilon);

/// Whether `value` is one number, or has the shape of the axes that `norm` normalises.
[[nodiscard]] bool suits_norm(const Graph& graph, ValueId value, ValueId norm);
/// `value` in exactly that shape. @pre suits_norm
ValueId fitted_to_norm(NodeBuilder& b, ValueId value, ValueId norm);

}  // namespace fusile::detail::rule_kit

namespace fusile::rules::detail {

/// X / sqrt(mean(X^2) + epsilon), where `Name` is the capture that `X` binds.
template <class X, FixedString Name>
using OverRootMeanSquare = Chain<
    Add<As<"variance", ReduceMean<Squared<Any<Name>>, Const<>>>, Number<"epsilon">>,
    OneOf<Div<X, Sqrt<Prev>>, Mul<X, OneOf<Reciprocal<Sqrt<Prev>>, Div<Scalar<1, 0.0>, Sqrt<Prev>>,
                                           Pow<Prev, Scalar<-0.5, 0.0>>>>>>;

/// The base of a rule that makes the operator `Norm` of `x`.
template <FixedString Name, class Norm>
struct Normalizing : Idiom<Name> {
  static Extents axes(const auto& m) { return kit::reduced_axes(m.graph(), m["variance"_c]); }
  static bool when(const auto& m) {
    return m["variance"_c].rank() == m["x"_c].rank() &&
           kit::can_normalize(m["x"_c].shape(), axes(m));
  }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return kit::normalized(b, op_info<Norm>(), m["x"_c], axes(m), *m["epsilon"_c].scalar());
  }
};

struct FuseLayerNorm : Normalizing<"layer_norm", op::LayerNormalization> {
  using Centred = Sub<Any<"x", Floating>, As<"mean", ReduceMean<Any<"x">, Const<>>>>;
  using match = OverRootMeanSquare<As<"centred", Centred>, "centred">;
  static bool when(const auto& m) {
    return Normalizing::when(m) && kit::reduced_axes(m.graph(), m["mean"_c]) == axes(m);
  }
};

struct FuseRmsNorm : Normalizing<"rms_norm", op::RMSNormalization> {
  using match = OverRootMeanSquare<Any<"x", Floating>, "x">;
};

template <class X>
using UnscaledNorm = OneOf<LayerNormalization<X, Const<"", Is<1>>, AnyAttrs>,
                           RMSNormalization<X, Const<"", Is<1>>, AnyAttrs>>;

/// The product after a norm becomes its scale.
struct NormScale : Idiom<"norm_scale"> {
  using match = Mul<As<"norm", UnscaledNorm<Any<"x">>>, Any<"scale", Satisfies<kit::Parameter>>>;
  static bool when(const auto& m) {
    return m["x"_c].dtype() == m["scale"_c].dtype() &&
           kit::suits_norm(m.graph(), m["scale"_c], m["norm"_c]);
  }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    const auto norm = m["norm"_c];
    const ValueId scale = kit::fitted_to_norm(b, m["scale"_c], norm);
    return b.add(m.graph().op(norm.node()), {m["x"_c], scale}, norm.attributes()).front();
  }
};

/// The sum after a layer norm becomes its bias.
struct NormBias : Idiom<"norm_bias"> {
  using match = Add<As<"norm", LayerNormalization<Any<"x">, Any<"scale">, AnyAttrs>>,
                    Any<"bias", Satisfies<kit::Parameter>>>;
  static bool when(const auto& m) { return kit::suits_norm(m.graph(), m["bias"_c], m["norm"_c]); }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return b.add<op::LayerNormalization>(
        {m["x"_c], m["scale"_c], kit::fitted_to_norm(b, m["bias"_c], m["norm"_c])},
        m["norm"_c].attributes());
  }
};

struct NormScaleShift : Absorbing<"norm_scale_shift"> {
  using Norm =
      OneOf<WithConstants<op::LayerNormalization>, WithConstants<op::GroupNormalization>,
            WithConstants<op::InstanceNormalization>, RMSNormalization<Any<>, Const<>, AnyAttrs>>;
  using match = As<"y", ScaledOrShifted<As<"layer", Norm>>>;
};

/// PyTorch's group norm: an instance norm of a view that has one row for each group.
struct FuseGroupNorm : Idiom<"group_norm"> {
  using Rows = As<"rows", Viewed<Any<"x">>, Rank<3>>;
  using Norm = InstanceNormalization<Shared<Rows>, Const<"", Is<1>>, Const<"", Is<0>>,
                                     Attr<"epsilon", Any<"epsilon">>>;
  using match = As<"y", Viewed<Norm>, Rank<3, 8>>;

  static bool when(const auto& m) {
    const Shape& rows = m["rows"_c].shape();
    const Shape& y = m["y"_c].shape();
    return rows[0] == y[0] && y[1].is_static() && rows[1].is_static() && rows[1] != 0 &&
           y[1].value() % rows[1].value() == 0 && kit::can_state(y);
  }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    const auto y = m["y"_c];
    const auto filled = [&](double value) {
      return kit::as_vector(b, b.scalar(value, y.dtype()), y.shape()[1]);
    };
    return b.add<op::GroupNormalization>(
        {kit::reshaped(b, m["x"_c], y.shape()), filled(1), filled(0)},
        {{"epsilon", *m["epsilon"_c]}, {"num_groups", m["rows"_c].shape()[1].value()}});
  }
};

/// exp(x - max) / sum(exp(x - max)). Without the maximum it would overflow where Softmax does not.
struct FuseSoftmax : Idiom<"softmax"> {
  using Shifted = Sub<Any<"x", Floating>, As<"max", ReduceMax<Any<"x">, Const<>>>>;
  using match = Div<As<"exp", Exp<Shifted>>, As<"sum", ReduceSum<Any<"exp">, Const<>>>>;

  static Extents axes(const auto& m) { return kit::reduced_axes(m.graph(), m["sum"_c]); }
  static bool when(const auto& m) {
    return axes(m).size() == 1 && axes(m) == kit::reduced_axes(m.graph(), m["max"_c]);
  }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return b.add<op::Softmax>({m["x"_c]}, {{"axis", axes(m).front()}});
  }
};

/// Softmax and the norms work in float32 by themselves, so 16-bit models need no casts around them.
struct NormCasts : Idiom<"norm_casts"> {
  using Widened = Shared<Cast<Any<"x", Typed<DType::float16, DType::bfloat16>>, AnyAttrs>>;
  using Norm = OneOf<Softmax<Widened, Attr<"axis">>, UnscaledNorm<Widened>>;
  using match = As<"y", Cast<As<"norm", Norm, Typed<DType::float32>>, AnyAttrs>>;

  static bool when(const auto& m) {
    const ValueId widened = m.graph().operand(m["norm"_c].node(), 0);
    return m["y"_c].dtype() == m["x"_c].dtype() && m.graph().type(widened).dtype == DType::float32;
  }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    const auto norm = m["norm"_c];
    ValueId scale = m.graph().operand(norm.node(), 1);
    if (scale != ValueId::none) scale = op::kit::cast_to(b, scale, m["x"_c].dtype());
    return b.add(m.graph().op(norm.node()), {m["x"_c], scale}, norm.attributes()).front();
  }
};

}  // namespace fusile::rules::detail

namespace fusile::rules {

using detail::FuseLayerNorm, detail::FuseRmsNorm, detail::NormScale, detail::NormBias,
    detail::NormScaleShift, detail::FuseGroupNorm, detail::FuseSoftmax, detail::NormCasts;

struct NormalizationRules
    : pattern::PatternSet<FuseLayerNorm, FuseRmsNorm, NormScale, NormBias, NormScaleShift,
                          FuseGroupNorm, FuseSoftmax, NormCasts> {};

}  // namespace fusile::rules

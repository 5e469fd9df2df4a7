#pragma once

#include "fusile/rules/detail/absorbing.hpp"

// Norms and softmax that exporters spell out, and the scales and casts around them.
namespace fusile::detail::rule_kit {

/// The axes, in rising order, that the reduction which makes `value` folds. @pre they are constant
Extents reduced_axes(const Graph& graph, ValueId value);

/// How a layer or RMS norm runs over some axes of a value.
struct NormLayout {
  Extents order;  ///< The permutation that puts those axes last.
  std::int64_t first_axis = 0;
  Shape shape;  ///< Of those axes.
  std::int64_t stash_type = 0;
};

/// Nothing unless `axes` are the last few, or one that is not the batch.
std::optional<NormLayout> norm_layout(const TensorType& type, const Extents& axes);

/// Whether `value` is one number, or has the shape of the axes that `norm` normalises.
[[nodiscard]] bool suits_norm(const Graph& graph, ValueId value, ValueId norm);
/// `value` in exactly that shape. @pre suits_norm
ValueId fitted_to_norm(NodeBuilder& b, ValueId value, ValueId norm);
/// `value` with the element type of `model`; none for none.
ValueId cast_like(NodeBuilder& b, ValueId value, ValueId model);
/// A vector with `number` for each channel of `x`.
ValueId for_each_channel(NodeBuilder& b, double number, ValueId x);

}  // namespace fusile::detail::rule_kit

namespace fusile::rules::detail {

using OneOverRoot =
    OneOf<Reciprocal<Sqrt<Prev>>, Div<Scalar<1, 0.0>, Sqrt<Prev>>, Pow<Prev, Scalar<-0.5, 0.0>>>;

/// 1 / sqrt(X)
template <class X>
using InverseRoot = Chain<X, OneOverRoot>;

/// X / sqrt(mean(X^2) + epsilon), where `Name` is the capture that `X` binds.
template <class X, FixedString Name>
using OverRootMeanSquare =
    Chain<Add<As<"variance", ReduceMean<Squared<Any<Name>>, Const<>>>, Number<"epsilon">>,
          OneOf<Div<X, Sqrt<Prev>>, Mul<X, OneOverRoot>>>;

/// The operator `Norm` of `x` with a scale of ones, along the last axes of the guard's layout.
template <class Norm, class X>
using PlainNorm =
    Op<Norm, X, Computed<kit::filled, Is<1>, Finding<&kit::NormLayout::shape>, Any<"x">>,
       Attr<"axis", Finding<&kit::NormLayout::first_axis>>, Attr<"epsilon", Any<"epsilon">>,
       Attr<"stash_type", Finding<&kit::NormLayout::stash_type>>>;

/// The same along any axes, between Transposes unless they are the last.
template <class Norm, class Order = Finding<&kit::NormLayout::order>>
using NormOfX =
    Transposed<PlainNorm<Norm, Transposed<Any<"x">, Order>>, Computed<kit::inverse, Order>>;

/// The base of a rule that makes the operator `Norm` of `x`.
template <FixedString Name, class Norm>
struct Normalizing : Idiom<Name> {
  using replace = NormOfX<Norm>;

  static Extents axes(const auto& m) { return kit::reduced_axes(m.graph(), m["variance"_c]); }
  static std::optional<kit::NormLayout> when(const auto& m) {
    if (m["variance"_c].rank() != m["x"_c].rank()) return std::nullopt;
    return kit::norm_layout(m["x"_c].type(), axes(m));
  }
};

struct FuseLayerNorm : Normalizing<"layer_norm", op::LayerNormalization> {
  using Centred = Sub<Any<"x", Floating>, As<"mean", ReduceMean<Any<"x">, Const<>>>>;
  using match = OverRootMeanSquare<As<"centred", Centred>, "centred">;
  static std::optional<kit::NormLayout> when(const auto& m) {
    if (kit::reduced_axes(m.graph(), m["mean"_c]) != axes(m)) return std::nullopt;
    return Normalizing::when(m);
  }
};

struct FuseRmsNorm : Normalizing<"rms_norm", op::RMSNormalization> {
  using match = OverRootMeanSquare<Any<"x", Floating>, "x">;
};

template <class X>
using UnscaledNorm = OneOf<LayerNormalization<X, Const<"ones", Is<1>>, AnyAttrs>,
                           RMSNormalization<X, Const<"ones", Is<1>>, AnyAttrs>>;

/// The product after a norm becomes its scale.
struct NormScale : Idiom<"norm_scale"> {
  using match = Mul<As<"norm", UnscaledNorm<Any<"x">>>, Any<"scale", Satisfies<kit::Parameter>>>;
  using replace = Like<"norm", Any<"x">, Computed<kit::fitted_to_norm, Any<"scale">, Any<"norm">>>;
  static bool when(const auto& m) {
    return m["x"_c].dtype() == m["scale"_c].dtype() &&
           kit::suits_norm(m.graph(), m["scale"_c], m["norm"_c]);
  }
};

/// The sum after a layer norm becomes its bias.
struct NormBias : Idiom<"norm_bias"> {
  using match = Add<As<"norm", LayerNormalization<Any<"x">, Any<"scale">, AnyAttrs>>,
                    Any<"bias", Satisfies<kit::Parameter>>>;
  using replace =
      Like<"norm", Any<"x">, Any<"scale">, Computed<kit::fitted_to_norm, Any<"bias">, Any<"norm">>>;
  static bool when(const auto& m) { return kit::suits_norm(m.graph(), m["bias"_c], m["norm"_c]); }
};

struct NormScaleShift : Absorbing<"norm_scale_shift"> {
  using Norm = OneOf<WithConstants<op::LayerNormalization>, WithConstants<op::GroupNormalization>,
                     WithConstants<op::InstanceNormalization>,
                     RMSNormalization<Any<"x">, Const<"w">, AnyAttrs>>;
  using match = As<"y", ScaledOrShifted<As<"layer", Norm>>>;
};

/// PyTorch's group norm: an instance norm of a view that has one row for each group.
struct FuseGroupNorm : Idiom<"group_norm"> {
  using Rows = As<"rows", Viewed<Any<"x">>, Rank<3>>;
  using Norm = InstanceNormalization<Shared<Rows>, Const<"", Is<1>>, Const<"", Is<0>>,
                                     Attr<"epsilon", Any<"epsilon">>>;
  using match = As<"y", Viewed<Norm>, Rank<3, 8>>;
  template <int Value>
  using Filled = Computed<kit::for_each_channel, Is<Value>, Any<"y">>;
  using replace =
      GroupNormalization<Reshaped<Any<"x">, ShapeLike<"y">>, Filled<1>, Filled<0>,
                         Attr<"epsilon", Any<"epsilon">>, Attr<"num_groups", ExtentOf<"rows", 1>>>;

  static bool when(const auto& m) {
    const Shape& rows = m["rows"_c].shape();
    const Shape& y = m["y"_c].shape();
    return rows[0] == y[0] && y[1].is_static() && rows[1].is_static() && rows[1] != 0 &&
           y[1].value() % rows[1].value() == 0 && kit::can_state(y);
  }
};

/// exp(x - max) / sum(exp(x - max)). Without the maximum it would overflow where Softmax does not.
struct FuseSoftmax : Idiom<"softmax"> {
  using Shifted = Sub<Any<"x", Floating>, As<"max", ReduceMax<Any<"x">, Const<>>>>;
  using match = Div<As<"exp", Exp<Shifted>>, As<"sum", ReduceSum<Any<"exp">, Const<>>>>;
  using replace = Softmax<Any<"x">, Attr<"axis", Finding<>>>;

  static std::optional<Extents> when(const auto& m) {
    const Extents axes = kit::reduced_axes(m.graph(), m["sum"_c]);
    return kit::provided(axes.size() == 1 && axes == kit::reduced_axes(m.graph(), m["max"_c]),
                         axes);
  }
};

/// Softmax and the norms work in float32 by themselves, so 16-bit models need no casts around them.
struct NormCasts : Idiom<"norm_casts"> {
  using Widened = Shared<Cast<Any<"x", Typed<DType::float16, DType::bfloat16>>, AnyAttrs>>;
  using Norm = OneOf<Softmax<Widened, Attr<"axis">>, UnscaledNorm<Widened>>;
  using match = As<"y", Cast<As<"norm", Norm, Typed<DType::float32>>, AnyAttrs>>;
  using replace = Like<"norm", Any<"x">, Computed<kit::cast_like, Any<"ones">, Any<"x">>>;

  static bool when(const auto& m) {
    const ValueId widened = m.graph().operand(m["norm"_c].node(), 0);
    return m["y"_c].dtype() == m["x"_c].dtype() && m.graph().type(widened).dtype == DType::float32;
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

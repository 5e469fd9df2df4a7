#pragma once

#include <numeric>

#include "fusile/rules/attention.hpp"
#include "fusile/rules/normalization.hpp"

// What other frameworks' exporters spell in their own ways. Most of these rules only bring a
// formula into the form that the idioms know.
namespace fusile::detail::rule_kit {

/// The shape of `reduced`, had its reduction kept its axes. @pre they are constant
Shape kept_shape(const Graph& graph, ValueId reduced);
/// Whether the Mul or Div by a number that makes `scaled` turns `sum` into a mean.
[[nodiscard]] bool averages(const Graph& graph, ValueId scaled, ValueId sum);
/// `value`, times itself unless `flag` is none.
ValueId squared_if(NodeBuilder& b, ValueId value, ValueId flag);

/// The layout of a norm over the last axes of `y`, which hold as many elements as one channel of
/// `channels` does, if that is another view of `y` with one sample.
std::optional<NormLayout> layout_of_channels(const TensorType& y, const Shape& channels);

/// The last of `steps` again, which lead on from the Transpose `turned`, but of its operand.
ValueId untransposed(NodeBuilder& b, ValueId turned, const Values& steps);

/// Whether `constant`, broadcast to `view`, has one element or one for each of `columns` columns.
[[nodiscard]] bool follows_columns(const Shape& constant, const Shape& view, const Dim& columns);

/// `value` with its last axis, unless that has one element, as rows of two.
ValueId in_pairs(NodeBuilder& b, ValueId value);

/// How often a Loop runs, if that is known and writing each step out makes few enough nodes.
std::optional<std::int64_t> short_trip_count(const Graph& graph, NodeId loop);
/// The Loop's results, through a copy of its body for each step.
Values unrolled(NodeBuilder& b, NodeId loop, std::int64_t trips);

}  // namespace fusile::detail::rule_kit

namespace fusile::rules::detail {

using Wide = Typed<DType::float32, DType::float64>;

/// sum(x) / n  ->  mean(x)
struct SumAsMean : Spelling<"sum_as_mean"> {
  using X = Any<"x", Wide>;
  using Sum = OneOf<ReduceSum<X, Const<"axes">, Attr<"keepdims">>,
                    As<"squares", ReduceSumSquare<X, Const<"axes">, Attr<"keepdims">>>>;
  using match = As<"y", Scaled<As<"sum", Sum>>>;
  using Terms = Computed<kit::squared_if, Any<"x">, Any<"squares">>;
  using replace = ReduceMean<Terms, Any<"axes">, AttrsOf<"sum">>;
  static bool when(const auto& m) { return kit::averages(m.graph(), m["y"_c], m["sum"_c]); }
};

/// A mean that drops its axes, and a view that puts them back.
struct KeepReducedAxes : Spelling<"keep_reduced_axes"> {
  using match =
      As<"y", Viewed<As<"mean", ReduceMean<Any<"x">, Const<"axes">, Attr<"keepdims", Is<0>>>>>>;
  using replace = ReduceMean<Any<"x">, Any<"axes">>;
  static bool when(const auto& m) {
    return m["y"_c].shape() == kit::kept_shape(m.graph(), m["mean"_c]);
  }
};

/// x * (r * scale)  ->  (x * r) * scale, where `r` is the inverse root of the mean of x^2.
struct ScaleAfterNorm : Spelling<"scale_after_norm"> {
  using Root =
      Shared<As<"inverse", InverseRoot<Add<ReduceMean<Squared<Any<"x">>, Const<>>, Number<>>>>>;
  using match = Mul<Any<"x">, Mul<Root, Any<"scale", Satisfies<kit::Parameter>>>>;
  using replace = Mul<Mul<Any<"x">, Any<"inverse">>, Any<"scale">>;
  static bool when(const auto& m) { return m["x"_c] != m["scale"_c]; }
};

/// x * k + (bias - mean * k)  ->  (x - mean) * k + bias, where `k` comes of that very difference.
struct CentreFirst : Spelling<"centre_first"> {
  using Centred = As<"centred", Sub<Any<"x">, As<"mean", ReduceMean<Any<"x">, AnyAttrs, Rest<>>>>>;
  using Variance =
      ReduceMean<OneOf<Mul<Centred, Any<"centred">>, Pow<Centred, Scalar<2, 0.0>>>, Const<>>;
  using Factor = Shared<As<"k", Maybe<Mul<InverseRoot<Add<Variance, Number<>>>, Any<>>>>>;
  using Shift =
      OneOf<Sub<Any<"bias">, Mul<Any<"mean">, Any<"k">>>, Mul<Neg<Any<"mean">>, Any<"k">>>;
  using match = Add<Mul<Any<"x">, Factor>, Shift>;
  using replace = Maybe<Add<Mul<Any<"centred">, Any<"k">>, Any<"bias">>>;
};

/// (x - mean) / sqrt(max(0, mean(x^2) - mean^2) + epsilon) * scale
struct NormOfMoments : Spelling<"layer_norm_moments"> {
  template <FixedString Name, class X>
  using Mean = As<Name, ReduceMean<X, Const<>, Attr<"keepdims">>>;
  using Centred = Sub<Any<"x", Wide>, As<"centre", Maybe<Viewed<Mean<"mean", Any<"x">>>>>>;
  using Spread = Sub<Mean<"power", Squared<Any<"x">>>, Squared<Any<"mean">>>;
  using Variance = As<"variance", Maybe<Viewed<Maybe<Max<Spread, Scalar<0>>>>>>;
  using Factor = Maybe<Mul<InverseRoot<Add<Variance, Number<"epsilon">>>, Any<"scale">>>;
  using match = Mul<Centred, Factor>;
  using replace = Maybe<Mul<NormOfX<op::LayerNormalization>, Any<"scale">>>;

  static std::optional<kit::NormLayout> when(const auto& m) {
    const Extents axes = kit::reduced_axes(m.graph(), m["mean"_c]);
    const Shape kept = kit::kept_shape(m.graph(), m["mean"_c]);
    if (axes != kit::reduced_axes(m.graph(), m["power"_c]) ||
        !kit::have_one_type(m["mean"_c], m["power"_c]) || m["centre"_c].shape() != kept ||
        m["variance"_c].shape() != kept) {
      return std::nullopt;
    }
    return kit::norm_layout(m["x"_c].type(), axes);
  }
};

/// A layer norm whose rows have become the channels of a batch norm with computed statistics.
struct NormOfChannels : Spelling<"layer_norm_channels"> {
  using Centred = Sub<Any<"x">, As<"mean", ReduceMean<Any<"x">, Const<>>>>;
  using Variance = As<"variance", ReduceMean<Squared<Centred>, Const<>, Attr<"keepdims">>>;
  using Norm = BatchNormalization<Any<"x", Wide, Rank<3, 8>>, Const<"", Is<1>>, Const<"", Is<0>>,
                                  Viewed<Any<"mean">>, Maybe<Viewed<Variance>>,
                                  Attr<"epsilon", Any<"epsilon">>, Attr<"momentum">>;
  using match = As<"y", Viewed<Norm>>;
  using replace = PlainNorm<op::LayerNormalization, Reshaped<Any<"x">, ShapeLike<"y">>>;

  static std::optional<kit::NormLayout> when(const auto& m) {
    Extents others(m["x"_c].rank() - 1);
    std::iota(others.begin(), others.end(), 1);
    others[0] = 0;
    if (kit::reduced_axes(m.graph(), m["mean"_c]) != others ||
        kit::reduced_axes(m.graph(), m["variance"_c]) != others) {
      return std::nullopt;
    }
    return kit::layout_of_channels(m["y"_c].type(), m["x"_c].shape());
  }
};

/// Pads, and arithmetic with numbers, between a Transpose and its inverse need neither.
struct BetweenTransposes : Spelling<"between_transposes"> {
  using Step = OneOf<Pad<Prev, Const<>, Optional<Any<>>, Optional<Const<>>, AnyAttrs>,
                     OfClass<OpClass::elementwise, Prev, Each<Optional<Number<>>, 0, 2>, AnyAttrs>,
                     OfClass<OpClass::elementwise, Number<>, Prev, AnyAttrs>>;
  using match = Chain<Shared<As<"turned", Permuted<Any<>>>>, Repeat<As<"steps", Step>, 1, 4>,
                      As<"y", Permuted<Prev>>>;

  static bool when(const auto& m) {
    return kit::order_of(m["y"_c]) == kit::inverse(kit::order_of(m["turned"_c]));
  }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return kit::untransposed(b, m["turned"_c], kit::values_of(m["steps"_c]));
  }
};

/// A scale or shift for each column moves before a view, to the Linear that can absorb it.
struct ScaleShiftView : Folding<"scale_shift_view"> {
  using View = As<"view", Viewed<Shared<As<"layer", WithConstants<op::Linear>, Wide>>>>;
  using match = As<"y", OneOf<Mul<View, Const<"c">>, Add<View, Const<"c">>, Div<View, Const<"c">>>>;
  using Moved = Like<"y", Any<"layer">, Computed<kit::flattened, Any<"c">>>;
  using replace = Reshaped<Moved, ShapeLike<"y">>;

  static bool when(const auto& m) {
    return m.graph().use_count(m["layer"_c]) == 1 && kit::have_one_type(m["view"_c], m["y"_c]) &&
           kit::can_state(m["y"_c].shape()) &&
           kit::follows_columns(m["c"_c].shape(), m["y"_c].shape(), m["layer"_c].shape().back());
  }
};

/// x * cos + interleave(-odd, even) * sin: a rotary embedding of rows of two.
struct RotaryPairs : Idiom<"rotary_pairs"> {
  template <FixedString Name, int First>
  using Alternate = Shared<As<
      Name, Slice<Any<"x">, Const<"", Is<First>>, Any<>, Const<"", AxisAt<-1>>, Const<"", Is<2>>>>>;
  using Odd = Alternate<"odd", 1>;
  using Columns = Concat<OneOf<Viewed<Neg<Odd>>, Neg<Viewed<Odd>>>, Viewed<Alternate<"even", 0>>,
                         Attr<"axis", AxisAt<-1>>>;
  using Turned = As<"turned", Viewed<As<"columns", Columns, Shaped<"..., 2">>>>;
  using match = As<"y", Add<Mul<Turned, Any<"sin">>, Mul<Any<"x", Floating>, Any<"cos">>>>;

  template <FixedString Name>
  using Pairs = Computed<kit::in_pairs, Any<Name>>;
  using replace = Reshaped<Rotary<Pairs<"x">, Pairs<"cos">, Pairs<"sin">>, ShapeLike<"y">>;

  static bool when(const auto& m) {
    const Shape& shape = m["x"_c].shape();
    return kit::have_one_type(m["x"_c], m["y"_c]) && kit::have_one_type(m["x"_c], m["turned"_c]) &&
           kit::have_one_type(m["even"_c], m["odd"_c]) && shape.back().is_static() &&
           m["even"_c].shape().back() * 2 == shape.back() && kit::can_state(shape);
  }
};

/// The other rules, and the planner, then see the steps of a short Loop.
struct UnrollLoop : Spelling<"unroll_loop"> {
  using match = EveryResult<Loop<Const<>, Optional<Const<"", Is<1>>>, Rest<>, AnyAttrs>>;
  static std::optional<std::int64_t> when(const auto& m) {
    return kit::short_trip_count(m.graph(), m.root());
  }
  static kit::Values rewrite(const auto& m, NodeBuilder& b) {
    return kit::unrolled(b, m.root(), m.finding());
  }
};

}  // namespace fusile::rules::detail

namespace fusile::rules {

using detail::SumAsMean, detail::KeepReducedAxes, detail::ScaleAfterNorm, detail::CentreFirst,
    detail::NormOfMoments, detail::NormOfChannels, detail::BetweenTransposes,
    detail::ScaleShiftView, detail::RotaryPairs, detail::UnrollLoop;

struct SpellingRules
    : pattern::PatternSet<SumAsMean, KeepReducedAxes, NormOfMoments, NormOfChannels, CentreFirst,
                          ScaleAfterNorm, BetweenTransposes, ScaleShiftView, RotaryPairs,
                          UnrollLoop> {};

}  // namespace fusile::rules

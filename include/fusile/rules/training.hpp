#pragma once

#include "fusile/rules/normalization.hpp"

// The forward, backward and update phases of a training step. What the backward pass reads from
// inside a match survives as a side output.
namespace fusile::detail::rule_kit {

/// The three results of a BatchNormalization in training mode, through a reduce and an update.
Values split_batch_norm(NodeBuilder& b, NodeId node);

/// Arithmetic on an optimiser's one-element coefficients, in which none stands for 1.
class Coefficients {
 public:
  Coefficients(NodeBuilder& b, DType dtype) : b_(&b), dtype_(dtype) {}

  [[nodiscard]] ValueId stated(ValueId a) const;
  [[nodiscard]] ValueId product(ValueId a, ValueId b) const;
  [[nodiscard]] ValueId quotient(ValueId a, ValueId b) const;
  [[nodiscard]] ValueId root(ValueId a) const;
  [[nodiscard]] ValueId negated(ValueId a) const;
  /// 1 - a
  [[nodiscard]] ValueId complement(ValueId a) const;

  /// `times / over`, of two optional captures.
  [[nodiscard]] ValueId ratio(const auto& times, const auto& over) const {
    return quotient(value_or_none(times), value_or_none(over));
  }

 private:
  NodeBuilder* b_;
  DType dtype_;
};

}  // namespace fusile::detail::rule_kit

namespace fusile::rules::detail {

/// Before the idioms, which would take parts of these.
template <FixedString Name>
using Training = Prioritized<Name, -5>;

struct SplitBatchNorm : Training<"batchnorm_split"> {
  using match = EveryResult<BatchNormalization<Attr<"training_mode", Is<1>>, AnyAttrs>>;
  static bool when(const auto& m) { return m.graph().type(m.outputs()[0]).rank() > 1; }
  static kit::Values rewrite(const auto& m, NodeBuilder& b) {
    return kit::split_batch_norm(b, m.root());
  }
};

/// A mean and a variance over the batch, spelt out.
struct BatchStatistics : Training<"batchnorm_reduce"> {
  using Mean = Out<"mean", ReduceMean<Any<"x">, Const<>>>;
  using Centred = Out<"centred", Sub<Any<"x", Floating>, Mean>>;
  using match =
      As<"variance",
         ReduceMean<OneOf<Mul<Centred, Any<"centred">>, Pow<Centred, Scalar<2, 0.0>>>, Const<>>>;
  using Moments = BatchNormReduce<Any<"x">, Attr<"axes", Finding<>>>;
  using replace = Together<Result<1, Moments>, Sub<Any<"x">, Moments>, Moments>;

  static std::optional<Extents> when(const auto& m) {
    const Extents axes = kit::reduced_axes(m.graph(), m["mean"_c]);
    return kit::provided(!axes.empty() && axes.front() == 0 &&
                             m["variance"_c].rank() == m["x"_c].rank() &&
                             axes == kit::reduced_axes(m.graph(), m["variance"_c]),
                         axes);
  }
};

/// (x - mean) / deviation * scale + bias, once the mean comes from a reduce.
struct BatchUpdate : Training<"batchnorm_update"> {
  using Centred = Shared<Sub<Any<"x">, As<"mean", Op<op::BatchNormReduce, Any<"x">, AnyAttrs>>>>;
  using Normalized =
      Out<"normalized", OneOf<Mul<Centred, Any<"inverse">>, Div<Centred, Any<"deviation">>>>;
  using match = As<"y", Add<Mul<Normalized, Any<"scale">>, Any<"bias">>>;

  static bool when(const auto& m) {
    const Shape& statistic = m["inverse"_c] ? m["inverse"_c]->shape() : m["deviation"_c]->shape();
    return m["y"_c].shape() == m["x"_c].shape() && statistic == m["mean"_c].shape();
  }
  static kit::Values rewrite(const auto& m, NodeBuilder& b) {
    const ValueId inverse =
        m["inverse"_c] ? m["inverse"_c]->value() : b.add<op::Reciprocal>({*m["deviation"_c]});
    const bool kept = m.is_read_outside(m["normalized"_c]);
    const auto results = b.add<op::BatchNormUpdate>(
        {m["x"_c], m["mean"_c], inverse, m["scale"_c], m["bias"_c]}, {}, kept ? 2 : 1);
    return {results[0], kept ? results[1] : ValueId::none};
  }
};

/// A layer norm whose mean or inverse deviation the backward pass reads.
struct LayerNormWithStatistics : Prioritized<"layer_norm_statistics", -12> {
  using Centred =
      As<"centred",
         Sub<Any<"x", Typed<DType::float32>>, Out<"mean", ReduceMean<Any<"x">, Const<>>>>>;
  using Deviation =
      Sqrt<Add<As<"variance", ReduceMean<Squared<Any<"centred">>, Const<>>>, Number<"epsilon">>>;
  using match =
      Mul<Centred, Out<"inverse", OneOf<Reciprocal<Deviation>, Div<Scalar<1, 0.0>, Deviation>>>>;
  using replace = PlainNorm<op::LayerNormalization, Any<"x">>;

  static std::optional<kit::NormLayout> when(const auto& m) {
    const Extents axes = kit::reduced_axes(m.graph(), m["mean"_c]);
    if (axes.empty() || axes.front() + std::ssize(axes) != std::ssize(m["x"_c].shape()) ||
        axes != kit::reduced_axes(m.graph(), m["variance"_c]) ||
        m["inverse"_c].rank() != m["x"_c].rank()) {
      return std::nullopt;
    }
    return kit::norm_layout(m["x"_c].type(), axes);
  }
};

/// A Relu and the test of its input, or of its result, that gates the gradient.
struct ReluMask : Training<"relu_mask"> {
  using Gated = OneOf<Any<"x">, Shared<Relu<Any<"x">>>>;
  using match =
      Together<Relu<Any<"x", Floating>>, OneOf<Greater<Gated, Scalar<0>>, Less<Scalar<0>, Gated>>>;
  using replace = Op<op::ReluWithMask, Any<"x">>;
};

/// The base of a rule that makes the operator `Gradient` of `y` and `g`, along the axis of `sum`.
template <FixedString Name, class Gradient>
struct RowGradientRule : Training<Name> {
  using replace = Op<Gradient, Any<"y">, Any<"g">, Attr<"axis", Finding<>>>;

  static std::optional<Extents> when(const auto& m) {
    const Extents axes = kit::reduced_axes(m.graph(), m["sum"_c]);
    return kit::provided(m["y"_c].shape() == m["g"_c].shape() && axes.size() == 1, axes);
  }
};

/// y * (g - sum(g * y)), perhaps with `y` scaled, or multiplied out.
struct FuseSoftmaxGradient : RowGradientRule<"softmax_gradient", op::SoftmaxGradient> {
  using Y = Any<"y", Floating>;
  using Total = As<"sum", ReduceSum<Mul<Any<"g">, Y>, Const<>>>;
  using match = OneOf<Mul<Maybe<Mul<Y, Number<"factor">>>, Sub<Any<"g">, Total>>,
                      Sub<Mul<Any<"g">, Y>, Mul<Y, Total>>>;
  using replace = Maybe<Mul<RowGradientRule::replace, Any<"factor">>>;
};

struct FuseLogSoftmaxGradient : RowGradientRule<"log_softmax_gradient", op::LogSoftmaxGradient> {
  using match = Sub<Any<"g">, Mul<Exp<Any<"y">>, As<"sum", ReduceSum<Any<"g">, Const<>>>>>;
};

/// A learning rate or the like: one element, which may change from step to step.
template <FixedString Name>
using Coefficient = Any<Name, Satisfies<kit::OneElement>>;

/// `X`, perhaps divided by one coefficient and multiplied by another.
template <class X, FixedString Times, FixedString Over>
using Rescaled = Maybe<Mul<Maybe<Div<X, Coefficient<Over>>>, Coefficient<Times>>>;

/// Something that lasts from one step to the next.
template <FixedString Name>
using State = Any<Name, Floating, Satisfies<kit::Parameter>>;

/// `W` minus `Step`, or plus it where the rate is negative.
template <class W, class Step>
using Stepped = OneOf<Sub<W, Step>, As<"added", Add<W, Step>>>;

/// v' = momentum * v + gain * g; w' = w - rate * v', or Nesterov's step.
struct FuseMomentum : Training<"momentum_update"> {
  using Push = Shared<Maybe<Mul<Any<"g">, Coefficient<"gain">>>>;
  template <class V>
  using Advanced = Add<Mul<V, Coefficient<"momentum">>, As<"push", Push>>;
  using Velocity = Out<"new_v", Advanced<State<"v">>>;
  using Step = OneOf<Velocity, As<"nesterov", Advanced<Velocity>>>;
  using match = As<"new_w", Stepped<State<"w">, Maybe<Mul<Step, Coefficient<"rate">>>>>;

  static bool when(const auto& m) {
    return m["v"_c].shape() == m["new_w"_c].shape() && m["w"_c].shape() == m["new_w"_c].shape() &&
           m.is_read_outside(m["new_v"_c]);
  }
  static std::vector<ValueId> rewrite(const auto& m, NodeBuilder& b) {
    const kit::Coefficients c(b, m["w"_c].dtype());
    const ValueId rate = c.stated(kit::value_or_none(m["rate"_c]));
    return b.add<op::MomentumUpdate>(
        {m["w"_c], m["v"_c], m["g"_c], m["momentum"_c], c.stated(kit::value_or_none(m["gain"_c])),
         m["added"_c] ? c.negated(rate) : rate},
        {{"nesterov", m["nesterov"_c].has_value()}}, 2);
  }
};

/// Adam and AdamW, wherever the bias corrections, the rate and the weight decay are applied.
struct FuseAdam : Training<"adam_update"> {
  using G = Any<"g">;
  using W = State<"w">;
  using Blend = Add<Mul<State<"m">, Coefficient<"beta1">>, Mul<G, Coefficient<"gain1">>>;
  using Lerp = Add<State<"m">, Mul<Sub<G, State<"m">>, Coefficient<"gain1">>>;
  using Power =
      OneOf<Mul<Shared<Squared<G>>, Coefficient<"gain2">>, Mul<Mul<G, Coefficient<"gain2">>, G>>;
  using First = Out<"new_m", OneOf<Blend, Lerp>>;
  using Second = Out<"new_v", Add<Mul<State<"v">, Coefficient<"beta2">>, Power>>;
  using Root = Rescaled<Sqrt<Rescaled<Second, "v_times", "v_over">>, "root_times", "root_over">;
  using Direction = Div<Rescaled<First, "m_times", "m_over">, Add<Root, Coefficient<"epsilon">>>;
  using Step =
      Maybe<Mul<Maybe<Add<Direction, Mul<W, Coefficient<"lambda">>>>, Coefficient<"rate">>>;
  using Decayed = OneOf<W, Mul<W, Coefficient<"keep">>, Sub<W, Mul<W, Coefficient<"decay">>>>;
  using match = As<"new_w", Stepped<Decayed, Step>>;

  static bool when(const auto& m) {
    const Shape& shape = m["new_w"_c].shape();
    // The root of the second moment's factor is taken apart from the moment's own.
    for (const auto& factor : {m["v_times"_c], m["v_over"_c]}) {
      if (factor && !(factor->scalar().value_or(1) > 0)) return false;
    }
    return m["w"_c].shape() == shape && m["m"_c].shape() == shape && m["v"_c].shape() == shape &&
           !(m["lambda"_c] && (m["keep"_c] || m["decay"_c]));
  }
  static std::vector<ValueId> rewrite(const auto& m, NodeBuilder& b) {
    const kit::Coefficients c(b, m["w"_c].dtype());
    const ValueId given = kit::value_or_none(m["rate"_c]);
    const ValueId rate = m["added"_c] ? c.negated(given) : given;
    const ValueId root_scale = c.product(c.root(c.ratio(m["v_times"_c], m["v_over"_c])),
                                         c.ratio(m["root_times"_c], m["root_over"_c]));
    const ValueId decay = m["lambda"_c] ? c.product(rate, *m["lambda"_c])
                          : m["keep"_c] ? c.complement(*m["keep"_c])
                                        : kit::value_or_none(m["decay"_c]);
    return b.add<op::AdamUpdate>({m["w"_c], m["m"_c], m["v"_c], m["g"_c],
                                  m["beta1"_c] ? m["beta1"_c]->value() : c.complement(m["gain1"_c]),
                                  m["gain1"_c], m["beta2"_c], m["gain2"_c],
                                  c.stated(c.product(rate, c.ratio(m["m_times"_c], m["m_over"_c]))),
                                  c.stated(root_scale), m["epsilon"_c], decay},
                                 {}, 3);
  }
};

}  // namespace fusile::rules::detail

namespace fusile::rules {

using detail::SplitBatchNorm, detail::BatchStatistics, detail::BatchUpdate,
    detail::LayerNormWithStatistics, detail::ReluMask, detail::FuseSoftmaxGradient,
    detail::FuseLogSoftmaxGradient, detail::FuseAdam, detail::FuseMomentum;

struct TrainingRules : pattern::PatternSet<SplitBatchNorm, BatchStatistics, BatchUpdate,
                                           LayerNormWithStatistics, ReluMask, FuseSoftmaxGradient,
                                           FuseLogSoftmaxGradient, FuseAdam, FuseMomentum> {};

}  // namespace fusile::rules

#pragma once

#include "fusile/rules/detail/attention_parts.hpp"

// Attention and rotary position embeddings.
namespace fusile::rules::detail {

template <class X>
using Scaled = OneOf<Mul<X, Number<>>, Div<X, Number<>>>;

/// softmax(scale * q @ keys + mask) @ v, of any rank, with several masks added or selected.
struct FuseAttention : Idiom<"attention"> {
  template <FixedString Name>
  using Factor = OneOf<Scaled<Any<Name, Rank<2, 8>>>, Any<Name, Rank<2, 8>>>;
  using Masked = OneOf<Add<Prev, Any<>>, Where<Any<>, Prev, Number<>>, Where<Any<>, Number<>, Prev>,
                       Viewed<Prev>>;

  using match = Chain<As<"product", MatMul<Factor<"q">, Factor<"keys">>>,
                      Repeat<As<"scalings", Scaled<Prev>>, 0, 3>,
                      Maybe<As<"capped", Mul<Tanh<Prev>, Number<>>>>,  //
                      Repeat<As<"maskings", Masked>, 0, 6>,
                      As<"weights", Softmax<Prev, Attr<"axis", AxisAt<-1>>>>,
                      Maybe<Where<As<"nans", IsNaN<Any<"weights">>>, Scalar<0>, Prev>>,
                      Maybe<Viewed<Prev>>,  //
                      As<"y", MatMul<Prev, Any<"v", Rank<2, 8>>>>>;

  using Plan = kit::AttentionPlan;
  template <FixedString Name>
  using Heads = Computed<kit::with_one_batch_axis, Any<Name>, Finding<&Plan::batch>>;
  using Fused =
      ScaledAttention<Heads<"q">, Transposed<Heads<"keys">, Ints<0, 1, 3, 2>>, Heads<"v">,
                      Computed<kit::mask_operands, Finding<>>, Attr<"scale", Finding<&Plan::scale>>,
                      Attr<"softcap", Finding<&Plan::cap>>,
                      Attr<"zero_nan_rows", Finding<&Plan::zeroes_nans>>>;
  using replace = Reshaped<Fused, ShapeLike<"y">>;

  static std::optional<Plan> when(const auto& m) {
    return kit::plan_attention(m.graph(),
                               {.q = m["q"_c],
                                .keys = m["keys"_c],
                                .v = m["v"_c],
                                .product = m["product"_c],
                                .scalings = kit::values_of(m["scalings"_c]),
                                .capped = kit::value_or_none(m["capped"_c]),
                                .maskings = kit::values_of(m["maskings"_c]),
                                .root = m.root()},
                               m["nans"_c].has_value());
  }
};

/// ONNX's own operator, where it has no window, so that a backend needs one kernel.
struct OnnxAttention : Idiom<"onnx_attention"> {
  using Wide = Any<"", Typed<DType::float32, DType::float64>>;
  using Given = Optional<Any<>>;
  using match =
      EveryResult<Attention<Wide, Wide, Wide, Given, Given, Given, Attr<"is_causal">, Attr<"scale">,
                            Attr<"softcap">, Attr<"q_num_heads">, Attr<"kv_num_heads">,
                            Attr<"softmax_precision">, Attr<"qk_matmul_output_mode">>>;

  static bool when(const auto& m) { return kit::is_plain_attention(m.graph(), m.root()); }
  static kit::Values rewrite(const auto& m, NodeBuilder& b) {
    return kit::as_scaled_attention(b, m.root());
  }
};

/// Keys that were scaled before they were transposed.
struct AttentionKeyScale : Idiom<"attention_key_scale"> {
  using Keys = As<"scaled", Scaled<Any<"k", Rank<4>>>>;
  using match = As<"y", ScaledAttention<Any<"q">, Keys, Any<"v">, Rest<"masks">, AnyAttrs>>;
  using replace = Like<"y", Any<"q">, Any<"k">, Any<"v">, Any<"masks">, Attr<"scale", Finding<>>>;

  static std::optional<double> when(const auto& m) {
    const double scale =
        m["y"_c].attributes().real("scale") * kit::factor_of(m.graph(), m["scaled"_c]);
    return kit::provided(kit::is_ordinary_scale(scale), scale);
  }
};

/// Keys and values whose heads were repeated for each group of queries are read where they lie.
struct GroupedQueryAttention : Idiom<"grouped_query_attention"> {
  using Keys = OneOf<Rearranged<"b g t d -> b (g r) t d", Any<"k">>,
                     Rearranged<"b g 1 t d -> b (g r) t d", Any<"k">>>;
  using Values = OneOf<Rearranged<"b g t e -> b (g r) t e", Any<"v">>,
                       Rearranged<"b g 1 t e -> b (g r) t e", Any<"v">>>;
  using Repeated = Shared<AllOf<Satisfies<kit::Broadcast>, Keys>>;
  using match =
      As<"y", ScaledAttention<Any<"q">, Repeated, Shared<Values>, Rest<"masks">, AnyAttrs>>;
  using replace = Like<"y", Any<"q">, Reshaped<Any<"k">, IntsOf<"b, g, t, d">>,
                       Reshaped<Any<"v">, IntsOf<"b, g, t, e">>, Any<"masks">>;

  static bool when(const auto& m) { return m["r"_c] != 1 && kit::can_state({m["b"_c], m["t"_c]}); }
};

/// A half of the last axis of `x`.
template <FixedString Name>
using Half =
    As<Name,
       OneOf<Slice<Any<"x">, Const<>, Any<>, Const<"", AxisAt<-1>>, Optional<Const<"", Is<1>>>>,
             AnyResult<Split<Any<"x">, Rest<>, Attr<"axis", AxisAt<-1>>, Attr<"num_outputs">>>>>;

template <class Low, class High>
using Joined = Concat<Low, High, Attr<"axis", AxisAt<-1>>>;

/// x * cos + concat(-high, low) * sin
struct FuseRotary : Idiom<"rotary"> {
  using Turned = Joined<Neg<Shared<Half<"high">>>, Shared<Half<"low">>>;
  using match = As<"y", Add<Mul<Turned, Any<"sin">>, Mul<Any<"x", Floating>, Any<"cos">>>>;
  using replace = Rotary<Any<"x">, Any<"cos">, Any<"sin">>;

  static bool when(const auto& m) {
    return m["y"_c].shape() == m["x"_c].shape() &&
           kit::are_halves(m.graph(), m["x"_c], m["low"_c], m["high"_c]);
  }
};

/// concat(low * cos - high * sin, high * cos + low * sin)
struct FuseRotaryHalves : Idiom<"rotary_halves"> {
  using Table = Shaped<"..., half">;
  using Low = Sub<Mul<Shared<Half<"low">>, Any<"cos", Floating, Table>>,
                  Mul<Shared<Half<"high">>, Any<"sin", Table>>>;
  using High = Add<Mul<Any<"high">, Any<"cos">>, Mul<Any<"low", Table>, Any<"sin">>>;
  using match = As<"y", Joined<Low, High>>;

  template <FixedString Name>
  using Twice = Concat<Any<Name>, Any<Name>, Attr<"axis", Is<-1>>>;
  using replace = Rotary<Any<"x">, Twice<"cos">, Twice<"sin">>;
  static bool when(const auto& m) { return FuseRotary::when(m); }
};

}  // namespace fusile::rules::detail

namespace fusile::rules {

using detail::FuseAttention, detail::OnnxAttention, detail::AttentionKeyScale,
    detail::GroupedQueryAttention, detail::FuseRotary, detail::FuseRotaryHalves;

struct AttentionRules : pattern::PatternSet<FuseAttention, OnnxAttention, AttentionKeyScale,
                                            GroupedQueryAttention, FuseRotary, FuseRotaryHalves> {};

}  // namespace fusile::rules

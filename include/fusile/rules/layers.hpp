#pragma once

#include "fusile/rules/detail/absorbing.hpp"

// Convolutions, matrix products and pools, and what can move into them.
namespace fusile::detail::rule_kit {

/// The `pads` of the windowed node `window` with those of the Pad that it reads, if they fit there.
std::optional<Extents> merged_pads(const Graph& graph, NodeId pad, NodeId window);

/// Whether an Einsum of two operands sums over axes that both have, and takes no diagonal.
[[nodiscard]] bool is_matrix_product(const Graph& graph, NodeId einsum);
/// A MatMul between Transposes and Reshapes. @pre is_matrix_product
ValueId as_matrix_product(NodeBuilder& b, NodeId einsum);

}  // namespace fusile::detail::rule_kit

namespace fusile::rules::detail {

using FrozenConv = As<"layer", OneOf<WithConstants<op::Conv>, WithConstants<op::ConvTranspose>>>;
using FrozenLinear = As<"layer", WithConstants<op::Linear>>;

struct ConvBatchNorm : Absorbing<"conv_batchnorm"> {
  using match = As<"y", FrozenBatchNorm<FrozenConv>>;
};

struct ConvScaleShift : Absorbing<"conv_scale_shift"> {
  using match = As<"y", ScaledOrShifted<FrozenConv>>;
};

struct LinearBatchNorm : Absorbing<"linear_batchnorm"> {
  using match = As<"y", FrozenBatchNorm<FrozenLinear>>;
};

struct LinearScaleShift : Absorbing<"linear_scale_shift"> {
  using match = As<"y", ScaledOrShifted<FrozenLinear>>;
};

/// conv(x, w) + b  ->  conv(x, w, b), even while `w` and `b` are being trained.
struct ConvBias : Folding<"conv_bias"> {
  using Unbiased = OneOf<Conv<Any<"x">, Any<"w">, AnyAttrs>,  //
                         ConvTranspose<Any<"x">, Any<"w">, AnyAttrs>>;
  using match = Add<As<"conv", Unbiased>, Any<"b", Satisfies<kit::Parameter>>>;
  using replace = Like<"conv", Any<"x">, Any<"w">, AsVector<Any<"b">, ExtentOf<"conv", 1>>>;

  static bool when(const auto& m) {
    return kit::runs_along(m["b"_c].shape(), m["conv"_c].shape(), 1);
  }
};

/// a @ w + b  ->  linear(a, w, b)
struct MatMulBias : Folding<"matmul_bias"> {
  using Product = OneOf<MatMul<Any<"a", Floating>, Any<"w", Rank<2>>>, Linear<Any<"a">, Any<"w">>>;
  using match = Add<As<"product", Product>, Any<"b", Satisfies<kit::Parameter>>>;
  using replace = Linear<Any<"a">, Any<"w">, AsVector<Any<"b">, ExtentOf<"product", -1>>>;

  static bool when(const auto& m) {
    return kit::runs_along(m["b"_c].shape(), m["product"_c].shape(), m["product"_c].rank() - 1);
  }
};

struct MatMulLinear : Folding<"matmul_linear"> {
  using match = MatMul<Any<"a", Floating>, Const<"w", Rank<2>>>;
  using replace = Linear<Any<"a">, Any<"w">>;
};

struct GemmLinear : Folding<"gemm_linear"> {
  using match = Gemm<Any<>, Const<"", Floating>, Optional<Any<>>, AnyAttrs>;
  static bool when(const auto& m) { return kit::suits_linear(m.graph(), m.root()); }
  static ValueId rewrite(const auto& m, NodeBuilder& b) { return kit::gemm_as_linear(b, m.root()); }
};

/// A Gemm whose weights are not constant takes an addend as its third operand.
struct GemmBias : Folding<"gemm_bias"> {
  using match = As<"y", Add<As<"gemm", Gemm<Any<"a", Floating>, Any<"w">, AnyAttrs>>,
                            Any<"c", Satisfies<kit::Parameter>>>>;
  using replace = Gemm<Any<"a">, Any<"w">, Any<"c">, AttrsOf<"gemm">>;
  static bool when(const auto& m) {
    return m["y"_c].shape() == m["gemm"_c].shape() && m["gemm"_c].attributes().real("beta") == 1;
  }
};

/// An einsum of two operands that is a matrix product, so that attention and Linear can be found.
struct EinsumMatMul : Idiom<"einsum_matmul"> {
  using match = Einsum<Any<>, Any<>, Attr<"equation">>;
  static bool when(const auto& m) { return kit::is_matrix_product(m.graph(), m.root()); }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return kit::as_matrix_product(b, m.root());
  }
};

/// A Gemm reads a transposed matrix by itself.
struct GemmTranspose : Folding<"gemm_transpose"> {
  using Turned = Shared<As<"turned", Transpose<Any<"matrix">, Attr<"perm", Ints<1, 0>>>>>;
  using match =
      OneOf<Gemm<Turned, Rest<>, AnyAttrs>, Gemm<Any<>, Turned, Optional<Any<>>, AnyAttrs>>;

  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    const auto old = m.graph().operands(m.root());
    std::vector<ValueId> operands(old.begin(), old.end());
    Attributes attributes = m.graph().attributes(m.root());
    const bool left = operands[0] == m["turned"_c].value();
    const std::string_view flag = left ? "transA" : "transB";
    operands[left ? 0 : 1] = m["matrix"_c];
    attributes.set(flag, attributes.integer(flag) == 0 ? 1 : 0);
    return b.add<op::Gemm>(operands, std::move(attributes));
  }
};

/// A Linear needs no views around it to make its rows one axis.
struct LinearViews : Folding<"linear_views"> {
  using match = As<"y", Viewed<Linear<Shared<Viewed<Any<"x">>>, Any<"w">, Optional<Any<"b">>>>>;
  using replace = Linear<Reshaped<Any<"x">, Finding<>>, Any<"w">, Any<"b">>;

  static std::optional<Shape> when(const auto& m) {
    Shape rows = m["y"_c].shape();
    if (rows.empty() || rows.back() != m["w"_c].shape()[1] || rows.back() == 0 ||
        !kit::can_state(rows)) {
      return std::nullopt;
    }
    rows.back() = m["w"_c].shape()[0];
    return rows;
  }
};

/// A channel's scale or shift moves before a Transpose, to the layer that can absorb it.
struct ScaleShiftTranspose : Folding<"scale_shift_transpose"> {
  using Layer = OneOf<Linear<Rest<>>, LayerNormalization<AnyAttrs>, RMSNormalization<AnyAttrs>>;
  using Turned = As<"turned", Permuted<Shared<As<"layer", Layer>>>>;
  using match = As<"y", OneOf<Mul<Turned, Const<"c">>, Add<Turned, Const<"c">>>>;
  using Moved = Like<"y", Any<"layer">, Computed<kit::flattened, Any<"c">>>;
  using replace = Transposed<Moved, OrderOf<"turned">>;

  static bool when(const auto& m) {
    const auto channels = kit::inverse(kit::order_of(m["turned"_c])).back();
    return m.graph().use_count(m["layer"_c]) == 1 &&
           kit::runs_along(m["c"_c].shape(), m["turned"_c].shape(), channels);
  }
};

/// The base of a rule that makes a window pad by itself what `padded` added to `x`.
template <FixedString Name>
struct PadIntoWindow : Folding<Name> {
  template <class Fill>
  using Padded = As<"padded", Pad<Any<"x">, Const<>, Fill, Optional<Const<>>>>;
  using ZeroPadded = Padded<Optional<Const<"", Is<0>>>>;

  static std::optional<Extents> when(const auto& m) {
    return kit::merged_pads(m.graph(), m["padded"_c].node(), m.root());
  }
};

struct PadConv : PadIntoWindow<"pad_conv"> {
  using match = As<"y", Conv<ZeroPadded, Any<"w">, Optional<Any<"b">>, AnyAttrs>>;
  using replace = Like<"y", Any<"x">, Any<"w">, Any<"b">, Attr<"pads", Finding<>>>;
};

struct PadAveragePool : PadIntoWindow<"pad_averagepool"> {
  using match = As<"y", AveragePool<ZeroPadded, AnyAttrs>>;
  using replace = Like<"y", Any<"x">, Attr<"pads", Finding<>>, Attr<"count_include_pad", Is<1>>>;
};

/// Projections of one input, such as a query's, key's and value's, become one wider product.
struct SiblingLinears : Merging<"sibling_linears"> {
  using match = Siblings<As<"each", Linear<Same<"x">, Const<>, Optional<Const<>>>>, 2, 8>;
  static std::vector<ValueId> rewrite(const auto& m, NodeBuilder& b) {
    return kit::merged_linears(b, m.outputs());
  }
};

/// A batch norm that no layer has absorbed is one multiply-add for each element.
struct BatchNormMulAdd : Leftover<"batchnorm_mul_add"> {
  // In 16 bits, the rounded shift would no longer cancel a large mean.
  using match = FrozenBatchNorm<Any<"x", Typed<DType::float32, DType::float64>, Rank<2, 8>>>;
  template <auto Part>
  using PerChannel = Computed<kit::per_channel, Any<"x">, Finding<Part>>;
  using replace = MulAdd<Any<"x">, PerChannel<&kit::ChannelAffine::scale>,
                         PerChannel<&kit::ChannelAffine::shift>>;

  static std::optional<kit::ChannelAffine> when(const auto& m) {
    return kit::batch_norm_affine(m.graph(), m.root());
  }
};

}  // namespace fusile::rules::detail

namespace fusile::rules {

using detail::ConvBatchNorm, detail::ConvBias, detail::ConvScaleShift, detail::MatMulBias,
    detail::MatMulLinear, detail::GemmLinear, detail::GemmBias, detail::GemmTranspose,
    detail::EinsumMatMul, detail::LinearBatchNorm, detail::LinearScaleShift, detail::LinearViews,
    detail::ScaleShiftTranspose, detail::PadConv, detail::PadAveragePool, detail::SiblingLinears,
    detail::BatchNormMulAdd;

struct LayerRules
    : pattern::PatternSet<ConvBatchNorm, ConvBias, ConvScaleShift, MatMulBias, MatMulLinear,
                          GemmLinear, GemmBias, GemmTranspose, EinsumMatMul, LinearBatchNorm,
                          LinearScaleShift, LinearViews, ScaleShiftTranspose, PadConv,
                          PadAveragePool, SiblingLinears, BatchNormMulAdd> {};

}  // namespace fusile::rules

#pragma once

#include "fusile/rules/detail/common.hpp"

// Quantise/dequantise pairs around float operators become integer operators.
namespace fusile::detail::rule_kit {

/// The operands and result of a Conv, MatMul or Gemm between dequantised values.
struct QuantizedLayer {
  ValueId product;
  ValueId bias = ValueId::none;    ///< The node's own, or what is added to it.
  ValueId output = ValueId::none;  ///< The QuantizeLinear after it.
};

/// Whether the scales can be taken out of the sums, and 32 bits hold those.
[[nodiscard]] bool has_integer_form(const Graph& graph, ValueId product);
/// Whether, in addition, the bias is in the sums' own scale and the output has one scale.
[[nodiscard]] bool has_requantized_form(const Graph& graph, const QuantizedLayer& layer);
/// ConvInteger or MatMulInteger, then the scales and the bias in floats. @pre has_integer_form
ValueId integer_form(NodeBuilder& b, const QuantizedLayer& layer);
/// QLinearConv, QLinearMatMul or QLinearGemm. @pre has_requantized_form
ValueId requantized_form(NodeBuilder& b, const QuantizedLayer& layer);

/// Whether quantising to `output` gives back the integers that `real` was dequantised from.
[[nodiscard]] bool undoes(const Graph& graph, ValueId output, ValueId real);
/// Whether quantising to `output` saturates wherever the Relu or Clip that makes `clamped` would.
[[nodiscard]] bool saturates_within(const Graph& graph, ValueId output, ValueId clamped);

}  // namespace fusile::detail::rule_kit

namespace fusile::rules::detail {

/// After the idioms, and before Gemm and MatMul become Linear.
template <FixedString Name>
using Quantizing = Prioritized<Name, -15>;
/// For a layer whose result stays in floats, or whose bias is in floats.
template <FixedString Name>
using PartlyQuantizing = Prioritized<Name, -16>;

using Byte = Typed<DType::int8, DType::uint8>;
template <FixedString Name = "">
using Scale = Const<Name, Typed<DType::float32>>;

template <FixedString Name = "">
using Dequantized =
    Shared<DequantizeLinear<Any<Name, Byte>, Scale<>, Optional<Const<>>, Attr<"axis">>>;

template <class X>
using Quantized = As<
    "y",
    QuantizeLinear<X, Scale<"scale">, Optional<Const<"zero">>, Attr<"axis">, Attr<"output_dtype">>,
    Byte>;

using DequantizedConv =
    As<"product", Conv<Dequantized<>, Dequantized<>, Optional<Any<"bias">>, AnyAttrs>>;
using DequantizedMatMul = As<"product", MatMul<Dequantized<>, Dequantized<>>>;
using DequantizedGemm =
    As<"product", Gemm<Dequantized<>, Dequantized<>, Optional<Any<"bias">>, Attr<"transB">>>;

template <FixedString Name>
struct Requantizing : Quantizing<Name> {
  static kit::QuantizedLayer layer(const auto& m) {
    return {m["product"_c], kit::value_or_none(m["bias"_c]), m["y"_c]};
  }
  static bool when(const auto& m) { return kit::has_requantized_form(m.graph(), layer(m)); }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return kit::requantized_form(b, layer(m));
  }
};

struct QuantizedConv : Requantizing<"quantized_conv"> {
  using match = Quantized<DequantizedConv>;
};

struct QuantizedMatMul : Requantizing<"quantized_matmul"> {
  using match = Quantized<OneOf<DequantizedGemm, Maybe<Add<DequantizedMatMul, Any<"bias">>>>>;
};

template <FixedString Name>
struct SummingIntegers : PartlyQuantizing<Name> {
  static bool when(const auto& m) { return kit::has_integer_form(m.graph(), m["product"_c]); }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return kit::integer_form(b, {m["product"_c], kit::value_or_none(m["bias"_c])});
  }
};

struct IntegerConv : SummingIntegers<"integer_conv"> {
  using match = DequantizedConv;
};

struct IntegerMatMul : SummingIntegers<"integer_matmul"> {
  using match = OneOf<DequantizedGemm, DequantizedMatMul>;
};

/// Quantising already clamps, often to the very range of the Relu or Clip before it.
struct QuantizedClamp : Tidying<"quantized_clamp"> {
  using match = Quantized<Shared<
      As<"clamped", OneOf<Relu<Any<"x">>, Clip<Any<"x">, Optional<Const<>>, Optional<Const<>>>>>>>;
  using replace = Like<"y", Any<"x">, Any<"scale">, Any<"zero">>;

  static bool when(const auto& m) {
    return kit::saturates_within(m.graph(), m["y"_c], m["clamped"_c]);
  }
};

struct QuantizedRoundTrip : Tidying<"quantized_round_trip"> {
  using match = Quantized<As<"real", Dequantized<"q">>>;
  using replace = Any<"q">;
  static bool when(const auto& m) { return kit::undoes(m.graph(), m["y"_c], m["real"_c]); }
};

/// What only moves or picks elements does the same to their integers.
struct QuantizedMovement : Quantizing<"quantized_movement"> {
  using Real = As<"real", Dequantized<"q">>;
  using match =
      Quantized<As<"moved", OneOf<Viewed<Real, "shape">, Permuted<Real>, MaxPool<Real, AnyAttrs>>>>;
  using replace = Like<"moved", Any<"q">, Any<"shape">>;

  static bool when(const auto& m) { return kit::undoes(m.graph(), m["y"_c], m["real"_c]); }
};

}  // namespace fusile::rules::detail

namespace fusile::rules {

using detail::QuantizedClamp, detail::QuantizedRoundTrip, detail::QuantizedMovement,
    detail::QuantizedConv, detail::QuantizedMatMul, detail::IntegerConv, detail::IntegerMatMul;

struct QuantizedRules
    : pattern::PatternSet<QuantizedClamp, QuantizedRoundTrip, QuantizedMovement, QuantizedConv,
                          QuantizedMatMul, IntegerConv, IntegerMatMul> {};

}  // namespace fusile::rules

// Elementwise operators. A function of one byte becomes a table of what the reference kernel gives.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "fusile/ops/detail/folding.hpp"
#include "fusile/ops/dtype_codes.hpp"
#include "fusile/ops/requantize.hpp"
#include "fusile/support/fixed_string.hpp"
#include "importer.hpp"

namespace fusile::detail::tflite {
namespace {

constexpr Requantization twice{Requantization::Scale::fixed_point, Requantization::Rounding::twice};

bool maps_bytes(const Importer& b) {
  return b.input(0).grid && b.output().grid && size_of(b.input(0).dtype) == 1 &&
         size_of(b.output().dtype) <= 2;
}

/// Each byte less the input's zero point, the lowest first.
Numbers every_step(const Importer& b) {
  Numbers steps(UINT8_MAX + 1);
  std::iota(steps.begin(), steps.end(),
            kit::limits_of<std::int64_t>(b.input(0).dtype)[0] - sole_grid(b.input(0)).second);
  return steps;
}

/// `steps` are the results for `every_step`, less the output's zero point.
ValueId looked_up(Importer& b, Numbers steps) {
  const auto [least, most] = kit::limits_of<std::int64_t>(b.output().dtype);
  for (std::int64_t& step : steps)
    step = std::clamp(step + sole_grid(b.output()).second, least, most);
  return b.node("Lookup", {b.stored(0, b.form_of(0)),
                           b.constant(Tensor(b.output().dtype, {std::ssize(steps)}, steps))});
}

/// The input times one factor from zero on, and another below.
ValueId rescaled(Importer& b, double above, double below) {
  Numbers steps = every_step(b);
  for (std::int64_t& step : steps)
    step = requantize(static_cast<std::int32_t>(step), step >= 0 ? above : below, 0, DType::int32,
                      twice);
  return looked_up(b, steps);
}

double scale_ratio(const Importer& b, double times = 1) {
  return sole_grid(b.input(0)).first * times / sole_grid(b.output()).first;
}

void function_of(Importer& b, const auto& build) {
  const Form form = b.form_of(0);
  if (!maps_bytes(b)) return b.give(build(b.real(0, form)), form);
  const Numbers steps = every_step(b);
  std::vector<float> reals(steps.begin(), steps.end());
  for (float& real : reals) real *= sole_grid(b.input(0)).first;
  const Constant* results =
      b.graph().constant(build(b.constant(Tensor(DType::float32, {std::ssize(reals)}, reals))));
  kit::require_supported(results != nullptr, {"its table is past the limit on folding"});
  Numbers rounded;
  const float inverse = 1 / sole_grid(b.output()).first;
  for (const float real : results->evaluate().values<float>())
    rounded.push_back(convert<std::int32_t>(std::round(real * inverse)));
  b.give_stored(looked_up(b, rounded), form);
}

template <FixedString Op>
void unary(Importer& b) {
  function_of(b, [&](ValueId x) { return b.node(Op.view(), {x}); });
}

/// The input on the output's grid, by a multiplier and a shift.
ValueId requantized(Importer& b) {
  const Form form = b.form_of(0);
  const bool is_alike = b.input(0).grid == b.output().grid && b.input(0).dtype == b.output().dtype;
  if (is_alike || !maps_bytes(b)) return b.as_output(0, form);
  return rescaled(b, scale_ratio(b), scale_ratio(b));
}

void clamp_between(Importer& b, double low, double high) {
  b.give_stored(b.clamped(requantized(b), low, high), b.form_of(0));
}

void quantize(Importer& b) {
  const Form form = b.form_of(0);
  if (b.input(0).grid) return b.give_stored(requantized(b), form);
  const auto [scale, zero] = b.parameters(b.output());
  b.give_stored(b.node("QuantizeHalfAway", {b.stored(0, form), scale, zero}), form);
}

void cast(Importer& b) {
  const Form form = b.form_of(0);
  const ValueId x = b.name() == "CAST" ? b.stored(0, form) : b.real(0, form);
  const DType dtype = b.output().dtype;
  b.give_stored(b.type(x).dtype == dtype ? x : b.node("Cast", {x}, {{"to", onnx_code(dtype)}}),
                form);
}

void leaky_relu(Importer& b, float alpha) {
  const Form form = b.form_of(0);
  if (maps_bytes(b)) return b.give_stored(rescaled(b, scale_ratio(b), scale_ratio(b, alpha)), form);
  if (!b.input(0).grid || alpha == 0)
    return b.give(b.node("LeakyRelu", {b.real(0, form)}, {{"alpha", alpha}}), form);
  const ValueId slope =
      b.dequantized(b.scalar(alpha > 0 ? 1 : -1, DType::int8), {{std::abs(alpha)}, {0}});
  b.give(b.node("PRelu", {b.real(0, form), slope}), form);
}

/// For bytes, the kernel works in fractions of 15 bits: the input in the output's scale, times a
/// gate that rises from 0 at -3 to 1 at 3.
void hard_swish(Importer& b) {
  if (!maps_bytes(b)) return unary<"HardSwish">(b);
  const auto saturated = [](std::int64_t value) {
    return std::clamp<std::int64_t>(value, INT16_MIN, INT16_MAX);
  };
  const auto times = [&](std::int64_t value, FixedPoint factor) {
    return saturated(((value * saturated((factor.multiplier + (1 << 15)) >> 16)) + (1 << 14)) >>
                     15);
  };
  const auto doubled = [&](std::int64_t value, int bits) {
    return saturated(std::llround(std::ldexp(static_cast<double>(value), std::min(bits, 16))));
  };
  const float fine = sole_grid(b.input(0)).first / 128;
  const FixedPoint to_output = to_fixed_point(fine / sole_grid(b.output()).first);
  const FixedPoint to_gate = to_fixed_point(fine / (3.0F / 32768));
  const int exponent = 31 - to_gate.shift;
  Numbers steps = every_step(b);
  for (std::int64_t& step : steps) {
    const std::int64_t x = step * 128;
    const std::int64_t ramp =
        doubled(times(doubled(x, std::max(exponent - 1, 0)), to_gate), std::min(exponent, 1));
    const std::int64_t gate = (ramp + (1 << 15)) >> 1;
    step = doubled(gate * times(x, to_output) / (1 << 15), 31 - to_output.shift);
  }
  b.give_stored(looked_up(b, steps), b.form_of(0));
}

/// Channels first, if either input has them so and the other can follow.
Form shared_form(Importer& b) {
  const bool can = b.shape_of(0).size() <= 4 && b.shape_of(1).size() <= 4;
  return can ? std::max(b.form_of(0), b.form_of(1)) : Form::as_filed;
}

template <FixedString Op, bool Activates = false>
void binary(Importer& b) {
  const Form form = shared_form(b);
  b.give(b.node(Op.view(), {b.real(0, form), b.real(1, form)}), form,
         Activates ? b.activation(0) : Activation::none);
}

template <FixedString Op>
void extreme(Importer& b) {
  const Form form = shared_form(b);
  b.give_stored(b.node(Op.view(), {b.as_output(0, form), b.as_output(1, form)}), form);
}

void squared_difference(Importer& b) {
  const Form form = shared_form(b);
  const ValueId difference = b.node("Sub", {b.real(0, form), b.real(1, form)});
  b.give(b.node("Mul", {difference, difference}), form);
}

}  // namespace

Conversions elementwise_conversions() {
  return {
      {"ABS", [](Importer& b) { b.input(0).grid ? leaky_relu(b, -1) : unary<"Abs">(b); }},
      {"CEIL", unary<"Ceil">},
      {"COS", unary<"Cos">},
      {"ELU", unary<"Elu">},
      {"EXP", unary<"Exp">},
      {"FLOOR", unary<"Floor">},
      {"LOG", unary<"Log">},
      {"LOGISTIC", unary<"Sigmoid">},
      {"NEG", unary<"Neg">},
      {"ROUND", unary<"Round">},
      {"SIN", unary<"Sin">},
      {"SQRT", unary<"Sqrt">},
      {"TANH", unary<"Tanh">},
      {"GELU",
       [](Importer& b) {
         function_of(b, [&](ValueId x) {
           return b.node("Gelu", {x}, {{"approximate", b.options().flag(0) ? "tanh" : "none"}});
         });
       }},
      {"RSQRT",
       [](Importer& b) {
         function_of(b, [&](ValueId x) { return b.node("Reciprocal", {b.node("Sqrt", {x})}); });
       }},
      {"SQUARE",
       [](Importer& b) { function_of(b, [&](ValueId x) { return b.node("Mul", {x, x}); }); }},
      {"HARD_SWISH", hard_swish},
      {"LEAKY_RELU", [](Importer& b) { leaky_relu(b, b.options().number<float>(0)); }},
      {"RELU", [](Importer& b) { clamp_between(b, 0, HUGE_VAL); }},
      {"RELU6", [](Importer& b) { clamp_between(b, 0, 6); }},
      {"RELU_0_TO_1", [](Importer& b) { clamp_between(b, 0, 1); }},
      {"RELU_N1_TO_1", [](Importer& b) { clamp_between(b, -1, 1); }},
      {"QUANTIZE", quantize},
      {"DEQUANTIZE", cast},
      {"CAST", cast},
      {"ADD", binary<"Add", true>},
      {"SUB", binary<"Sub", true>},
      {"MUL", binary<"Mul", true>},
      {"DIV", binary<"Div", true>},
      {"POW", binary<"Pow">},
      {"PRELU", binary<"PRelu">},
      {"EQUAL", binary<"Equal">},
      {"GREATER", binary<"Greater">},
      {"GREATER_EQUAL", binary<"GreaterOrEqual">},
      {"LESS", binary<"Less">},
      {"LESS_EQUAL", binary<"LessOrEqual">},
      {"MAXIMUM", extreme<"Max">},
      {"MINIMUM", extreme<"Min">},
      {"SQUARED_DIFFERENCE", squared_difference},
  };
}

}  // namespace fusile::detail::tflite

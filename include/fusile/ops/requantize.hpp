#pragma once

#include <cstdint>

#include "fusile/graph/dtype.hpp"

// How chips narrow integers, and that arithmetic bit for bit.
namespace fusile {

/// How a chip turns integer sums into narrow results.
struct Requantization {
  /// The form in which it multiplies by a scale.
  enum class Scale : std::uint8_t {
    exact,        ///< As ONNX defines it.
    float32,      ///< The sum, the scale and their product are each a float32.
    fixed_point,  ///< By an integer of `multiplier_bits`, followed by a shift to the right.
  };

  enum class Rounding : std::uint8_t {
    half_even,
    half_away,  ///< From zero.
    half_up,
    down,  ///< As a bare arithmetic shift does.
    toward_zero,
    /// As TensorFlow Lite does: the multiplier's bits go half up, the rest of the shift half away.
    twice,
  };

  enum class Saturation : std::uint8_t {
    full,       ///< To the range of the type.
    symmetric,  ///< Without a signed type's lowest value: -127 to 127.
  };

  Scale scale = Scale::exact;
  Rounding rounding = Rounding::half_even;
  Saturation saturation = Saturation::full;
  int multiplier_bits = 31;

  friend constexpr bool operator==(const Requantization&, const Requantization&) = default;
};

/// The scale `multiplier / 2^shift`.
struct FixedPoint {
  std::int64_t multiplier = 0;
  int shift = 0;

  friend constexpr bool operator==(const FixedPoint&, const FixedPoint&) = default;
};

/// The nearest whose multiplier has exactly `bits` bits besides its sign, or else is 0. Throws
/// unless `scale` is finite and `bits` is 1 to 31.
[[nodiscard]] FixedPoint to_fixed_point(double scale, int bits = 31);

/// `sum * scale`, rounded, plus `zero_point`, and saturated to the integer type `result`, which has
/// at most 32 bits.
[[nodiscard]] std::int64_t requantize(std::int32_t sum, double scale, std::int64_t zero_point,
                                      DType result, const Requantization& how);

/// The same with a multiplier and a shift at hand. `how.scale` is not read.
/// @pre |sum * scale.multiplier| < 2^62
[[nodiscard]] std::int64_t requantize(std::int64_t sum, FixedPoint scale, std::int64_t zero_point,
                                      DType result, const Requantization& how);

/// The same for a sum of up to 48 bits, as 16-bit activations give. A multiplier then has at most
/// 15 bits, and what would round twice rounds once, half up.
[[nodiscard]] std::int64_t requantize_wide(std::int64_t sum, double scale, std::int64_t zero_point,
                                           DType result, const Requantization& how);

}  // namespace fusile

#pragma once

#include <cstdint>

#include "fusile/program/capabilities.hpp"

// The arithmetic that a `Requantization` stands for, bit for bit.
namespace fusile {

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

}  // namespace fusile

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "fusile/graph/dtype.hpp"

// The numbers that the codes of compact element types stand for.
namespace fusile::detail {

/// A sign, an exponent and a fraction. Magnitudes above `largest_code` are not finite.
struct CompactFloat {
  int fraction_bits;
  int bias;
  unsigned largest_code;
  bool unsigned_zero = false;  ///< The code of minus zero is the only NaN.
  bool has_infinity = false;
};

constexpr CompactFloat compact_float(DType type) {
  switch (type) {
    case DType::float8e4m3fn: return {3, 7, 0x7e};
    case DType::float8e4m3fnuz: return {3, 8, 0x7f, true};
    case DType::float8e5m2: return {2, 15, 0x7b, false, true};
    case DType::float8e5m2fnuz: return {2, 16, 0x7f, true};
    default: return {1, 1, 0x7};
  }
}

/// float8e8m0 is nothing but an exponent, with this bias.
inline constexpr int power_of_two_bias = 127;

/// Ignores the bits of `code` above the type's own. @pre is_compact(type)
[[gnu::noinline]] inline double decode_compact(DType type, unsigned code) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  const unsigned sign = 1U << static_cast<unsigned>(bits_of(type) - 1);
  const unsigned magnitude = code & (sign - 1);
  const bool negative = (code & sign) != 0;
  if (is_compact_integer(type)) {
    const double top = type == DType::int4 || type == DType::int2 ? -1.0 * sign : sign;
    return magnitude + (negative ? top : 0);
  }
  if (type == DType::float8e8m0) {
    return code == UINT8_MAX ? nan : std::ldexp(1, static_cast<int>(code) - power_of_two_bias);
  }
  const CompactFloat format = compact_float(type);
  if (format.unsigned_zero && negative && magnitude == 0) return nan;
  const unsigned one = 1U << static_cast<unsigned>(format.fraction_bits);
  const auto exponent = static_cast<int>(magnitude / one);
  double value = std::ldexp((magnitude % one) + (exponent == 0 ? 0 : one),
                            std::max(exponent, 1) - format.bias - format.fraction_bits);
  if (magnitude > format.largest_code) {
    const bool infinite = format.has_infinity && magnitude == format.largest_code + 1;
    value = infinite ? std::numeric_limits<double>::infinity() : nan;
  }
  return negative ? -value : value;
}

/// Integers truncate and wrap. Floats round to nearest, ties to even, and overflow to infinity, or
/// else to NaN, or else to their largest number. @pre is_compact(type)
[[gnu::noinline]] inline std::uint8_t encode_compact(DType type, double value) {
  const unsigned sign = 1U << static_cast<unsigned>(bits_of(type) - 1);
  if (is_compact_integer(type)) {
    return static_cast<std::uint8_t>(convert<std::uint8_t>(convert<std::int64_t>(value)) %
                                     (2 * sign));
  }
  if (type == DType::float8e8m0) {
    if (!std::isnormal(value)) return UINT8_MAX;
    const int power = std::ilogb(value);
    const int code =
        power + power_of_two_bias + (std::ldexp(std::abs(value), -power) < 1.5 ? 0 : 1);
    return static_cast<std::uint8_t>(code < 0 ? UINT8_MAX : std::min(code, UINT8_MAX));
  }
  const CompactFloat format = compact_float(type);
  const bool all_finite = type == DType::float4e2m1;
  double magnitude = std::numeric_limits<double>::infinity();
  if (std::isfinite(value)) {
    // The hidden bit, and any carry out of the rounding, add themselves to the exponent.
    const int power = std::max(std::ilogb(value), 1 - format.bias);
    magnitude = std::nearbyint(std::ldexp(std::abs(value), format.fraction_bits - power)) +
                std::ldexp(power + format.bias - 1, format.fraction_bits);
  }
  const bool overflows = magnitude > format.largest_code;
  if (std::isnan(value) ? all_finite || format.unsigned_zero : overflows && format.unsigned_zero) {
    return static_cast<std::uint8_t>(sign);
  }
  const unsigned code = std::isnan(value) ? sign - 1
                        : overflows       ? format.largest_code + (all_finite ? 0 : 1)
                                          : static_cast<unsigned>(magnitude);
  const bool negative = std::signbit(value) && (code != 0 || !format.unsigned_zero);
  return static_cast<std::uint8_t>(negative ? code | sign : code);
}

/// The finite number of a compact type that is nearest to `value`, or beyond which `value` lies.
inline double saturate_compact(DType type, double value) {
  if (type == DType::float8e8m0) return std::clamp(value, 0x1p-127, 0x1p127);
  if (!is_compact_integer(type)) {
    const double largest = decode_compact(type, compact_float(type).largest_code);
    return std::clamp(value, -largest, largest);
  }
  const double least = std::min(decode_compact(type, 1U << (bits_of(type) - 1U)), 0.0);
  return std::clamp(value, least, least + std::ldexp(1, bits_of(type)) - 1);
}

}  // namespace fusile::detail

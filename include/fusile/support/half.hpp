#pragma once

#include <bit>
#include <cstdint>

namespace fusile {

/// A 16-bit IEEE-style float, for storage only: arithmetic happens in wider types.
template <int FractionBits>
class HalfFloat {
 public:
  constexpr HalfFloat() = default;

  /// Rounds once, to nearest, ties to even.
  constexpr explicit HalfFloat(double value) {
    const auto wide = std::bit_cast<std::uint64_t>(value);
    const auto sign = static_cast<std::uint32_t>(wide >> 63U) << 15U;
    const std::uint64_t fraction = wide & (hidden_bit - 1);
    const int exponent = static_cast<int>((wide >> 52U) & 0x7ffU) - 1023;
    std::uint64_t magnitude = 0;
    if (exponent == 1024 && fraction != 0) {
      magnitude = infinity | (one >> 1U);
    } else if (exponent > bias) {
      magnitude = infinity;
    } else if (exponent >= -bias - FractionBits) {
      const int subnormal_shift = exponent > -bias ? 0 : 1 - bias - exponent;
      const auto dropped = static_cast<unsigned>(52 - FractionBits + subnormal_shift);
      const std::uint64_t significand = fraction | hidden_bit;
      const std::uint64_t odd = (significand >> dropped) & 1U;
      // The hidden bit, and any carry out of the rounding, add themselves to the exponent.
      magnitude = ((significand + (std::uint64_t{1} << (dropped - 1)) - 1 + odd) >> dropped) +
                  (static_cast<std::uint64_t>(exponent + subnormal_shift + bias - 1) * one);
    }
    bits_ = static_cast<std::uint16_t>(sign | magnitude);
  }

  constexpr explicit operator double() const {
    const std::uint64_t fraction = bits_ & (one - 1);
    const auto exponent = static_cast<int>((bits_ & infinity) / one);
    const std::uint64_t widened = fraction << (52U - FractionBits);
    const double magnitude =
        exponent == 0 ? static_cast<double>(fraction) * assemble(1024 - bias - FractionBits, 0)
        : exponent == 2 * bias + 1 ? assemble(0x7ff, widened)
                                   : assemble(exponent - bias + 1023, widened);
    return (bits_ & 0x8000U) != 0 ? -magnitude : magnitude;
  }

 private:
  static constexpr int bias = (1 << (14 - FractionBits)) - 1;
  static constexpr std::uint32_t one = 1U << FractionBits;
  static constexpr std::uint32_t infinity = 0x8000U - one;
  static constexpr std::uint64_t hidden_bit = std::uint64_t{1} << 52U;

  static constexpr double assemble(int exponent, std::uint64_t fraction) {
    return std::bit_cast<double>((static_cast<std::uint64_t>(exponent) << 52U) | fraction);
  }

  std::uint16_t bits_ = 0;
};

using Float16 = HalfFloat<10>;
using BFloat16 = HalfFloat<7>;

}  // namespace fusile

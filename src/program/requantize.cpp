#include "fusile/program/requantize.hpp"

#include <algorithm>
#include <cmath>

namespace fusile {
namespace {

using Rounding = Requantization::Rounding;

/// Larger than any result can be, and small enough to add a zero point to.
constexpr std::int64_t beyond_range = std::int64_t{1} << 40;

/// `floor` is the quotient rounded down, and `rest` compares what it left with one half.
std::int64_t rounded(std::int64_t floor, bool is_exact, std::partial_ordering rest, Rounding how) {
  if (is_exact || how == Rounding::down) return floor;
  if (how == Rounding::toward_zero) return floor < 0 ? floor + 1 : floor;
  if (std::is_neq(rest)) return std::is_gt(rest) ? floor + 1 : floor;
  const bool up =
      how == Rounding::half_even ? floor % 2 != 0 : how == Rounding::half_up || floor >= 0;
  return up ? floor + 1 : floor;
}

/// @pre |value| < 2^62
std::int64_t shifted(std::int64_t value, int shift, Rounding how) {
  if (shift <= 0) {
    return static_cast<std::int64_t>(std::clamp<double>(
        std::ldexp(static_cast<double>(value), -shift), -beyond_range, beyond_range));
  }
  // Any longer shift rounds such a value the same way.
  const auto bits = static_cast<unsigned>(std::min(shift, 63));
  const std::uint64_t rest = static_cast<std::uint64_t>(value) & ((std::uint64_t{1} << bits) - 1);
  return rounded(value >> bits, rest == 0, rest <=> std::uint64_t{1} << (bits - 1), how);
}

std::int64_t rescaled(std::int32_t sum, double scale, const Requantization& how) {
  if (how.scale == Requantization::Scale::fixed_point) {
    const auto [multiplier, shift] = to_fixed_point(scale, how.multiplier_bits);
    if (how.rounding != Rounding::twice) return shifted(sum * multiplier, shift, how.rounding);
    const int first = std::min(shift, how.multiplier_bits);
    return shifted(shifted(sum * multiplier, first, Rounding::half_up), shift - first,
                   Rounding::half_away);
  }
  const double product = how.scale == Requantization::Scale::float32
                             ? static_cast<float>(sum) * static_cast<float>(scale)
                             : sum * scale;
  if (std::isnan(product)) return 0;
  const double bounded = std::clamp<double>(product, -beyond_range, beyond_range);
  const double floor = std::floor(bounded);
  return rounded(static_cast<std::int64_t>(floor), bounded == floor, bounded <=> floor + 0.5,
                 how.rounding);
}

}  // namespace

FixedPoint to_fixed_point(double scale, int bits) {
  if (!std::isfinite(scale) || bits < 1 || bits > 31) {
    detail::fail(ErrorKind::bad_argument, "the scale ", scale, " has no fixed-point form of ", bits,
                 " bits");
  }
  int exponent = 0;
  const std::int64_t multiplier = std::llround(std::ldexp(std::frexp(scale, &exponent), bits));
  const bool carried = std::abs(multiplier) == std::int64_t{1} << bits;
  return {carried ? multiplier / 2 : multiplier, bits - exponent - (carried ? 1 : 0)};
}

std::int64_t requantize(std::int32_t sum, double scale, std::int64_t zero_point, DType result,
                        const Requantization& how) {
  if (!is_integer(result) || size_of(result) > 4)
    detail::fail(ErrorKind::bad_argument, "cannot requantise to ", result);
  const bool is_signed = is_signed_integer(result);
  const std::int64_t most = (std::int64_t{1} << ((8 * size_of(result)) - (is_signed ? 1 : 0))) - 1;
  const std::int64_t least = !is_signed                                                ? 0
                             : how.saturation == Requantization::Saturation::symmetric ? -most
                                                                                       : -most - 1;
  return std::clamp(rescaled(sum, scale, how) + std::clamp(zero_point, -beyond_range, beyond_range),
                    least, most);
}

}  // namespace fusile

#include "fusile/ops/requantize.hpp"

#include <algorithm>
#include <cmath>
#include <compare>

#include "fusile/support/error.hpp"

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

std::int64_t rescaled(std::int64_t sum, FixedPoint scale, const Requantization& how) {
  const std::int64_t product = sum * scale.multiplier;
  if (how.rounding != Rounding::twice) return shifted(product, scale.shift, how.rounding);
  const int first = std::min(scale.shift, how.multiplier_bits);
  return shifted(shifted(product, first, Rounding::half_up), scale.shift - first,
                 Rounding::half_away);
}

std::int64_t rescaled(std::int64_t sum, double scale, const Requantization& how) {
  if (how.scale == Requantization::Scale::fixed_point)
    return rescaled(sum, to_fixed_point(scale, how.multiplier_bits), how);
  const double product = how.scale == Requantization::Scale::float32
                             ? static_cast<float>(sum) * static_cast<float>(scale)
                             : static_cast<double>(sum) * scale;
  if (std::isnan(product)) return 0;
  const double bounded = std::clamp<double>(product, -beyond_range, beyond_range);
  const double floor = std::floor(bounded);
  return rounded(static_cast<std::int64_t>(floor), bounded == floor, bounded <=> floor + 0.5,
                 how.rounding);
}

std::int64_t saturated(std::int64_t value, std::int64_t zero_point, DType result,
                       const Requantization& how) {
  if (!is_integer(result) || size_of(result) > 4)
    detail::fail(ErrorKind::bad_argument, "cannot requantise to ", result);
  const bool is_signed = is_signed_integer(result);
  const std::int64_t most = (std::int64_t{1} << ((8 * size_of(result)) - (is_signed ? 1 : 0))) - 1;
  const std::int64_t least = !is_signed                                                ? 0
                             : how.saturation == Requantization::Saturation::symmetric ? -most
                                                                                       : -most - 1;
  return std::clamp(value + std::clamp(zero_point, -beyond_range, beyond_range), least, most);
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
  return saturated(rescaled(sum, scale, how), zero_point, result, how);
}

std::int64_t requantize(std::int64_t sum, FixedPoint scale, std::int64_t zero_point, DType result,
                        const Requantization& how) {
  return saturated(rescaled(sum, scale, how), zero_point, result, how);
}

std::int64_t requantize_wide(std::int64_t sum, double scale, std::int64_t zero_point, DType result,
                             const Requantization& how) {
  constexpr std::int64_t most = (std::int64_t{1} << 47) - 1;
  constexpr int bits = 15;
  sum = std::clamp(sum, -most, most);
  if (how.scale != Requantization::Scale::fixed_point)
    return saturated(rescaled(sum, scale, how), zero_point, result, how);
  const FixedPoint full = to_fixed_point(scale, how.multiplier_bits);
  const int dropped = std::max(how.multiplier_bits - bits, 0);
  const std::int64_t multiplier =
      std::min<std::int64_t>(shifted(full.multiplier, dropped, Rounding::half_up), INT16_MAX);
  const Rounding once = how.rounding == Rounding::twice ? Rounding::half_up : how.rounding;
  return saturated(shifted(sum * multiplier, full.shift - dropped, once), zero_point, result, how);
}

}  // namespace fusile

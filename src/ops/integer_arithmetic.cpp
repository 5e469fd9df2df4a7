#include "fusile/ops/detail/integer_arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "fusile/ops/detail/views.hpp"

namespace fusile::detail::kit {
namespace {

std::int32_t to_int32(std::int64_t value) {
  return static_cast<std::int32_t>(std::clamp<std::int64_t>(value, INT32_MIN, INT32_MAX));
}

bool is_tensorflows(const Requantization& how) {
  return how.scale == Requantization::Scale::fixed_point &&
         how.rounding == Requantization::Rounding::twice;
}

/// An operand for each element of the result. A vector runs along `axis`; the rest broadcast.
template <class T>
std::vector<T> spread(const Call& call, std::size_t operand, std::size_t axis) {
  const Extents& extents = call.output().extents;
  if (!call.has(operand)) return std::vector<T>(element_count(extents));
  const TensorView& view = call.input(operand);
  const TensorView aligned = view.size() == 1   ? along_axis(view, 0, 0)
                             : view.rank() == 1 ? along_axis(view, axis, extents.size())
                                                : view;
  return read<T>(aligned.broadcast_to(extents));
}

/// The scale and the zero point that are operands `at` and `at + 1`.
struct Grid {
  Grid(const Call& call, std::size_t at)
      : scale(scalar_of(call, at)), zero(static_cast<std::int64_t>(scalar_of(call, at + 1))) {}

  double scale;
  std::int64_t zero;
};

struct ResultGrid : Grid {
  ResultGrid(const Call& call, const Requantization& chips)
      : Grid(call, call.inputs.size() - 2), dtype(call.output().dtype), how(chips) {}

  /// `factor` has this grid's scale in it.
  [[nodiscard]] std::int64_t narrowed(std::int64_t sum, double factor) const {
    return requantize(to_int32(sum), factor, zero, dtype, how);
  }

  DType dtype;
  Requantization how;
};

/// An input for each element of the result, less its zero point.
Integers centred(const Call& call, std::size_t operand) {
  Integers values = read<std::int64_t>(call.input(operand).broadcast_to(call.output().extents));
  const std::int64_t zero = Grid(call, operand + 1).zero;
  for (std::int64_t& value : values) value -= zero;
  return values;
}

// Fractions with 31 bits after the point, unless a name says otherwise.

constexpr std::int64_t q31_one = std::int64_t{1} << 31;

std::int64_t to_q31(double real) { return std::llround(std::ldexp(real, 31)); }
std::int64_t q31_times(std::int64_t a, std::int64_t b) { return ((a * b) + (q31_one / 2)) >> 31; }
/// Halves round up. @pre value >= 0
std::int64_t without_bits(std::int64_t value, int bits) {
  return (value + (std::int64_t{1} << (bits - 1))) >> bits;
}

/// exp(x) for an x <= 0 with 26 bits after the point: a Taylor series around -1/8 for what is left
/// of it after whole quarters, times a constant for each bit of those.
std::int64_t q31_exp(std::int64_t x) {
  constexpr std::int64_t quarter = 1 << 24;
  if (x == 0) return INT32_MAX;
  if (x <= INT32_MIN) return 0;
  const std::int64_t rest = (x & (quarter - 1)) - quarter;
  const std::int64_t t = (rest * 32) + (q31_one / 8);
  const std::int64_t t2 = q31_times(t, t);
  const std::int64_t t3 = q31_times(t2, t);
  const std::int64_t t4 = q31_times(t2, t2);
  const std::int64_t tail =
      without_bits(q31_times(without_bits(t4, 2) + t3, to_q31(1.0 / 3)) + t2, 1);
  const std::int64_t centre = to_q31(std::exp(-0.125));
  std::int64_t result = centre + q31_times(centre, t + tail);
  for (int bit = 0; bit < 7; ++bit) {
    if (((rest - x) & (quarter << bit)) != 0)
      result = q31_times(result, to_q31(std::exp(-std::ldexp(0.25, bit))));
  }
  return result;
}

/// 1 / (1 + x) for x in [0, 1), by three of Newton's steps with 29 bits after the point.
std::int64_t q31_reciprocal(std::int64_t x) {
  const std::int64_t half = (x + q31_one) / 2;
  std::int64_t guess = to_q31(48.0 / 17 / 4) + q31_times(half, to_q31(-32.0 / 17 / 4));
  for (int step = 0; step < 3; ++step)
    guess += 4 * q31_times(guess, (q31_one / 4) - q31_times(half, guess));
  return to_int32(2 * guess);
}

}  // namespace

void requantize_products(const Call& call, const TensorView& sums, std::size_t columns,
                         Requantization how) {
  if (call.attributes.contains("rounds_once") && call.attributes.integer("rounds_once") != 0 &&
      is_tensorflows(how))
    how = {Requantization::Scale::exact, Requantization::Rounding::half_away, how.saturation};
  enum Operand : std::uint8_t { x_scale = 1, w_scale = 4, y_scale = 6, bias = 8 };
  Integers values = read<std::int64_t>(sums);
  const auto biases = spread<std::int64_t>(call, bias, columns);
  const auto left = spread<double>(call, x_scale, call.output().rank() - 2);
  const auto right = spread<double>(call, w_scale, columns);
  const Grid y(call, y_scale);
  const DType dtype = call.output().dtype;
  const bool has_narrow_bias = call.has(bias) && call.input(bias).dtype == DType::int32;
  const bool is_wide = size_of(call.input(0).dtype) == 2;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::int64_t sum = values[i] + std::clamp(biases[i], INT64_MIN / 2, INT64_MAX / 2);
    const double scale = left[i] * right[i] / y.scale;
    values[i] = is_wide && (!has_narrow_bias || sum != to_int32(sum))
                    ? requantize_wide(sum, scale, y.zero, dtype, how)
                    : requantize(to_int32(sum), scale, y.zero, dtype, how);
  }
  write(call.output(), values);
}

// Each term is widened and brought to a common scale, and their sum is requantised.
void add_integers(const Call& call, int sign, const Requantization& how) {
  const bool are_bytes = size_of(call.input(0).dtype) == 1 && size_of(call.input(3).dtype) == 1;
  const std::int32_t widening = 1 << (are_bytes ? 20 : 15);
  const double common = 2 * std::max(Grid(call, 1).scale, Grid(call, 4).scale);
  Integers sums(call.output().size());
  for (const std::size_t term : {0, 3}) {
    const Integers values = centred(call, term);
    const double scale = Grid(call, term + 1).scale / common;
    for (std::size_t i = 0; i < sums.size(); ++i) {
      sums[i] += (term == 0 ? 1 : sign) *
                 requantize(to_int32(values[i] * widening), scale, 0, DType::int32, how);
    }
  }
  const ResultGrid y(call, how);
  for (std::int64_t& sum : sums) sum = y.narrowed(sum, common / widening / y.scale);
  write(call.output(), sums);
}

void multiply_integers(const Call& call, const Requantization& how) {
  Integers values = centred(call, 0);
  const Integers others = centred(call, 3);
  const ResultGrid y(call, how);
  const double factor = Grid(call, 1).scale * Grid(call, 4).scale / y.scale;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::int64_t product = values[i] * others[i];
    values[i] = product == to_int32(product)
                    ? y.narrowed(product, factor)
                    : requantize_wide(product, factor, y.zero, y.dtype, how);
  }
  write(call.output(), values);
}

void prelu_integers(const Call& call, const Requantization& how) {
  multiply_integers(call, how);
  Integers values = read<std::int64_t>(call.output());
  const Integers x = centred(call, 0);
  const ResultGrid y(call, how);
  const double factor = Grid(call, 1).scale / y.scale;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (x[i] >= 0) values[i] = y.narrowed(x[i], factor);
  }
  write(call.output(), values);
}

void softmax_integers(const Call& call, const Requantization& how) {
  constexpr Requantization inner{Requantization::Scale::fixed_point,
                                 Requantization::Rounding::twice};
  // Bytes keep 19 bits of each exponential in the sum, and wider types all 31.
  const int dropped = size_of(call.output().dtype) == 1 ? 12 : 0;
  const std::size_t axis = axis_of(call.attributes);
  const Axes order = axes_last(call.output().rank(), {axis});
  const auto width = static_cast<std::size_t>(call.output().extents[axis]);
  const double to_q26 = std::min<double>(std::ldexp(Grid(call, 1).scale, 26), INT32_MAX);
  const ResultGrid y(call, {inner.scale, Requantization::Rounding::half_away, how.saturation});
  Integers rows = read<std::int64_t>(permuted(call.input(0), order));
  for (std::size_t start = 0; start < rows.size(); start += width) {
    const std::span row = std::span(rows).subspan(start, width);
    const std::int64_t most = *std::max_element(row.begin(), row.end());
    std::int64_t sum = 0;
    for (std::int64_t& x : row) {
      x = q31_exp(requantize(to_int32(x - most), to_q26, 0, DType::int32, inner));
      sum += dropped == 0 ? x : without_bits(x, dropped);
    }
    // The sum is (1 + fraction) * 2^top.
    const int top = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(sum))) - 1;
    const std::int64_t fraction = (top < 31 ? sum << (31 - top) : sum >> (top - 31)) - q31_one;
    const std::int64_t reciprocal = q31_reciprocal(fraction);
    const double factor = std::ldexp(1 / y.scale, -top - dropped);
    for (std::int64_t& x : row) x = y.narrowed(q31_times(reciprocal, x), factor);
  }
  write(permuted(call.output(), order), rows);
}

void average_integers(const Call& call, Integers sums, const Integers& counts,
                      const Requantization& how) {
  const Grid x(call, 1);
  const ResultGrid y(call, how);
  const bool divides = is_tensorflows(how) && x.scale == y.scale && x.zero == y.zero &&
                       call.input(0).dtype == y.dtype;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const std::int64_t count = counts[i % counts.size()];
    const std::int64_t sum = sums[i];
    sums[i] = divides ? (sum + ((sum > 0 ? count : -count) / 2)) / count
                      : y.narrowed(sum - (count * x.zero),
                                   x.scale / static_cast<double>(count) / y.scale);
  }
  write(call.output(), sums);
}

void mean_integers(const Call& call, Integers sums, std::int64_t count, const Requantization& how) {
  if (!is_tensorflows(how)) return average_integers(call, std::move(sums), {count}, how);
  const Grid x(call, 1);
  const ResultGrid y(call, how);
  FixedPoint factor = to_fixed_point(x.scale / y.scale, how.multiplier_bits);
  const int log2 = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count))) - 1;
  const int gained = std::clamp(62 - factor.shift, 0, log2);
  factor = {(factor.multiplier << gained) / count, factor.shift + gained};
  for (std::int64_t& sum : sums)
    sum = requantize(to_int32(sum - (count * x.zero)), factor, y.zero, y.dtype, how);
  write(call.output(), sums);
}

}  // namespace fusile::detail::kit

#pragma once

#include "fusile/ops/detail/checks.hpp"
#include "fusile/ops/requantize.hpp"

// What the quantised operators compute on a chip without floats: their `finish_as`. Where the chip
// rounds twice, in fixed point, each gives the bits of TensorFlow Lite's reference kernel.
namespace fusile::detail::kit {

/// Integers of 8 or 16 bits, as activations are.
constexpr bool is_narrow_integer(DType dtype) { return is_integer(dtype) && size_of(dtype) <= 2; }

/// For QLinearConv's operands. The weights' scales and the bias run along axis `columns`.
void requantize_products(const Call& call, const TensorView& sums, std::size_t columns,
                         Requantization how);

// The operands of these are each input with its scale and zero point, and then those of the result.

/// a + sign * b
void add_integers(const Call& call, int sign, const Requantization& how);
void multiply_integers(const Call& call, const Requantization& how);
void prelu_integers(const Call& call, const Requantization& how);
void softmax_integers(const Call& call, const Requantization& how);
/// Each of `sums` is of as many inputs as `counts` says, which repeats.
void average_integers(const Call& call, Integers sums, const Integers& counts,
                      const Requantization& how);
/// The same for one count, by which the multiplier is divided.
void mean_integers(const Call& call, Integers sums, std::int64_t count, const Requantization& how);

}  // namespace fusile::detail::kit

#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "fusile/support/random.hpp"

// Arithmetic modulo a prime. Two different polynomials of degree d agree at a random point with a
// chance of at most d / prime.
namespace fusile::detail::checking::field {

using Residue = std::uint64_t;

/// Twice a prime, plus one. Modulo 2^61 - 1, the constants 2^61 and 1 would be the same.
inline constexpr Residue prime = 3685237686704069219U;

constexpr Residue plus(Residue a, Residue b) { return (a + b) % prime; }
constexpr Residue negated(Residue a) { return (prime - a) % prime; }
constexpr Residue times(Residue a, Residue b) {
  return static_cast<Residue>(static_cast<__uint128_t>(a) * b % prime);
}

/// A negative power of zero is zero.
constexpr Residue power(Residue base, std::int64_t exponent) {
  Residue result = 1;
  for (Residue bits = exponent < 0 ? prime - 1 + exponent : exponent; bits != 0; bits /= 2) {
    if (bits % 2 != 0) result = times(result, base);
    base = times(base, base);
  }
  return result;
}

/// Stands for a function of which nothing is known, of the operands hashed so far and one more.
constexpr Residue hashed(Residue so_far, std::uint64_t operand) {
  return Random(Random(so_far).bits() ^ operand).bits() % prime;
}

constexpr Residue hashed(Residue so_far, std::string_view text) {
  for (const char letter : text) so_far = hashed(so_far, static_cast<unsigned char>(letter));
  return hashed(so_far, text.size());
}

constexpr Residue of_integer(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  return value < 0 ? negated((0 - bits) % prime) : bits % prime;
}

/// A finite float is exactly an integer times a power of two. The others are just names.
inline Residue of_real(double value) {
  if (!std::isfinite(value)) return hashed(0, std::bit_cast<std::uint64_t>(value));
  int exponent = 0;
  const auto digits = static_cast<std::int64_t>(std::ldexp(std::frexp(value, &exponent), 53));
  constexpr Residue half = (prime + 1) / 2;
  return times(of_integer(digits), power(exponent < 53 ? half : 2, std::abs(exponent - 53)));
}

}  // namespace fusile::detail::checking::field

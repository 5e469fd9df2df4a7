#pragma once

#include <cstdint>

#include "fusile/support/error.hpp"

namespace fusile::detail {

/// Rounds towards minus infinity. @pre divisor != 0
constexpr std::int64_t floor_div(std::int64_t value, std::int64_t divisor) {
  const bool rounded_up = value % divisor != 0 && (value < 0) != (divisor < 0);
  return (value / divisor) - (rounded_up ? 1 : 0);
}

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) {
  return -floor_div(-value, divisor);
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

constexpr std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail(ErrorKind::bad_graph, "a size overflows 64 bits");
  return sum;
}

constexpr std::int64_t checked_mul(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    fail(ErrorKind::bad_graph, "a size overflows 64 bits");
  }
  return product;
}

}  // namespace fusile::detail

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "fusile/graph/tensor.hpp"

namespace fusile::reference {

/// An element may be off by `atol + rtol * |expected| + share_of_largest * max|expected|`.
struct Tolerance {
  double share_of_largest = 1e-3;
  double rtol = 0;
  double atol = 0;

  static constexpr Tolerance of_largest(double share) { return {share, 0, 0}; }
  static constexpr Tolerance per_element(double rtol, double atol) { return {0, rtol, atol}; }
  static constexpr Tolerance exact() { return {0, 0, 0}; }
};

struct Comparison {
  bool matches = true;
  /// The largest difference. Infinite if types, shapes, NaNs or infinities disagree.
  double error = 0;
  /// One line on the worst mismatch; empty if there is none.
  std::string description;

  explicit operator bool() const { return matches; }
};

}  // namespace fusile::reference

namespace fusile::detail {

inline double distance_between(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : HUGE_VAL;
}

/// Subtracts first, since neighbouring 64-bit integers may round to one double.
template <std::integral T>
double distance_between(T a, T b) {
  return static_cast<double>(static_cast<std::uint64_t>(std::max(a, b)) -
                             static_cast<std::uint64_t>(std::min(a, b)));
}

template <class T>
reference::Comparison compare_elements(const Tensor& actual, const Tensor& expected,
                                       const reference::Tolerance& tolerance) {
  const std::vector<T> got = actual.values<T>();
  const std::vector<T> wanted = expected.values<T>();
  const auto size_at = [&](std::size_t i) {
    const auto value = static_cast<double>(wanted[i]);
    return std::isfinite(value) ? std::abs(value) : 0;
  };
  double largest = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) largest = std::max(largest, size_at(i));
  const auto allowed_at = [&](std::size_t i) {
    return tolerance.atol + (tolerance.rtol * size_at(i)) + (tolerance.share_of_largest * largest);
  };

  reference::Comparison result;
  std::size_t mismatches = 0;
  std::size_t worst = 0;
  double worst_excess = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const double error = distance_between(got[i], wanted[i]);
    const double excess = error - allowed_at(i);
    result.error = std::max(result.error, error);
    if (excess > 0) ++mismatches;
    if (excess > worst_excess) {
      worst_excess = excess;
      worst = i;
    }
  }
  if (mismatches == 0) return result;

  Extents index = expected.extents();
  auto rest = static_cast<std::int64_t>(worst);
  for (std::size_t axis = index.size(); axis-- > 0; rest /= expected.extents()[axis]) {
    index[axis] = rest % expected.extents()[axis];
  }
  const auto spelt = [&](T value) {
    const bool narrow = is_float(expected.dtype()) && expected.dtype() != DType::float64;
    return narrow ? join_text(static_cast<float>(value)) : join_text(value);
  };
  result.matches = false;
  result.description = join_text(mismatches, " of ", wanted.size(), " elements differ; at ", index,
                                 " got ", spelt(got[worst]), ", expected ", spelt(wanted[worst]),
                                 " within ", static_cast<float>(allowed_at(worst)));
  return result;
}

}  // namespace fusile::detail

namespace fusile::reference {

/// Types, shapes, NaNs and infinities must match, and other elements lie within `tolerance`.
[[nodiscard]] inline Comparison compare(const Tensor& actual, const Tensor& expected,
                                        const Tolerance& tolerance = {}) {
  if (actual.type() != expected.type()) {
    return {false, HUGE_VAL,
            detail::join_text("got ", actual.type(), ", expected ", expected.type())};
  }
  if (expected.dtype() == DType::uint64) {
    return detail::compare_elements<std::uint64_t>(actual, expected, tolerance);
  }
  return is_float(expected.dtype()) || is_compact(expected.dtype())
             ? detail::compare_elements<double>(actual, expected, tolerance)
             : detail::compare_elements<std::int64_t>(actual, expected, tolerance);
}

}  // namespace fusile::reference

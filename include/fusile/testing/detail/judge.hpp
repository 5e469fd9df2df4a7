#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "fusile/backend/reference/compare.hpp"
#include "fusile/testing/detail/rounding.hpp"

namespace fusile::detail::checking {

/// Compares the two sides of a rewrite on one set of inputs.
class Judgement {
 public:
  /// Throws an `Error` if the graph before the rewrite does not run on these inputs.
  Judgement(const Rewritten& rewritten, const reference::Tolerance& tolerance)
      : rewritten_(rewritten), expected_(trace(rewritten.before, rewritten.inputs).outputs()) {
    try {
      actual_ = trace(rewritten.after, rewritten.inputs).outputs();
    } catch (const Error& error) {
      failure_ = error.what();
    }
    for (std::size_t output = 0; output < expected_.size() && failure_.empty(); ++output) {
      compare(output, tolerance);
    }
  }

  /// Whether something lies outside the tolerance.
  [[nodiscard]] bool differs() const { return !failure_.empty() || !suspects_.empty(); }

  /// Forgets each difference that rounding can explain.
  void allow_for_rounding(Random& random) {
    constexpr int most_runs = 32;
    ShakenRun shaken(rewritten_, random);
    for (int run = 0; run < most_runs && !suspects_.empty(); ++run) {
      try {
        excuse(shaken(rewritten_.before), expected_);
        excuse(shaken(rewritten_.after), actual_);
        if (run == 0 && shaken.may_have_overflowed()) {
          // A fused operator works in a wider type than its parts, and may overflow later.
          excuse(shaken(decomposed(rewritten_.before)), expected_);
          excuse(shaken(decomposed(rewritten_.after)), actual_);
        }
      } catch (const Error&) {
        // Rounding decides whether it runs at all, as where it makes an index.
        suspects_.clear();
      }
      if (shaken.left_range()) suspects_.clear();
      if (!shaken.rounded()) break;
    }
  }

  /// One line. @pre differs()
  [[nodiscard]] std::string description() const {
    if (!failure_.empty()) return failure_;
    const Suspect& first = suspects_.front();
    const auto spelt = [&](const Tensor& tensor) {
      if (tensor.dtype() == DType::uint64)
        return join_text(tensor.values<std::uint64_t>()[first.at]);
      if (!is_float(tensor.dtype())) return join_text(tensor.values<std::int64_t>()[first.at]);
      return tensor.dtype() == DType::float64 ? join_text(tensor.values<double>()[first.at])
                                              : join_text(tensor.values<float>()[first.at]);
    };
    return join_text("element ", first.at, " of ", rewritten_.before.output_name(first.output),
                     " was ", spelt(expected_[first.output]), " and becomes ",
                     spelt(actual_[first.output]));
  }

 private:
  struct Suspect {
    std::size_t output;
    std::size_t at;
    double excess;  ///< Over the tolerance.
  };

  template <class T>
  static std::vector<double> distances_as(const Tensor& a, const Tensor& b) {
    const std::vector<T> first = a.values<T>();
    const std::vector<T> second = b.values<T>();
    std::vector<double> apart(first.size());
    for (std::size_t at = 0; at < apart.size(); ++at) {
      apart[at] = distance_between(first[at], second[at]);
    }
    return apart;
  }

  static std::vector<double> distances(const Tensor& a, const Tensor& b) {
    return is_float(a.dtype()) ? distances_as<double>(a, b) : distances_as<std::int64_t>(a, b);
  }

  void compare(std::size_t output, reference::Tolerance tolerance) {
    const Tensor& actual = actual_[output];
    const Tensor& expected = expected_[output];
    if (actual == expected) return;
    if (actual.type() != expected.type()) {
      failure_ = join_text(rewritten_.before.output_name(output), " was ", expected.type(),
                           " and becomes ", actual.type());
      return;
    }
    const std::vector<double> got = actual.values<double>();
    const std::vector<double> wanted = expected.values<double>();
    const auto size = [](double x) { return std::isfinite(x) ? std::abs(x) : 0; };
    double largest = 0;
    for (const double x : wanted) largest = std::max(largest, size(x));
    if (!is_float(expected.dtype())) {
      // A share may let a quantised byte be off by one. Larger integers do not round.
      largest = std::min(largest, 255.0);
    } else if (size_of(expected.dtype()) == 2) {
      tolerance.share_of_largest = std::max(tolerance.share_of_largest, 0.03);
    }
    // Regrouping arithmetic changes which infinities meet, and so which turn into NaN.
    const bool regrouped =
        rewritten_.after.producer(rewritten_.after.output(output)) != NodeId::none;
    const std::vector<double> apart = distances(actual, expected);
    for (std::size_t at = 0; at < apart.size(); ++at) {
      const bool both_lost = !std::isfinite(got[at]) && !std::isfinite(wanted[at]);
      if (regrouped && both_lost && std::isnan(got[at] * wanted[at])) continue;
      const double allowed = tolerance.atol + (tolerance.rtol * size(wanted[at])) +
                             (tolerance.share_of_largest * largest);
      if (apart[at] > allowed) suspects_.push_back({output, at, apart[at] - allowed});
    }
  }

  void excuse(const Tensors& shaken, const Tensors& steady) {
    constexpr double margin = 4;
    for (std::size_t output = 0; output < steady.size(); ++output) {
      if (shaken[output].type() != steady[output].type()) stuck();
      const std::vector<double> moved = distances(shaken[output], steady[output]);
      std::erase_if(suspects_, [&](const Suspect& suspect) {
        return suspect.output == output && suspect.excess <= margin * moved[suspect.at];
      });
    }
  }

  Rewritten rewritten_;
  Tensors expected_;
  Tensors actual_;
  std::string failure_;
  std::vector<Suspect> suspects_;
};

}  // namespace fusile::detail::checking

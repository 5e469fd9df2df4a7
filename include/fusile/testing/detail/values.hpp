#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <variant>
#include <vector>

#include "fusile/graph/graph.hpp"
#include "fusile/support/random.hpp"

namespace fusile::detail::checking {

struct FloatFormat {
  int exponent_bits;
  int digits;  ///< With the one that is not stored.

  /// Every finite number lies below two to this power.
  [[nodiscard]] int top() const { return 1 << (exponent_bits - 1); }
  [[nodiscard]] double epsilon() const { return std::ldexp(1.0, 1 - digits); }
  [[nodiscard]] double least() const { return std::ldexp(epsilon(), 2 - top()); }
};

/// @pre is_float(dtype)
inline FloatFormat format_of(DType dtype) {
  if (dtype == DType::float16) return {5, 11};
  if (dtype == DType::bfloat16) return {8, 8};
  return dtype == DType::float32 ? FloatFormat{8, 24} : FloatFormat{11, 53};
}

/// Values of the size that a well-behaved network has.
inline Tensor ordinary_tensor(Random& random, DType dtype, const Extents& extents, bool positive) {
  const bool above_zero = positive || (is_integer(dtype) && !is_signed_integer(dtype));
  const double high = is_float(dtype) ? 2 : 9;
  return random_tensor(random, dtype, extents, above_zero ? high / 8 : -high, high);
}

/// Adds the finite numbers that the graph's attributes and constants name: there it may bend.
inline void add_landmarks(const Graph& graph, std::vector<double>& landmarks) {
  constexpr std::size_t most_of_one_constant = 4;
  for (const NodeId node : graph.sorted_nodes()) {
    for (const auto& [name, attribute] : graph.attributes(node)) {
      if (const auto* real = std::get_if<double>(&attribute.value())) landmarks.push_back(*real);
    }
    for (const ValueId operand : graph.operands(node)) {
      const Constant* constant = operand == ValueId::none ? nullptr : graph.constant(operand);
      if (constant == nullptr || constant->size() > Constant::small_size) continue;
      std::vector<double> elements = constant->evaluate().values<double>();
      elements.resize(std::min(elements.size(), most_of_one_constant));
      landmarks.insert(landmarks.end(), elements.begin(), elements.end());
    }
  }
  std::erase_if(landmarks, [](double x) { return !std::isfinite(x); });
}

/// One draw of the values at which rules go wrong. All its tensors are of one style, and share a
/// few numbers, so that they tie with each other.
class HardValues {
 public:
  HardValues(Random& random, const std::vector<double>& landmarks, bool non_finite)
      : random_(&random),
        landmarks_(&landmarks),
        non_finite_(non_finite),
        style_(
            random.pick(std::array{Style::shared, Style::shared, Style::shared, Style::sprinkled,
                                   Style::sprinkled, Style::scaled, Style::round, Style::mixed})),
        scale_(std::pow(10, random.chance(0.7) ? random.real(0.5, 3) : random.real(-8, 12))) {
    for (auto left = random.integer(1, 4); left > 0; --left) {
      reals_.push_back(real());
      integers_.push_back(integer());
      if (random.chance(0.15)) reals_.push_back(-reals_.back());
    }
  }

  Tensor tensor(DType dtype, const Extents& extents) {
    const Tensor ordinary = ordinary_tensor(*random_, dtype, extents, false);
    if (dtype == DType::boolean) {
      return style_ == Style::shared && random_->chance(0.5)
                 ? Tensor(dtype, extents,
                          std::vector<double>(ordinary.size(), random_->chance(0.5)))
                 : ordinary;
    }
    if (!is_float(dtype)) {
      return {dtype, extents,
              styled(ordinary.values<std::int64_t>(), integers_, &HardValues::integer)};
    }
    std::vector<double> elements = styled(ordinary.values<double>(), reals_, &HardValues::real);
    const double largest = largest_finite(dtype);
    for (double& x : elements) x = std::isfinite(x) ? std::clamp(x, -largest, largest) : x;
    return {dtype, extents, elements};
  }

  /// For a weight or an attribute: finite, and far from the ends of float32's range.
  double moderate() {
    if (random_->chance(0.5)) return round_number();
    return static_cast<float>(sign() * std::pow(10, random_->real(-3, 3)));
  }

  std::int64_t integer() {
    const std::int64_t step = random_->integer(-1, 1);
    const auto beside = [&](std::uint64_t base) {
      return static_cast<std::int64_t>((random_->chance(0.5) ? base : 0 - base) + step);
    };
    switch (random_->integer(0, 4)) {
      case 0: return random_->integer(-2, 2);
      case 1: return beside(convert<std::int64_t>(landmark()));
      case 2:
        return beside(1ULL << random_->pick(std::array{7, 8, 11, 15, 16, 24, 31, 32, 53, 63}));
      case 3: return beside(1ULL << random_->integer(2, 62));
      default: return beside(random_->bits() >> random_->integer(0, 60));
    }
  }

 private:
  enum class Style : std::uint8_t { shared, sprinkled, scaled, round, mixed };

  template <class T>
  std::vector<T> styled(std::vector<T> elements, const std::vector<T>& shared,
                        T (HardValues::*fresh)()) {
    const double share = std::max(0.05, 1.0 / static_cast<double>(elements.size() + 1));
    for (T& x : elements) {
      switch (style_) {
        case Style::shared: x = random_->pick(shared); break;
        case Style::sprinkled: x = random_->chance(share) ? random_->pick(shared) : x; break;
        case Style::scaled: x = convert<T>(static_cast<double>(x) * scale_); break;
        case Style::round: x = convert<T>(round_number()); break;
        case Style::mixed: x = (this->*fresh)(); break;
      }
    }
    return elements;
  }

  double sign() { return random_->chance(0.5) ? 1 : -1; }

  /// Arithmetic on these is exact, so ties survive it.
  double round_number() {
    return static_cast<double>(random_->integer(-6, 6)) / random_->pick(std::array{1, 2, 2, 4});
  }

  double landmark() { return landmarks_->empty() ? 1 : random_->pick(*landmarks_); }

  double near_landmark() {
    double x = landmark();
    if (random_->chance(0.3)) {
      const double other = random_->chance(0.5) ? landmark() : round_number();
      x = random_->pick(std::array{x + other, x * other, x == 0 ? other : other / x});
    }
    if (random_->chance(0.25)) x = -x;
    if (random_->chance(0.5)) return x;
    return x + (sign() * (x == 0 ? 1 : x) * std::pow(10, random_->real(-7, 0.3)));
  }

  double real() {
    const DType dtype = random_->pick(std::array{DType::float32, DType::float64, DType::float16});
    switch (random_->integer(0, non_finite_ ? 12 : 9)) {
      case 0: return sign() * 0.0;
      case 1:
      case 2: return round_number();
      case 3:
      case 4:
      case 5: return near_landmark();
      case 6: return sign() * std::pow(10, random_->real(0, 4));
      case 7: return sign() * std::pow(10, random_->real(-38, 38));
      case 8: return static_cast<double>(integer());
      case 9:
        return sign() * (random_->chance(0.5) ? largest_finite(dtype) : format_of(dtype).least());
      case 10: return std::numeric_limits<double>::quiet_NaN();
      default: return sign() * HUGE_VAL;
    }
  }

  Random* random_;
  const std::vector<double>* landmarks_;
  bool non_finite_;
  Style style_;
  double scale_;
  std::vector<double> reals_;
  std::vector<std::int64_t> integers_;
};

}  // namespace fusile::detail::checking

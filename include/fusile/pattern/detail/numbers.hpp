#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <variant>
#include <vector>

#include "fusile/graph/concepts.hpp"

namespace fusile::detail::matching {

/// The elements of a constant, a numeric attribute or a list of dimensions, read in place.
class Numbers {
 public:
  Numbers() = default;

  explicit Numbers(const Tensor& tensor)
      : Numbers(tensor.dtype(), tensor.bytes().data(), static_cast<std::size_t>(tensor.size())) {
    if (is_compact(dtype_)) *this = Numbers();
  }

  explicit Numbers(std::span<const Dim> dims) : Numbers(DType::int64, nullptr, dims.size()) {
    dims_ = dims.data();
  }

  explicit Numbers(const Attribute& attribute) {
    const Attribute::Value& value = attribute.value();
    if (const auto* integer = std::get_if<std::int64_t>(&value)) {
      *this = {DType::int64, integer, 1};
    } else if (const auto* real = std::get_if<double>(&value)) {
      *this = {DType::float64, real, 1};
    } else if (const auto* integers = std::get_if<Extents>(&value)) {
      *this = {DType::int64, integers->data(), integers->size()};
    } else if (const auto* reals = std::get_if<std::vector<double>>(&value)) {
      *this = {DType::float64, reals->data(), reals->size()};
    } else if (const auto* tensor = std::get_if<Tensor>(&value)) {
      *this = Numbers(*tensor);
      return;
    }
    // Files keep real attributes in single precision.
    if (dtype_ == DType::float64) precision_ = DType::float32;
  }

  [[gnu::always_inline]] explicit Numbers(const Constant& constant)
      : Numbers(constant.tensor() != nullptr ? Numbers(*constant.tensor()) : of_recipe(constant)) {}

  [[nodiscard]] bool known() const { return dtype_ != DType::none; }
  [[nodiscard]] bool integral() const { return known() && !is_float(dtype_); }
  [[nodiscard]] std::size_t size() const { return size_; }

  /// NaN for a symbolic dimension.
  [[nodiscard]] double real(std::size_t index) const {
    if (dims_ == nullptr) return load<double>(index);
    return dims_[index].is_static() ? static_cast<double>(dims_[index].value())
                                    : std::numeric_limits<double>::quiet_NaN();
  }

  /// @pre integral()
  [[nodiscard]] Dim dim(std::size_t index) const {
    return dims_ == nullptr ? Dim(load<std::int64_t>(index)) : dims_[index];
  }

  /// Whether there are elements, and each is `target` after rounding or within `tolerance` of it.
  [[nodiscard]] bool all_near(double target, double tolerance) const {
    const double nearest = rounded(target);
    const double slack = tolerance * (target < 0 ? -target : target);
    const bool floats = dtype_ == DType::float32;
    // A run of one number equals itself, shifted by one.
    if (floats && size_ > 1 && stored<float>(0) == nearest &&
        std::memcmp(data_, data_ + sizeof(float), (size_ - 1) * sizeof(float)) == 0) {
      return true;
    }
    for (std::size_t index = 0; index < size_; ++index) {
      const double element = floats ? stored<float>(index) : real(index);
      if (element == nearest || element == target) continue;
      const bool near = element - target < slack && target - element < slack;
      if (!near || integral()) return false;
    }
    return size_ != 0;
  }

 private:
  Numbers(DType dtype, const void* data, std::size_t size)
      : dtype_(dtype), precision_(dtype), data_(static_cast<const std::byte*>(data)), size_(size) {}

  /// A large recipe is never run for a pattern's sake, so its elements are unknown.
  [[gnu::noinline]] static Numbers of_recipe(const Constant& constant) {
    if (constant.size() > Constant::small_size) return {};
    const auto made = std::make_shared<const Tensor>(constant.evaluate());
    Numbers numbers(*made);
    numbers.evaluated_ = made;
    return numbers;
  }

  template <class T>
  [[nodiscard]] T stored(std::size_t index) const {
    std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T> bits{};
    std::memcpy(&bits, data_ + (index * sizeof bits), sizeof bits);
    return static_cast<T>(bits);
  }

  template <class To>
  [[nodiscard, gnu::noinline]] To load(std::size_t index) const {
    return visit_dtype(dtype_, [&]<class T>(T) { return convert<To>(stored<T>(index)); });
  }

  /// `target` as the elements' type holds it, unless it overflows or underflows there.
  [[nodiscard]] double rounded(double target) const {
    double nearest = target;
    if (precision_ == DType::float32) nearest = static_cast<float>(target);
    if (precision_ == DType::float16) nearest = convert<double>(convert<Float16>(target));
    if (precision_ == DType::bfloat16) nearest = convert<double>(convert<BFloat16>(target));
    const double ratio = nearest / target;
    return ratio > 0.99 && ratio < 1.01 ? nearest : target;
  }

  DType dtype_ = DType::none;
  DType precision_ = DType::none;
  const std::byte* data_ = nullptr;
  const Dim* dims_ = nullptr;
  std::size_t size_ = 0;
  std::shared_ptr<const Tensor> evaluated_;
};

template <MatchableGraph G>
Numbers numbers_of([[maybe_unused]] const G& graph, [[maybe_unused]] typename G::Value value) {
  if constexpr (GraphWithConstants<G>) {
    if (const Constant* constant = graph.constant(value)) return Numbers(*constant);
  }
  if constexpr (requires { std::span<const Dim>(*graph.dims(value)); }) {
    if (const auto* dims = graph.dims(value)) return Numbers(std::span<const Dim>(*dims));
  }
  return {};
}

/// Nothing if the numbers are symbolic, or are not what an attribute of that kind holds.
[[gnu::noinline]] inline std::optional<Attribute> as_attribute(const Numbers& numbers,
                                                               AttributeKind kind) {
  const bool single = kind == AttributeKind::integer || kind == AttributeKind::real;
  const bool integral = kind == AttributeKind::integer || kind == AttributeKind::integers;
  if (!numbers.known() || (single && numbers.size() != 1)) return std::nullopt;
  Extents integers;
  std::vector<double> reals;
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    const double real = reals.emplace_back(numbers.real(index));
    const Dim dim = numbers.integral() ? numbers.dim(index) : Dim(convert<std::int64_t>(real));
    if (!dim.is_static() || (integral && static_cast<double>(dim.value()) != real)) {
      return std::nullopt;
    }
    integers.push_back(dim.value());
  }
  if (single) return integral ? Attribute(integers.front()) : Attribute(reals.front());
  if (integral) return Attribute(std::move(integers));
  return kind == AttributeKind::reals ? std::optional<Attribute>(std::move(reals)) : std::nullopt;
}

}  // namespace fusile::detail::matching

#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "fusile/graph/graph.hpp"

// What the rules work out besides matching. All contestants share it.
namespace fusile::bench::real {

/// The elements of a constant, read in place; none unless they are `T`s and at hand.
template <class T>
struct Elements {
  const T* data = nullptr;
  std::size_t size = 0;
  std::size_t step = 1;  ///< 0 where MLIR keeps one element for all.

  T operator[](std::size_t index) const { return data[index * step]; }

  [[nodiscard]] bool all_are(T wanted) const {
    for (std::size_t index = 0; index < (step == 0 ? 1 : size); ++index) {
      if (data[index] != wanted) return false;
    }
    return size != 0;
  }
};

template <class T>
inline constexpr DType element_dtype = std::is_same_v<T, float> ? DType::float32 : DType::int64;

template <class T>
[[gnu::noinline]] Elements<T> elements_of(const Constant* constant) {
  const Tensor* tensor = constant == nullptr ? nullptr : constant->tensor();
  if (tensor == nullptr || tensor->dtype() != element_dtype<T>) return {};
  const std::span<const std::byte> bytes = tensor->bytes();
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

inline bool is_widening(DType narrow, DType wide) {
  return is_float(narrow) && is_float(wide) && size_of(wide) > size_of(narrow);
}

/// Two permutations in a row.
inline Extents composed(const auto& first, const auto& second) {
  Extents order;
  for (const std::int64_t axis : second) order.push_back(first[axis]);
  return order;
}

struct Bounds {
  float low = 0;
  float high = HUGE_VALF;
};

/// Two clips in a row, unless a bound is NaN.
inline std::optional<Bounds> merged_bounds(Bounds inner, Bounds outer) {
  if (std::isunordered(inner.low, inner.high) || std::isunordered(outer.low, outer.high)) return {};
  const auto limited = [&](float x) { return std::min(std::max(x, outer.low), outer.high); };
  return Bounds{limited(std::min(inner.low, inner.high)), limited(inner.high)};
}

/// A convolution's own pads and those of a Pad of rank 4, if that only enlarges the image.
inline std::optional<Extents> merged_pads(const auto& own, Elements<std::int64_t> added) {
  if (added.size != 8 || (added[0] | added[1] | added[4] | added[5]) != 0 ||
      (added[2] | added[3] | added[6] | added[7]) < 0) {
    return std::nullopt;
  }
  return Extents{own[0] + added[2], own[1] + added[3], own[2] + added[6], own[3] + added[7]};
}

/// A batch norm and the bias before it, as x * scale + shift for each channel.
struct Affine {
  std::vector<float> scale;
  std::vector<float> shift;

  /// `norm` holds its scale, bias, mean and variance.
  [[gnu::noinline]] Affine(const std::array<Elements<float>, 4>& norm, double epsilon,
                           Elements<float> bias)
      : scale(norm[0].size), shift(norm[0].size) {
    for (std::size_t at = 0; at < scale.size(); ++at) {
      scale[at] = norm[0][at] / std::sqrt(norm[3][at] + static_cast<float>(epsilon));
      shift[at] = (((bias.size == 0 ? 0 : bias[at]) - norm[2][at]) * scale[at]) + norm[1][at];
    }
  }
};

}  // namespace fusile::bench::real

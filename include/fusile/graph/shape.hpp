#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <string>

#include "fusile/graph/dim.hpp"
#include "fusile/graph/dtype.hpp"
#include "fusile/support/small_vector.hpp"

namespace fusile {

/// One number per axis: concrete extents, strides or coordinates.
using Extents = SmallVector<std::int64_t, 6>;

/// One possibly symbolic extent per axis.
struct Shape : SmallVector<Dim, 4> {
  // There is no constructor from a rank alone, which Clang 19 would pick for `Shape{3}` in a
  // template.
  Shape() = default;
  Shape(std::initializer_list<Dim> dims) : small_vector(dims) {}
  Shape(std::size_t rank, const Dim& each) : small_vector(rank, each) {}
  template <std::input_iterator Iterator>
  Shape(Iterator first, Iterator last) : small_vector(first, last) {}
};

inline std::int64_t element_count(const Extents& extents) {
  std::int64_t count = 1;
  for (const std::int64_t extent : extents) count = detail::checked_mul(count, extent);
  return count;
}

inline Dim element_count(const Shape& shape) {
  std::int64_t number = 1;
  Dim symbols = 1;
  for (const Dim& dim : shape) {
    if (dim.is_static()) {
      number = detail::checked_mul(number, dim.value());
    } else {
      symbols = symbols * dim;
    }
  }
  return symbols * number;
}

inline bool is_static(const Shape& shape) {
  for (const Dim& dim : shape) {
    if (!dim.is_static()) return false;
  }
  return true;
}

/// Throws if a dimension is not bound.
inline Extents to_extents(const Shape& shape) {
  Extents extents;
  for (const Dim& dim : shape) extents.push_back(dim.value());
  return extents;
}

inline Shape to_shape(const Extents& extents) { return {extents.begin(), extents.end()}; }

/// Row-major strides, in elements.
inline Extents dense_strides(const Extents& extents) {
  Extents strides(extents.size(), 1);
  for (std::size_t axis = extents.size(); axis > 1; --axis) {
    strides[axis - 2] = detail::checked_mul(strides[axis - 1], extents[axis - 1]);
  }
  return strides;
}

/// NumPy's broadcasting. Throws if the shapes disagree.
inline Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    Dim& dim = result[result.size() - shorter.size() + axis];
    const Dim& other = shorter[axis];
    if (dim.is_static() && other.is_static() && dim != other && dim != 1 && other != 1) {
      detail::fail(ErrorKind::bad_graph, "shapes ", a, " and ", b, " do not broadcast");
    }
    dim = broadcast(dim, other);
  }
  return result;
}

/// Steps `index` to the next row-major position within `extents`; false once it wraps around.
inline bool next_index(Extents& index, const Extents& extents) {
  for (std::size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < extents[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

struct TensorType {
  DType dtype = DType::none;
  Shape shape;

  [[nodiscard]] std::size_t rank() const { return shape.size(); }
  friend bool operator==(const TensorType&, const TensorType&) = default;
};

inline std::string to_string(const TensorType& type) {
  return detail::join_text(type.dtype, type.shape);
}

}  // namespace fusile

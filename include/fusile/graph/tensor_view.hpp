#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

#include "fusile/graph/compact.hpp"
#include "fusile/graph/shape.hpp"

namespace fusile {

/// A rectangular part of a tensor.
struct Box {
  Extents origin;
  Extents extents;

  friend bool operator==(const Box&, const Box&) = default;
};

/// A strided window on elements that something else owns. The data need not be aligned.
template <class Byte>
  requires std::is_same_v<std::remove_const_t<Byte>, std::byte>
struct BasicTensorView {
  Byte* data = nullptr;
  DType dtype = DType::none;
  Extents extents;
  Extents strides;  ///< In elements; 0 repeats, and a negative stride reverses.

  [[nodiscard]] std::size_t rank() const { return extents.size(); }
  [[nodiscard]] std::int64_t size() const { return element_count(extents); }

  [[nodiscard]] Byte* at(const Extents& index) const {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
    return data + (offset * size_of(dtype));
  }

  [[nodiscard]] BasicTensorView part(const Box& box) const {
    return {element_count(box.extents) == 0 ? data : at(box.origin), dtype, box.extents, strides};
  }

  /// The same elements, repeated as NumPy's broadcasting would. @pre they broadcast to `target`
  [[nodiscard]] BasicTensorView broadcast_to(const Extents& target) const {
    Extents repeated(target.size(), 0);
    for (std::size_t axis = 0; axis < rank(); ++axis) {
      if (extents[axis] != 1) repeated[target.size() - rank() + axis] = strides[axis];
    }
    return {data, dtype, target, repeated};
  }

  operator BasicTensorView<const std::byte>() const
    requires(!std::is_const_v<Byte>)
  {
    return {data, dtype, extents, strides};
  }
};

using TensorView = BasicTensorView<const std::byte>;
using MutableTensorView = BasicTensorView<std::byte>;

namespace detail {

/// Moves `count` elements; the steps are in bytes. A compact type on either side goes through
/// double.
class RowMover {
 public:
  using Move = void (*)(const std::byte* from, Bytes from_step, std::byte* to, Bytes to_step,
                        std::int64_t count);

  RowMover(Move move, DType compact_from = DType::none, DType compact_to = DType::none)
      : move_(move), from_(compact_from), to_(compact_to) {}

  void operator()(const std::byte* from, Bytes from_step, std::byte* to, Bytes to_step,
                  std::int64_t count) const {
    if (from_ == to_) return move_(from, from_step, to, to_step, count);
    for (std::int64_t i = 0; i < count; ++i)
      move_compact(from + (i * from_step), to + (i * to_step));
  }

 private:
  [[gnu::noinline]] void move_compact(const std::byte* from, std::byte* to) const {
    double value = 0;
    if (from_ != DType::none) {
      value = decode_compact(from_, std::to_integer<unsigned>(*from));
      move_(reinterpret_cast<const std::byte*>(&value), 0, to, 0, 1);
    } else {
      move_(from, 0, reinterpret_cast<std::byte*>(&value), 0, 1);
      *to = std::byte{encode_compact(to_, value)};
    }
  }

  Move move_;
  DType from_;
  DType to_;
};

template <Element From, Element To>
void move_row(const std::byte* from, Bytes from_step, std::byte* to, Bytes to_step,
              std::int64_t count) {
  if (count == 0) return;
  // A file may store true as any non-zero byte.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, std::uint8_t, From>;
  if constexpr (std::is_same_v<Stored, To>) {
    if (from_step == sizeof(To) && to_step == sizeof(To)) {
      std::memmove(to, from, static_cast<std::size_t>(count) * sizeof(To));
      return;
    }
  }
  for (std::int64_t i = 0; i < count; ++i) {
    Stored stored{};
    std::memcpy(&stored, from + (i * from_step), sizeof stored);
    const To converted = convert<To>(static_cast<From>(stored));
    std::memcpy(to + (i * to_step), &converted, sizeof converted);
  }
}

template <Element To>
RowMover mover_to(DType from) {
  if (is_compact(from)) return {move_row<double, To>, from};
  return visit_dtype(from, []<class From>(From) -> RowMover { return move_row<From, To>; });
}

template <Element From>
RowMover mover_from(DType to) {
  if (is_compact(to)) return {move_row<From, double>, DType::none, to};
  return visit_dtype(to, []<class To>(To) -> RowMover { return move_row<From, To>; });
}

[[gnu::noinline]] inline void move_rows(const TensorView& from, const MutableTensorView& to,
                                        RowMover mover) {
  if (from.extents != to.extents) {
    fail(ErrorKind::bad_argument, "cannot copy ", from.extents, " elements into ", to.extents);
  }
  if (to.size() == 0) return;
  // Trailing axes that are contiguous on both sides make one long row.
  Extents outer = to.extents;
  std::int64_t count = 1;
  std::int64_t from_step = 1;
  std::int64_t to_step = 1;
  for (; !outer.empty(); outer.pop_back()) {
    const std::size_t axis = outer.size() - 1;
    if (count == 1) {
      from_step = from.strides[axis];
      to_step = to.strides[axis];
    } else if (outer[axis] != 1 &&
               (from.strides[axis] != from_step * count || to.strides[axis] != to_step * count)) {
      break;
    }
    count *= outer[axis];
  }
  Extents index(outer.size(), 0);
  do {
    mover(from.at(index), from_step * size_of(from.dtype), to.at(index),
          to_step * size_of(to.dtype), count);
  } while (next_index(index, outer));
}

}  // namespace detail

/// Copies between views of one element type and equal extents.
inline void copy(const TensorView& from, const MutableTensorView& to) {
  using detail::move_row;
  if (from.dtype != to.dtype) {
    detail::fail(ErrorKind::bad_argument, "cannot copy ", from.dtype, " into ", to.dtype);
  }
  const Bytes size = size_of(to.dtype);
  detail::move_rows(from, to,
                    size == 1   ? move_row<std::uint8_t, std::uint8_t>
                    : size == 2 ? move_row<std::uint16_t, std::uint16_t>
                    : size == 4 ? move_row<std::uint32_t, std::uint32_t>
                                : move_row<std::uint64_t, std::uint64_t>);
}

/// The elements in row-major order, converted to `T`.
template <Element T>
  requires(!std::is_same_v<T, bool>)
[[nodiscard]] std::vector<T> read(const TensorView& view) {
  std::vector<T> values(static_cast<std::size_t>(view.size()));
  const auto mover = detail::mover_to<T>(view.dtype);
  detail::move_rows(view,
                    {reinterpret_cast<std::byte*>(values.data()), dtype_of<T>, view.extents,
                     dense_strides(view.extents)},
                    mover);
  return values;
}

/// Stores row-major `values`, converted to the view's element type.
template <Element T>
  requires(!std::is_same_v<T, bool>)
void write(const MutableTensorView& view, const std::vector<T>& values) {
  if (static_cast<std::int64_t>(values.size()) != view.size()) {
    detail::fail(ErrorKind::bad_argument, values.size(), " values do not fill ", view.extents);
  }
  const auto mover = detail::mover_from<T>(view.dtype);
  detail::move_rows({reinterpret_cast<const std::byte*>(values.data()), dtype_of<T>, view.extents,
                     dense_strides(view.extents)},
                    view, mover);
}

}  // namespace fusile

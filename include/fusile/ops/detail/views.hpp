#pragma once

#include <functional>

#include "fusile/ops/detail/base.hpp"

// Arithmetic happens in three types only: double, and for integers these two.
namespace fusile {
extern template std::vector<double> read<double>(const TensorView&);
extern template std::vector<std::int64_t> read<std::int64_t>(const TensorView&);
extern template std::vector<std::uint64_t> read<std::uint64_t>(const TensorView&);
extern template void write<double>(const MutableTensorView&, const std::vector<double>&);
extern template void write<std::int64_t>(const MutableTensorView&,
                                         const std::vector<std::int64_t>&);
extern template void write<std::uint64_t>(const MutableTensorView&,
                                          const std::vector<std::uint64_t>&);
}  // namespace fusile

namespace fusile::detail::kit {

/// Calls `work(T{})` with the type `T` in which elements of `dtype` are computed.
void with_wide_type(DType dtype, const auto& work) {
  if (is_float(dtype) || is_compact(dtype)) {
    work(double{});
  } else if (dtype == DType::uint64) {
    work(std::uint64_t{});
  } else {
    work(std::int64_t{});
  }
}

template <class T>
TensorView dense_view(const std::vector<T>& values, const Extents& extents) {
  return {reinterpret_cast<const std::byte*>(values.data()), dtype_of<T>, extents,
          dense_strides(extents)};
}

/// Axis `i` of the result is axis `order[i]` of `view`.
TensorView permuted(const TensorView& view, const Axes& order);
MutableTensorView permuted(const MutableTensorView& view, const Axes& order);
/// The order that moves `axes` to the end, so that reading gives rows along them.
Axes axes_last(std::size_t rank, const Axes& axes);
/// The order that moves `axes` to the front.
Axes axes_first(std::size_t rank, const Axes& axes);
/// What is left once the leading axes are fixed at `index`.
TensorView slice_at(const TensorView& view, const Extents& index);
MutableTensorView slice_at(const MutableTensorView& view, const Extents& index);
/// `count` positions along `axis`, from `start`.
TensorView sliced(const TensorView& view, std::size_t axis, std::int64_t start, std::int64_t count);
MutableTensorView sliced(const MutableTensorView& view, std::size_t axis, std::int64_t start,
                         std::int64_t count);
/// A vector or scalar, made to broadcast along `axis` of a tensor of `rank`.
TensorView along_axis(const TensorView& vector, std::size_t axis, std::size_t rank);

/// Copies in row-major order between views of equal size but any shapes.
void copy_reshaped(const TensorView& from, const MutableTensorView& to);
/// Copies to each position of `to` the element of `from` that `pick` gives along each axis, both
/// counted in the whole tensors. Skips the positions for which it gives a negative number.
void copy_picked(const InputTile& from, const OutputTile& to,
                 const std::function<std::int64_t(std::size_t axis, std::int64_t at)>& pick);
/// Copies between views of equal extents but any types.
void copy_converted(const TensorView& from, const MutableTensorView& to);
void fill(const MutableTensorView& view, double value);
/// @pre `element` has one element, of the view's type
void fill(const MutableTensorView& view, const TensorView& element);

/// An operand's elements; none if it is absent.
Integers integers_of(const Call& call, std::size_t operand);
/// An operand's only element, or `fallback` if it is absent.
double scalar_of(const Call& call, std::size_t operand, double fallback = 0);
/// An operand broadcast to `extents`, or else `fallback` that many times.
Reals broadcast_reals(const Call& call, std::size_t operand, const Extents& extents,
                      double fallback = 0);

}  // namespace fusile::detail::kit

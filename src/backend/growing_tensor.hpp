#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "fusile/graph/tensor.hpp"

namespace fusile::detail {

/// A tensor with room along one axis, so that rows are added without moving those that it has.
class GrowingTensor {
 public:
  /// With room for `rows`, if that is more than `first` has. Pages count only once they are used.
  GrowingTensor(const Tensor& first, std::size_t axis, std::int64_t rows);

  /// If the room runs out, it doubles.
  void append(const Tensor& rows);

  /// The rows and then zeros, up to a multiple of `Flow::Variable::granule`.
  [[nodiscard]] Tensor room() const { return Tensor::borrow(dtype_, room_, elements_); }
  /// Has the extents of the rows so far. Its elements mean nothing.
  [[nodiscard]] Tensor outline() const { return Tensor::borrow(dtype_, extents_, elements_); }

 private:
  void reserve(std::int64_t rows);
  [[nodiscard]] MutableTensorView rows(std::int64_t first, std::int64_t count) const;

  DType dtype_;
  std::size_t axis_;
  Extents extents_;
  Extents room_;
  std::shared_ptr<std::byte> elements_;
};

}  // namespace fusile::detail

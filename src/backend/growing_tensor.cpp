#include "growing_tensor.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "fusile/program/flow.hpp"

namespace fusile::detail {

GrowingTensor::GrowingTensor(const Tensor& first, std::size_t axis, std::int64_t rows)
    : dtype_(first.dtype()), axis_(axis), extents_(first.extents()), room_(extents_) {
  extents_[axis] = 0;
  reserve(std::max(rows, room_[axis]));
  append(first);
}

void GrowingTensor::append(const Tensor& rows) {
  Extents fitting = extents_;
  if (rows.extents().size() == fitting.size()) fitting[axis_] = rows.extents()[axis_];
  if (rows.dtype() != dtype_ || rows.extents() != fitting)
    fail(ErrorKind::bad_argument, rows.type(), " cannot be appended to ", dtype_, extents_);
  const std::int64_t length = extents_[axis_] + fitting[axis_];
  if (length > room_[axis_]) reserve(std::max(length, 2 * room_[axis_]));
  if (rows.size() != 0) copy(rows.view(), this->rows(extents_[axis_], fitting[axis_]));
  extents_[axis_] = length;
}

void GrowingTensor::reserve(std::int64_t rows) {
  Extents room = room_;
  room[axis_] = round_up(std::max<std::int64_t>(rows, 1), Flow::Variable::granule);
  const Bytes size = dense_size(dtype_, room);
  std::shared_ptr<std::byte> zeros(static_cast<std::byte*>(std::calloc(size + 1, 1)), std::free);
  if (zeros == nullptr) fail(ErrorKind::does_not_fit, "cannot allocate ", size_text(size));
  const GrowingTensor old = *this;
  room_ = std::move(room);
  elements_ = std::move(zeros);
  if (element_count(extents_) != 0)
    copy(old.rows(0, extents_[axis_]), this->rows(0, extents_[axis_]));
}

MutableTensorView GrowingTensor::rows(std::int64_t first, std::int64_t count) const {
  MutableTensorView view{elements_.get(), dtype_, room_, dense_strides(room_)};
  view.data += first * view.strides[axis_] * size_of(dtype_);
  view.extents[axis_] = count;
  return view;
}

}  // namespace fusile::detail

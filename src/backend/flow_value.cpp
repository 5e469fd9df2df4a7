#include "flow_value.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <range/v3/algorithm/equal.hpp>

#include "fusile/backend/run_memory.hpp"
#include "fusile/program/flow.hpp"

namespace fusile::detail {

TensorView FlowValue::view() const {
  TensorView used = stored_.view();
  used.extents = extents_;
  return used;
}

Tensor FlowValue::within(const Extents& room) const {
  if (stored_.extents() == room) return stored_;
  if (!ranges::equal(extents_, room, std::less_equal()))
    fail(ErrorKind::bad_argument, "a tensor of shape ", extents_, " does not fit ", room);
  Tensor tensor = Tensor::uninitialized(dtype(), room);
  MutableTensorView start = tensor.mutable_view();
  start.extents = extents_;
  if (start.size() != 0) copy_tile(view(), start);
  return tensor;
}

FlowValue FlowValue::appended(const FlowValue& rows, std::size_t axis,
                              std::int64_t capacity) const {
  Extents fitting = extents_;
  const bool has_axis = axis < fitting.size() && rows.extents().size() == fitting.size();
  if (has_axis) fitting[axis] = rows.extents()[axis];
  if (!has_axis || rows.dtype() != dtype() || rows.extents() != fitting) {
    fail(ErrorKind::bad_argument, rows.dtype(), rows.extents(), " cannot be appended to ", dtype(),
         extents_);
  }
  const std::int64_t length = extents_[axis] + fitting[axis];
  const bool in_place = growth_ && growth_->axis == axis && growth_->filled == extents_[axis] &&
                        length <= stored_.extents()[axis];
  FlowValue longer = in_place ? *this : emptied_with_room(axis, capacity_for(length, capacity));
  if (!in_place) longer.add_rows(*this);
  longer.add_rows(rows);
  return longer;
}

FlowValue FlowValue::emptied_with_room(std::size_t axis, std::int64_t capacity) const {
  Extents room = extents_;
  room[axis] = room_above(capacity);
  constexpr Bytes line = 64;
  const Bytes size = checked_add(dense_size(dtype(), room), line);
  const std::shared_ptr<std::byte> zeros(static_cast<std::byte*>(std::calloc(size, 1)), std::free);
  if (zeros == nullptr) fail(ErrorKind::does_not_fit, "cannot allocate ", size_text(size));
  std::byte* start = zeros.get() + (-reinterpret_cast<std::uintptr_t>(zeros.get()) % line);
  FlowValue empty(Tensor::borrow(dtype(), std::move(room), {zeros, start}), extents_);
  empty.extents_[axis] = 0;
  empty.growth_ = std::make_shared<Growth>(Growth{start, axis, capacity});
  return empty;
}

void FlowValue::add_rows(const FlowValue& rows) {
  const std::size_t axis = growth_->axis;
  MutableTensorView end{growth_->elements, dtype(), rows.extents(),
                        dense_strides(stored_.extents())};
  end.data += extents_[axis] * end.strides[axis] * size_of(dtype());
  if (end.size() != 0) copy_tile(rows.view(), end);
  growth_->filled = extents_[axis] += rows.extents()[axis];
}

std::vector<Tensor> dense_tensors(const FlowValues& values) {
  std::vector<Tensor> tensors;
  tensors.reserve(values.size());
  for (const FlowValue& value : values) tensors.push_back(value.dense());
  return tensors;
}

}  // namespace fusile::detail

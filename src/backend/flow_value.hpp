#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "fusile/graph/tensor.hpp"

namespace fusile::detail {

/// A tensor that may lie at the start of a larger one, as a bounded plan reads and writes it. Its
/// elements never change, though rows may be added after them.
class FlowValue {
 public:
  FlowValue() = default;
  explicit FlowValue(Tensor dense) : extents_(dense.extents()), stored_(std::move(dense)) {}
  FlowValue(Tensor stored, Extents extents)
      : extents_(std::move(extents)), stored_(std::move(stored)) {}

  [[nodiscard]] DType dtype() const { return stored_.dtype(); }
  [[nodiscard]] const Extents& extents() const { return extents_; }
  [[nodiscard]] const Tensor& stored() const { return stored_; }
  /// The rows that an append has made room for, or 0.
  [[nodiscard]] std::int64_t capacity() const { return growth_ ? growth_->capacity : 0; }

  /// At the start of a tensor of those extents. It is copied only if it does not lie so already.
  [[nodiscard]] Tensor within(const Extents& room) const;
  [[nodiscard]] Tensor dense() const { return within(extents_); }

  /// With `rows` after its own. They go in place if there is room, and no others have gone there.
  /// New room is for `capacity` rows, and its pages count only once they are used.
  [[nodiscard]] FlowValue appended(const FlowValue& rows, std::size_t axis,
                                   std::int64_t capacity) const;

 private:
  /// What all values in one room share.
  struct Growth {
    std::byte* elements = nullptr;
    std::size_t axis = 0;
    std::int64_t capacity = 0;
    std::int64_t filled = 0;
  };

  [[nodiscard]] TensorView view() const;
  [[nodiscard]] FlowValue emptied_with_room(std::size_t axis, std::int64_t capacity) const;
  void add_rows(const FlowValue& rows);

  Extents extents_;
  Tensor stored_;
  std::shared_ptr<Growth> growth_;
};

using FlowValues = std::vector<FlowValue>;

[[nodiscard]] inline FlowValues flow_values(const std::vector<Tensor>& tensors) {
  return {tensors.begin(), tensors.end()};
}

[[nodiscard]] std::vector<Tensor> dense_tensors(const FlowValues& values);

}  // namespace fusile::detail

#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "fusile/graph/tensor_view.hpp"
#include "fusile/support/allocation.hpp"
#include "fusile/support/random.hpp"

namespace fusile {

class Tensor;

namespace detail {

/// The tensor's elements, which this keeps alive and unchanged.
inline std::shared_ptr<const std::byte> elements_of(const Tensor& tensor);

inline Bytes dense_size(DType dtype, const Extents& extents) {
  for (const std::int64_t extent : extents) {
    if (extent < 0) fail(ErrorKind::bad_argument, "shape ", extents, " has a negative extent");
  }
  return checked_mul(element_count(extents), size_of(dtype));
}

}  // namespace detail

/// A dense row-major tensor. Copies share their elements until one of them is written to.
class Tensor {
 public:
  /// The absent tensor, of type `DType::none`.
  Tensor() = default;

  /// Zeros.
  Tensor(DType dtype, Extents extents) : Tensor(uninitialized(dtype, std::move(extents))) {
    std::memset(data_.get(), 0, bytes().size());
  }

  /// Row-major `values`, converted to `dtype`.
  template <Element T>
  Tensor(DType dtype, Extents extents, const std::vector<T>& values)
      : Tensor(uninitialized(dtype, std::move(extents))) {
    if (std::ssize(values) != size()) {
      detail::fail(ErrorKind::bad_argument, values.size(), " values do not fill ", extents_);
    }
    detail::mover_from<T>(dtype)(reinterpret_cast<const std::byte*>(values.data()), sizeof(T),
                                 data_.get(), size_of(dtype), std::ssize(values));
  }

  /// A dense copy.
  explicit Tensor(const TensorView& view) : Tensor(uninitialized(view.dtype, view.extents)) {
    copy(view, {data_.get(), dtype_, extents_, dense_strides(extents_)});
  }

  static Tensor uninitialized(DType dtype, Extents extents) {
    Tensor tensor;
    tensor.data_ = detail::allocate_bytes(detail::dense_size(dtype, extents));
    tensor.dtype_ = dtype;
    tensor.extents_ = std::move(extents);
    return tensor;
  }

  /// Refers to `data`, such as part of a mapped file, without copying or ever writing to it.
  static Tensor borrow(DType dtype, Extents extents, const std::shared_ptr<const std::byte>& data) {
    Tensor tensor;
    detail::dense_size(dtype, extents);
    tensor.dtype_ = dtype;
    tensor.extents_ = std::move(extents);
    tensor.data_ = std::const_pointer_cast<std::byte>(data);
    tensor.borrowed_ = true;
    return tensor;
  }

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Extents& extents() const { return extents_; }
  [[nodiscard]] TensorType type() const { return {dtype_, to_shape(extents_)}; }
  [[nodiscard]] std::int64_t size() const { return element_count(extents_); }

  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {data_.get(), static_cast<std::size_t>(size() * size_of(dtype_))};
  }

  [[nodiscard]] TensorView view() const {
    return {data_.get(), dtype_, extents_, dense_strides(extents_)};
  }

  /// Valid until the tensor is copied or destroyed.
  [[nodiscard]] MutableTensorView mutable_view() {
    if (borrowed_ || data_.use_count() > 1) *this = Tensor(view());
    return {data_.get(), dtype_, extents_, dense_strides(extents_)};
  }

  /// The elements, converted to `T`.
  template <Element T>
  [[nodiscard]] std::vector<T> values() const {
    std::vector<T> elements(static_cast<std::size_t>(size()));
    detail::mover_to<T>(dtype_)(data_.get(), size_of(dtype_),
                                reinterpret_cast<std::byte*>(elements.data()), sizeof(T),
                                std::ssize(elements));
    return elements;
  }

  /// The same elements under other extents.
  [[nodiscard]] Tensor reshaped(Extents extents) const {
    if (element_count(extents) != size()) {
      detail::fail(ErrorKind::bad_argument, "cannot reshape ", extents_, " to ", extents);
    }
    Tensor tensor = *this;
    tensor.extents_ = std::move(extents);
    return tensor;
  }

  /// Equal types, extents and bits.
  friend bool operator==(const Tensor& a, const Tensor& b) {
    return a.dtype_ == b.dtype_ && a.extents_ == b.extents_ &&
           (a.bytes().empty() || std::memcmp(a.data_.get(), b.data_.get(), a.bytes().size()) == 0);
  }

 private:
  friend std::shared_ptr<const std::byte> detail::elements_of(const Tensor& tensor);

  DType dtype_ = DType::none;
  bool borrowed_ = false;
  Extents extents_;
  std::shared_ptr<std::byte> data_;
};

inline std::shared_ptr<const std::byte> detail::elements_of(const Tensor& tensor) {
  return tensor.data_;
}

/// Uniform in [low, high), then converted to `dtype`.
inline Tensor random_tensor(Random& random, DType dtype, const Extents& extents, double low = -1,
                            double high = 1) {
  std::vector<double> values(static_cast<std::size_t>(detail::dense_size(DType::uint8, extents)));
  for (double& value : values) {
    value = dtype == DType::boolean ? random.real(-1, 1) > 0 : random.real(low, high);
  }
  return {dtype, extents, values};
}

}  // namespace fusile

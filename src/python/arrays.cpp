#include "arrays.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

namespace fusile::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct ElementCode {
  DType dtype;
  Code code;
  bool in_numpy = true;

  [[nodiscard]] nb::dlpack::dtype described() const {
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
  }
};

constexpr auto element_codes = std::to_array<ElementCode>({
    {DType::float32, Code::Float},
    {DType::int64, Code::Int},
    {DType::float64, Code::Float},
    {DType::float16, Code::Float},
    {DType::int8, Code::Int},
    {DType::int16, Code::Int},
    {DType::int32, Code::Int},
    {DType::uint8, Code::UInt},
    {DType::uint16, Code::UInt},
    {DType::uint32, Code::UInt},
    {DType::uint64, Code::UInt},
    {DType::boolean, Code::Bool},
    {DType::bfloat16, Code::Bfloat, false},
    {DType::float8e4m3fn, Code::Float8_E4M3FN, false},
    {DType::float8e4m3fnuz, Code::Float8_E4M3FNUZ, false},
    {DType::float8e5m2, Code::Float8_E5M2, false},
    {DType::float8e5m2fnuz, Code::Float8_E5M2FNUZ, false},
    {DType::float8e8m0, Code::Float8_E8M0FNU, false},
});

/// For what is rare enough to be done in Python.
nb::object array_helper(const char* name) {
  return nb::module_::import_("fusile._arrays").attr(name);
}

DType dtype_named(std::string_view name) {
  for (std::size_t code = 0; code < dtype_count; ++code) {
    if (to_string(static_cast<DType>(code)) == name) return static_cast<DType>(code);
  }
  return DType::none;
}

/// Sets `array`, and gives the type of its elements.
DType import_array(nb::handle value, const std::string& name, nb::ndarray<nb::ro>& array) {
  if (nb::try_cast(value, array, false)) {
    const auto known = std::ranges::find(element_codes, array.dtype(), &ElementCode::described);
    return known != element_codes.end() ? known->dtype : DType::none;
  }
  const nb::object plain = array_helper("as_plain")(name, value);
  array = nb::cast<nb::ndarray<nb::ro>>(plain[0], false);
  return dtype_named(nb::cast<std::string>(plain[1]));
}

Tensor tensor_on(const nb::ndarray<nb::ro>& array, DType dtype) {
  const TensorView view{static_cast<const std::byte*>(array.data()), dtype,
                        Extents(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                        Extents(array.stride_ptr(), array.stride_ptr() + array.ndim())};
  if (array.size() == 0) return {dtype, view.extents};
  const Extents dense = dense_strides(view.extents);
  for (std::size_t axis = 0; axis < dense.size(); ++axis) {
    if (view.extents[axis] != 1 && view.strides[axis] != dense[axis]) return Tensor(view);
  }
  return Tensor::borrow(dtype, view.extents, {std::shared_ptr<void>(), view.data});
}

nb::object to_array(Tensor tensor) {
  auto held = std::make_unique<Tensor>(std::move(tensor));
  const MutableTensorView view = held->mutable_view();
  const nb::capsule owner(held.release(),
                          [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  const auto known = std::ranges::find(element_codes, view.dtype, &ElementCode::dtype);
  const bool in_numpy = known != element_codes.end() && known->in_numpy;
  const SmallVector<std::size_t, 8> shape(view.extents.begin(), view.extents.end());
  const nb::object array =
      nb::ndarray<nb::numpy>(view.data, shape.size(), shape.data(), owner, nullptr,
                             (in_numpy ? *known : ElementCode{view.dtype, Code::UInt}).described(),
                             nb::device::cpu::value)
          .cast();
  return in_numpy ? array : array_helper("as_typed")(array, std::string(to_string(view.dtype)));
}

}  // namespace

LentArrays::LentArrays(nb::handle mapping) {
  const nb::dict inputs = nb::isinstance<nb::dict>(mapping)
                              ? nb::borrow<nb::dict>(mapping)
                              : nb::cast<nb::dict>(array_helper("as_dict")(mapping));
  arrays_.reserve(inputs.size());
  tensors_.reserve(inputs.size());
  for (const auto& [key, value] : inputs) {
    std::string name;
    if (!nb::try_cast(key, name))
      detail::fail(ErrorKind::bad_argument, "an input's name must be a str");
    nb::ndarray<nb::ro>& array = arrays_.emplace_back();
    const DType dtype = import_array(value, name, array);
    if (dtype == DType::none) {
      detail::fail(ErrorKind::bad_argument, "input ", detail::printable(name),
                   " has elements of a type that no model takes");
    }
    if (array.device_type() != nb::device::cpu::value) {
      detail::fail(ErrorKind::bad_argument, "input ", detail::printable(name),
                   " is not in the host's memory");
    }
    tensors_.push_back({std::move(name), tensor_on(array, dtype)});
  }
}

nb::dict to_arrays(std::vector<NamedTensor> tensors) {
  nb::dict arrays;
  for (auto& [name, tensor] : tensors) arrays[nb::cast(name)] = to_array(std::move(tensor));
  return arrays;
}

}  // namespace fusile::python

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "fusile/graph/dtype.hpp"

// Attributes that name an element type, such as Cast's `to`, hold ONNX's number for it.
namespace fusile {

[[nodiscard]] constexpr std::int64_t onnx_code(DType type) {
  constexpr std::array<std::int64_t, dtype_count> codes{
      0, 1, 11, 10, 16, 3, 5, 6, 7, 2, 4, 12, 13, 9, 17, 18, 19, 20, 24, 23, 22, 21, 26, 25};
  return codes[static_cast<std::size_t>(type)];
}

namespace detail {
/// `DType::none` for a `TensorProto.DataType` that fusile lacks.
[[nodiscard]] DType dtype_of_code(std::int64_t code);
[[nodiscard]] std::string element_type_name(std::int64_t code);
}  // namespace detail

/// Throws `unsupported`, naming the type, for one that fusile lacks.
[[nodiscard]] DType dtype_from_onnx_code(std::int64_t code);

}  // namespace fusile

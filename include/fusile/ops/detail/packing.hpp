#pragma once

#include <cstddef>
#include <cstdint>

#include "fusile/graph/tensor.hpp"

// Elements of less than a byte, packed as ONNX has them: in row-major order, from the low bits up.
namespace fusile::detail {

constexpr Bytes packed_size(DType dtype, std::int64_t count) {
  return bits_of(dtype) < 8 ? ceil_div(count, std::int64_t{8 / bits_of(dtype)})
                            : count * size_of(dtype);
}

/// A vector of uint8, or `tensor` itself if its elements fill their bytes.
Tensor packed(const Tensor& tensor);
/// @pre size_of(dtype) == 1
Tensor unpacked(DType dtype, const Extents& extents, const std::byte* bytes);
/// Row `b` has the numbers of type `element` that the byte `b` packs, as `dtype`.
Tensor numbers_in_bytes(DType element, DType dtype);

}  // namespace fusile::detail

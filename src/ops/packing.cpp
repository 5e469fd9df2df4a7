#include "fusile/ops/detail/packing.hpp"

#include <array>
#include <numeric>

namespace fusile::detail {

Tensor packed(const Tensor& tensor) {
  const auto bits = static_cast<std::size_t>(bits_of(tensor.dtype()));
  if (bits >= 8) return tensor;
  Tensor result(DType::uint8, {packed_size(tensor.dtype(), tensor.size())});
  std::byte* const to = result.mutable_view().data;
  const std::byte mask = ~(std::byte{UINT8_MAX} << bits);
  std::size_t bit = 0;
  for (const std::byte code : tensor.bytes()) {
    to[bit / 8] |= (code & mask) << (bit % 8);
    bit += bits;
  }
  return result;
}

Tensor unpacked(DType dtype, const Extents& extents, const std::byte* bytes) {
  const auto bits = static_cast<std::size_t>(bits_of(dtype));
  Tensor result = Tensor::uninitialized(dtype, extents);
  const std::byte mask = ~(std::byte{UINT8_MAX} << bits);
  std::size_t bit = 0;
  for (std::byte& code : std::span(result.mutable_view().data, result.bytes().size())) {
    code = (bytes[bit / 8] >> (bit % 8)) & mask;
    bit += bits;
  }
  return result;
}

Tensor numbers_in_bytes(DType element, DType dtype) {
  std::array<std::uint8_t, 256> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  const Extents extents{256, 8 / bits_of(element)};
  return {dtype, extents,
          unpacked(element, extents, std::as_bytes(std::span(bytes)).data()).values<double>()};
}

}  // namespace fusile::detail

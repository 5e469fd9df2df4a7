#include <doctest/doctest.h>

#include "rewriting.hpp"

namespace fusile::test {
namespace {

ValueId stored_weights(ExampleBuilder& b, DType dtype, const Extents& extents,
                       const Extents& scales, const Attributes& given) {
  Random random(1);
  const auto codes = [&](const Extents& shape) {
    return b.constant(random_tensor(random, dtype, shape, -6, 6));
  };
  return b.op("DequantizeLinear", {codes(extents), b.weights(scales), codes(scales)}, given);
}

TEST_CASE("a product reads compact or blocked weights as they are stored") {
  ExampleBuilder b;
  for (const DType dtype : {DType::int4, DType::uint2, DType::float8e5m2, DType::float4e2m1}) {
    CAPTURE(dtype);
    const auto product = [&](std::int64_t depth, const Extents& scales, const Attributes& given) {
      return b.op("MatMul",
                  {b.data({2, 3, depth}), stored_weights(b, dtype, {depth, 5}, scales, given)});
    };
    CHECK(fused(b, {product(32, {2, 5}, {{"axis", 0}, {"block_size", 16}})}) ==
          "PackedMatMul Reshape");
    CHECK(fused(b, {product(40, {3, 5}, {{"axis", 0}, {"block_size", 16}})}) ==
          "PackedMatMul Pad Reshape");
    CHECK(fused(b, {product(64, {5}, {})}) == "PackedMatMul Reshape");
    CHECK(fused(b, {product(64, {}, {})}) == "PackedMatMul Reshape");
    // These scales follow neither the columns nor blocks of the depth.
    CHECK(fused(b, {product(8, {8}, {{"axis", 0}})}) == "DequantizeLinear MatMul");
    CHECK(fused(b, {product(8, {8, 2}, {{"block_size", 4}})}) == "DequantizeLinear MatMul");
  }
  const auto by_rows = [&] {
    return stored_weights(b, DType::int8, {5, 32}, {5, 2}, {{"block_size", 16}});
  };
  CHECK(fused(b, {b.op("Gemm", {b.data({3, 32}), by_rows(), b.weights({5})}, {{"transB", 1}})}) ==
        "Add PackedMatMul Reshape");
  CHECK(fused(b, {b.op("MatMul", {b.data({32}), b.transpose(by_rows(), {1, 0})})}) ==
        "PackedMatMul Reshape");
}

}  // namespace
}  // namespace fusile::test

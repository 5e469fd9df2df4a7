#include <cmath>
#include <numbers>

#include "fusile/ops/dtype_codes.hpp"
#include "rules/rewriting.hpp"

namespace fusile::test {
namespace {

ValueId cast(ExampleBuilder& b, ValueId x, DType to) {
  return b.op("Cast", {x}, {{"to", onnx_code(to)}});
}

TEST_CASE("GELU, however its products are grouped") {
  ExampleBuilder b;
  CHECK(fused(b, {b.with("Mul", b.erf_gated(b.data({3, 5}), std::numbers::sqrt2), 0.5)}) == "Gelu");
  const ValueId half = b.data({3, 5}, -2, 2, DType::float16);
  CHECK(fused(b, {b.with("Div", b.erf_gated(half, std::numbers::sqrt2), 2)}, 2e-3) == "Gelu");

  const auto gated = [&](ValueId x, ValueId argument) {
    return b.op("Mul", {b.with("Mul", x, 0.5), b.with("Add", b.op("Tanh", {argument}), 1)});
  };
  ValueId x = b.data({3, 5});
  const ValueId cubic = b.op("Add", {x, b.with("Mul", b.with("Pow", x, 3), 0.044715)});
  CHECK(fused(b, {gated(x, b.with("Mul", cubic, 0.7978845608))}) == "Gelu");
  x = b.data({3, 5});
  const ValueId factor = b.with("Add", b.op("Mul", {b.with("Mul", x, 0.044715), x}), 1);
  CHECK(fused(b, {gated(x, b.op("Mul", {b.with("Mul", x, 0.79788456), factor}))}) == "Gelu");
}

TEST_CASE("gated activations") {
  ExampleBuilder b;
  ValueId x = b.data({3, 5});
  CHECK(fused(b, {b.op("Mul", {b.op("Sigmoid", {b.with("Mul", x, 1.702)}), x})}) == "Swish");
  x = b.data({3, 5}, -5, 5);
  const ValueId ramp = b.op("Clip", {b.with("Add", x, 3), b.scalar(0), b.scalar(6)});
  CHECK(fused(b, {b.with("Div", b.op("Mul", {x, ramp}), 6)}) == "HardSwish");
  x = b.data({3, 5});
  CHECK(fused(b, {b.op("Mul", {x, b.op("HardSigmoid", {x})})}) == "HardSigmoid Mul");
  x = b.data({3, 5});
  const ValueId gate = b.matmul(x, 6);
  const ValueId silu = b.op("Mul", {gate, b.op("Sigmoid", {gate})});
  CHECK(fused(b, {b.op("Mul", {silu, b.matmul(x, 6)})}) == "Linear Split SwiGLU");
}

TEST_CASE("small pairs") {
  ExampleBuilder b;
  CHECK(fused(b, {b.op("Relu", {b.op("Relu", {b.data({9})})})}) == "Relu");
  CHECK(fused(b, {b.with("Min", b.with("Max", b.data({9}), -1), 0.5)}) == "Clip");
  CHECK(fused(b, {b.reduce("ReduceSum", b.with("Pow", b.data({3, 5}), 2), {1})}) ==
        "ReduceSumSquare");
  CHECK(fused(b, {b.op("Add", {b.data({5}), b.op("Mul", {b.data({3, 1}), b.data({3, 5})})})}) ==
        "MulAdd");
}

TEST_CASE("a merged Clip states an infinite bound, which ONNX would take to be finite") {
  ExampleBuilder b;
  const Graph graph =
      rewritten(b.finish("open", {b.with("Max", b.op("Relu", {b.data({9})}), 0.5)})).graph;
  const ValueId high = graph.operand(graph.producer(graph.output(0)), 2);
  REQUIRE(high != ValueId::none);
  CHECK(graph.constant(high)->evaluate().values<double>() == std::vector{HUGE_VAL});
}

TEST_CASE("a Clip without an upper bound stays finite when it is merged") {
  ExampleBuilder b;
  for (const auto& [dtype, most] :
       {std::pair(DType::float16, 65504.0), {DType::float32, 0x1.fffffep127}}) {
    const ValueId clipped = b.op("Clip", {b.data({9}, -2, 2, dtype), b.scalar(-1, dtype)});
    const Graph graph = rewritten(b.finish("open", {b.op("Relu", {clipped})})).graph;
    REQUIRE(operators(graph) == "Clip");
    const ValueId high = graph.operand(graph.producer(graph.output(0)), 2);
    CHECK(graph.constant(high)->evaluate().values<double>() == std::vector{most});
  }
}

TEST_CASE("norms take their scale and shift, whether or not those are being trained") {
  ExampleBuilder b;
  for (const bool trained : {false, true}) {
    const auto weight = [&](const Extents& extents) {
      return trained ? b.data(extents) : b.weights(extents);
    };
    const auto layer_norm = [&](const Shape& axes, const Extents& extents) {
      const ValueId y = b.over_root_mean(b.centred(b.data({2, 3, 4, 5}), axes), axes);
      return b.op("Add", {b.op("Mul", {weight(extents), y}), weight(extents)});
    };
    CHECK(fused(b, {layer_norm({-1}, {5})}) == "LayerNormalization");
    CHECK(fused(b, {layer_norm({3, 2}, {4, 5})}) == "LayerNormalization");
    CHECK(fused(b, {b.op("Mul", {b.over_root_mean(b.data({3, 5}), {1}), weight({5})})}) ==
          "RMSNormalization");
    if (!trained) {
      CHECK(fused(b, {layer_norm({1}, {3, 1, 1})}) == "LayerNormalization Transpose Transpose");
    }
  }
}

TEST_CASE("a layer norm whose mean is worked out twice") {
  ExampleBuilder b;
  const ValueId x = b.data({3, 8});
  const ValueId variance = b.reduce("ReduceMean", b.with("Pow", b.centred(x, {1}), 2), {1});
  const ValueId factor = b.with("Pow", b.with("Add", variance, 1e-6), -0.5);
  CHECK(fused(b, {b.op("Mul", {b.centred(x, {1}), factor})}) == "LayerNormalization");
}

TEST_CASE("a 16-bit model's norm and softmax lose their casts") {
  ExampleBuilder b;
  const auto widened = [&] {
    return cast(b, b.data({3, 8}, -2, 2, DType::float16), DType::float32);
  };
  const ValueId normal = cast(b, b.over_root_mean(widened(), {-1}), DType::float16);
  CHECK(fused(b, {b.op("Mul", {b.weights({8}, -1, 1, DType::float16), normal})}, 2e-3) ==
        "RMSNormalization");
  CHECK(fused(b, {cast(b, b.op("Softmax", {widened()}), DType::float16)}) == "Softmax");
}

TEST_CASE("PyTorch's group norm") {
  ExampleBuilder b;
  const auto filled = [&](double value) {
    return b.constant(Tensor(DType::float32, {2}, std::vector{value, value}));
  };
  const ValueId rows = b.reshape(b.data({2, 6, 3, 4}), {0, 2, -1});
  const ValueId y =
      b.reshape(b.op("InstanceNormalization", {rows, filled(1), filled(0)}), {2, 6, 3, 4});
  CHECK(fused(b, {b.op("Add", {b.op("Mul", {y, b.weights({6, 1, 1})}), b.weights({6, 1, 1})})}) ==
        "GroupNormalization");
}

TEST_CASE("softmax needs its maximum along the same axis") {
  ExampleBuilder b;
  const auto spelt = [&](std::int64_t max_axis) {
    const ValueId x = b.data({4, 4});
    const ValueId powers = b.op("Exp", {b.op("Sub", {x, b.reduce("ReduceMax", x, {max_axis})})});
    return b.op("Div", {powers, b.reduce("ReduceSum", powers, {0})});
  };
  CHECK(fused(b, {spelt(-2)}) == "Softmax");
  CHECK(fused(b, {spelt(1)}) == "Div Exp ReduceMax ReduceSum Sub");
}

}  // namespace
}  // namespace fusile::test

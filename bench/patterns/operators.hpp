#pragma once

#include <array>
#include <string_view>

#include "fusile/graph/op_info.hpp"
#include "fusile/support/fixed_string.hpp"

// The operators of the benchmark's graph. They have ONNX's names and operand counts, but every
// tensor has one shape, so that both fusile and MLIR are timed on matching and not on shape rules.
namespace fusile::bench {

template <FixedString Name, std::size_t Operands, bool Commutative = false>
struct Model {
  static constexpr std::string_view name = Name.view();
  static constexpr bool commutative = Commutative;
  static constexpr bool foldable = false;
  static constexpr auto operands = [] {
    std::array<OperandSpec, Operands == 0 ? 1 : Operands> specs;
    specs.fill(Operands == 0 ? operand("x").variadic() : operand("x"));
    return specs;
  }();

  static TensorTypes infer(const Signature& node) { return {node.type(0)}; }
  static void evaluate(const Call& /*call*/) {
    detail::fail(ErrorKind::unsupported, "the benchmark's graph is never run");
  }
};

// clang-format off
#define FUSILE_BENCH_OPERATORS(X)                                                              \
  X(Add, 2, true) X(Mul, 2, true) X(Sub, 2) X(Div, 2) X(Pow, 2) X(Neg, 1) X(Sqrt, 1) X(Erf, 1) \
  X(Reciprocal, 1) X(Relu, 1) X(Sigmoid, 1) X(Gelu, 1) X(Softmax, 1) X(Conv, 2) X(MatMul, 2)   \
  X(Gemm, 2) X(BatchNorm, 5) X(LayerNorm, 3) X(ReduceMean, 1) X(Reshape, 2) X(Transpose, 1)    \
  X(Slice, 3) X(Concat, 2) X(Fused, 0)
// clang-format on

namespace op {
#define FUSILE_BENCH_DECLARE(NAME, ...) \
  struct NAME : Model<#NAME, __VA_ARGS__> {};
FUSILE_BENCH_OPERATORS(FUSILE_BENCH_DECLARE)
#undef FUSILE_BENCH_DECLARE
}  // namespace op

}  // namespace fusile::bench

#pragma once

#include "fusile/graph/builder.hpp"
#include "fusile/ops/matmul.hpp"

// What the built-in rules make where ONNX has no operator of the same meaning.
namespace fusile::op {

/// a[..., K] @ w[K, N] + bias[N]
struct Linear : kit::SumOfProducts<Linear> {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "Linear";
  static constexpr OpProperties properties{.stands_for = {"MatMul", "Gemm"}};
  static constexpr std::array operands{operand("a"), operand("w"), operand("bias").optional()};

  static TensorTypes infer(const Signature& node) {
    kit::require_rank(node, 1, 2, 2);
    kit::require_shape(node, 2, {node.shape(1)[1]});
    return {{kit::common_type(node, kit::Types::floats),
             kit::matmul_shape(node.shape(0), node.shape(1))}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    const std::size_t last = results[0].rank() - 1;
    IndexMap map = kit::whole_operands(node);
    map.inputs[0] = kit::same_axes(last);
    map.inputs[0].push_back(AxisAccess::reduced(0));
    map.inputs[1] = {AxisAccess::reduced(0), AxisAccess::same(last)};
    if (node.has(2)) map.inputs[2] = {AxisAccess::same(last)};
    return map;
  }

  static kit::Reals sums(const Call& call) {
    return kit::matmul(read<double>(call.input(0)), call.input(0).extents,
                       read<double>(call.input(1)), call.input(1).extents);
  }

  static void finish(const Call& call, const TensorView& partial) {
    kit::Reals y = kit::broadcast_reals(call, 2, partial.extents);
    const kit::Reals products = read<double>(partial);
    for (std::size_t i = 0; i < y.size(); ++i) y[i] += products[i];
    write(call.output(), y);
  }

  static void decompose(Expansion& b) {
    const ValueId product = b.add<MatMul>({b.operand(0), b.operand(1)});
    b.yield(b.has(2) ? b.add<Add>({product, b.operand(2)}) : product);
  }
};

/// a * b + c
struct MulAdd : kit::Elementwise<MulAdd> {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "MulAdd";
  static constexpr std::array operands{operand("a"), operand("b"), operand("c")};
  static constexpr bool commutative = true;

  static double apply(double a, double b, double c) { return (a * b) + c; }
  static void decompose(Expansion& b) {
    b.yield(b.add<Add>({b.add<Mul>({b.operand(0), b.operand(1)}), b.operand(2)}));
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using FusedOps = OpList<op::Linear, op::MulAdd>;
}  // namespace fusile::detail::kit

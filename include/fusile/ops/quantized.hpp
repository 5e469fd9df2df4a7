#pragma once

#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/cast.hpp"
#include "fusile/ops/quantization.hpp"

// What the quantisation rules make where ONNX has no operator of the same meaning.
namespace fusile::op {

/// QLinearMatMul with an int32 bias for each column, whose scale is `a_scale * b_scale`.
struct QLinearGemm : kit::IntegerMatMul<QLinearGemm>, kit::Requantizing {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "QLinearGemm";
  static constexpr std::array operands{operand("a"),
                                       operand("a_scale"),
                                       operand("a_zero_point"),
                                       operand("b").as(OperandRole::weights),
                                       operand("b_scale"),
                                       operand("b_zero_point"),
                                       operand("y_scale"),
                                       operand("y_zero_point"),
                                       operand("bias")};

  static TensorTypes infer(const Signature& node) {
    kit::require_rank(node, at.w, 2, 2);
    kit::require_rank(node, at.x_scale, 0, 0);
    kit::require_rank(node, at.w_scale, 0, 1);
    for (const std::size_t scale : {1, 4, 6}) kit::require_type(node, scale, DType::float32);
    kit::require_type(node, 8, DType::int32);
    kit::require_shape(node, 8, {node.shape(at.w)[1]});
    return {{result_dtype(node), checked_shape(node)}};
  }

  static void finish(const Call& call, const TensorView& partial) {
    kit::Reals sums = kit::broadcast_reals(call, 8, partial.extents);
    const kit::Reals products = read<double>(partial);
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += products[i];
    requantize(call, sums, parameter(call, at.x_scale), parameter(call, at.w_scale));
  }

  static void decompose(Expansion& b) {
    const ValueId products = b.add<MatMulInteger>(
        {b.operand(0), b.operand(at.w), b.operand(at.x_zero), b.operand(at.w_zero)});
    const ValueId sums = kit::cast_to(b, b.add<Add>({products, b.operand(8)}), DType::float32);
    const ValueId scale = b.add<Mul>({b.operand(at.x_scale), b.operand(at.w_scale)});
    b.yield(b.add<QuantizeLinear>({b.add<Mul>({sums, scale}), b.operand(6), b.operand(7)}));
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using QuantizedOps = OpList<op::QLinearGemm>;
}  // namespace fusile::detail::kit

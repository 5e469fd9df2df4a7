#pragma once

#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/cast.hpp"
#include "fusile/ops/convolution.hpp"
#include "fusile/ops/detail/real_form.hpp"
#include "fusile/ops/math.hpp"
#include "fusile/ops/matmul.hpp"
#include "fusile/ops/movement.hpp"
#include "fusile/ops/quantization.hpp"

// What the quantisation rules make where ONNX has no operator of the same meaning.
namespace fusile::op {

/// QLinearMatMul with a bias for each column, whose scale is `a_scale * b_scale`. With
/// `rounds_once`, a chip that would round twice rounds the exact product, halves away from zero.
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

  static constexpr std::array attributes{attribute("rounds_once", AttributeKind::integer)};

  static TensorTypes infer(const Signature& node) {
    kit::require_rank(node, at.w, 2, 2);
    kit::require_rank(node, at.x_scale, 0, 0);
    kit::require_rank(node, at.w_scale, 0, 1);
    for (const std::size_t scale : {1, 4, 6}) kit::require_type(node, scale, DType::float32);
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
    const bool is_wide = size_of(b.type(b.operand(0)).dtype) == 2;
    const ValueId sums = is_wide ? wide_sums(b) : narrow_sums(b);
    const ValueId scale = b.add<Mul>({b.operand(at.x_scale), b.operand(at.w_scale)});
    b.yield(b.add<QuantizeLinear>({b.add<Mul>({sums, scale}), b.operand(6), b.operand(7)}));
  }

 private:
  static ValueId narrow_sums(Expansion& b) {
    const ValueId products = b.add<MatMulInteger>(
        {b.operand(0), b.operand(at.w), b.operand(at.x_zero), b.operand(at.w_zero)});
    return kit::cast_to(b, b.add<Add>({products, b.operand(8)}), DType::float32);
  }

  /// ONNX has no integer product for these.
  static ValueId wide_sums(Expansion& b) {
    const auto real = [&](std::size_t index) {
      return kit::cast_to(b, b.operand(index), DType::float32);
    };
    const ValueId left = b.add<Sub>({real(0), real(at.x_zero)});
    return b.add<Add>({b.add<MatMul>({left, b.add<Sub>({real(at.w), real(at.w_zero)})}), real(8)});
  }
};

/// QuantizeLinear with one scale, whose halves round away from zero, as TensorFlow Lite's do.
struct QuantizeHalfAway : kit::LinearConversion {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "QuantizeHalfAway";
  static constexpr std::array operands{operand("x"), operand("y_scale"), operand("y_zero_point")};
  static constexpr std::array attributes{attribute("axis", 1), attribute("block_size", 0)};
  static constexpr OpProperties properties = QuantizeLinear::properties;

  static TensorTypes infer(const Signature& node) {
    kit::require(is_per_tensor(node), {"it takes one scale"});
    require_parameters(node);
    kit::require_type(node, 0, DType::float32);
    kit::require_type(node, 1, DType::float32);
    kit::require_type(node, 2, kit::Types::integers);
    return {{node.dtype(2), node.shape(0)}};
  }

  static void evaluate(const Call& call) {
    convert_with(call, [](const kit::Block<double>& block) {
      for (std::size_t i = 0; i < block.size; ++i) {
        const auto steps = static_cast<float>(block.inputs[0][i] / block.inputs[1][i]);
        block.outputs[0][i] = std::round(steps) + block.inputs[2][i];
      }
    });
  }

  // Adding all but a half, and dropping the fraction, is exact in float32.
  static void decompose(Expansion& b) {
    const ValueId steps = b.add<Div>({b.operand(0), b.operand(1)});
    const ValueId size =
        b.add<Floor>({b.add<Add>({b.add<Abs>({steps}), b.scalar(std::nextafter(0.5F, 0.0F))})});
    b.yield(b.add<QuantizeLinear>(
        {b.add<Mul>({b.add<Sign>({steps}), size}), b.scalar(1), b.operand(2)}));
  }
};

/// ConvTranspose of one group, with the operands of QLinearConv: `w` too is [filters, channels,
/// kernel...].
struct QLinearConvTranspose : kit::RequantizingConvolution<QLinearConvTranspose> {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "QLinearConvTranspose";
  static constexpr auto attributes = ConvTranspose::attributes;

  static void normalize(const Signature& node, Attributes& given) {
    ConvTranspose::normalize(real_form(node).signature(), given);
  }

  static TensorTypes infer(const Signature& node) {
    kit::require(node.attributes.integer("group") == 1, {"group must be 1"});
    require_parameters(node);
    kit::require_shape(node, 8, {node.shape(at.w)[0]});
    return {{result_dtype(node), ConvTranspose::infer(real_form(node).signature())[0].shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    kit::MaybeMap map = IntegerConvolution::index_map(node, results);
    map->inputs[0] = ConvTranspose::index_map(real_form(node).signature(), results)->inputs[0];
    return map;
  }

  static kit::Reals sums(const Call& call) {
    const kit::Reals x = centred(call, 0, at.x_zero);
    const kit::Reals w = centred(call, at.w, at.w_zero);
    std::array inputs{call.input(0), call.input(at.w)};
    static_cast<TensorView&>(inputs[0]) = kit::dense_view(x, inputs[0].extents);
    static_cast<TensorView&>(inputs[1]) = kit::dense_view(w, inputs[1].extents);
    for (Extents* list :
         {&inputs[1].extents, &inputs[1].strides, &inputs[1].origin, &inputs[1].whole})
      std::swap((*list)[0], (*list)[1]);
    return kit::convolve_transposed({inputs, call.outputs, call.attributes});
  }

  static void decompose(Expansion& b) {
    const auto real = [&](std::size_t first) {
      return b.add<DequantizeLinear>({b.operand(first), b.operand(first + 1), b.operand(first + 2)},
                                     {{"axis", 0}});
    };
    const kit::Axes axes = kit::axes_first(b.result_type().rank(), {1});
    std::vector operands{
        real(0), b.add<Transpose>({real(at.w)}, {{"perm", Extents(axes.begin(), axes.end())}})};
    if (b.has(8)) {
      const ValueId scale = b.add<Mul>({b.operand(at.x_scale), b.operand(at.w_scale)});
      operands.push_back(b.add<Mul>({kit::cast_to(b, b.operand(8), b.type(scale).dtype), scale}));
    }
    b.yield(b.add<QuantizeLinear>(
        {b.add<ConvTranspose>(operands, b.attributes()), b.operand(6), b.operand(7)}));
  }

 private:
  static kit::RealForm real_form(const Signature& node) {
    kit::require_rank(node, at.w, 3, any_number);
    fusile::Shape filters = node.shape(at.w);
    std::swap(filters[0], filters[1]);
    return {{node.shape(0), filters}, node.attributes};
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using QuantizedOps = OpList<op::QLinearGemm, op::QLinearConvTranspose, op::QuantizeHalfAway>;
}  // namespace fusile::detail::kit

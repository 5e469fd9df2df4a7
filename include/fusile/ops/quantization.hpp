#pragma once

#include <algorithm>
#include <cmath>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/detail/folding.hpp"
#include "fusile/ops/detail/integer_arithmetic.hpp"
#include "fusile/ops/detail/window.hpp"
#include "fusile/ops/dtype_codes.hpp"
#include "fusile/ops/logic.hpp"
#include "fusile/ops/reduction.hpp"

// Linear quantisation, `real = (integer - zero_point) * scale`, and ONNX's integer products.
namespace fusile::detail::kit {

/// Rounds `value`, ties to even, and adds the zero point. Writing the result saturates it.
inline double quantized(double value, double zero_point) {
  return std::nearbyint(value) + zero_point;
}

/// A conversion whose scale and zero point, operands 1 and 2, hold for the whole tensor, for each
/// position along `axis`, or for each block along it.
struct LinearConversion : Builtin {
  static constexpr OpClass op_class = OpClass::elementwise;

  static void normalize(const Signature& node, Attributes& given) {
    if (!is_per_tensor(node)) AlongAxis::normalize(node, given);
  }

  static bool is_per_tensor(const Signature& node) {
    return element_count(node.shape(1)) == 1 && node.attributes.integer("block_size") == 0;
  }

  static void require_parameters(const Signature& node) {
    if (node.dtype(1) != DType::float8e8m0) require_type(node, 1, Types::floats);
    if (is_per_tensor(node)) {
      require_rank(node, 1, 0, 1);
      require_rank(node, 2, 0, 1);
      return require_one_element(node, 2);
    }
    const std::size_t axis = axis_of(node.attributes);
    Shape shape{node.shape(0)[axis]};
    if (node.attributes.integer("block_size") != 0) {
      shape = node.shape(0);
      shape[axis] = ceil_div(shape[axis], Dim(positive_attribute(node.attributes, "block_size")));
    }
    require_shape(node, 1, shape);
    require_shape(node, 2, shape);
  }

  static MaybeMap index_map(const Signature& node, Results results) {
    IndexMap map = whole_operands(node);
    map.inputs[0] = same_axes(results[0].rank());
    if (is_per_tensor(node)) return map;
    const std::size_t axis = axis_of(node.attributes);
    const std::int64_t block = node.attributes.integer("block_size");
    for (std::size_t index = 1; index < map.inputs.size(); ++index) {
      map.inputs[index] = block == 0 ? Access{AxisAccess::same(axis)} : map.inputs[0];
      if (block != 0) map.inputs[index][axis].divisor = block;
    }
    return map;
  }

  /// Runs `kernel` with the scale and zero point spread over the result.
  static void convert_with(const Call& call, void (*kernel)(const Block<double>&)) {
    const OutputTile& y = call.output();
    const std::size_t axis = axis_of(call.attributes);
    const std::int64_t block = call.attributes.integer("block_size");
    std::vector<InputTile> inputs(call.inputs.begin(), call.inputs.end());
    std::array<Tensor, 3> spread;
    for (std::size_t index = 1; index < inputs.size() && call.has(index); ++index) {
      TensorView& view = inputs[index];
      if (block == 0) {
        view = along_axis(view, axis, y.rank());
        continue;
      }
      spread[index] = Tensor::uninitialized(view.dtype, y.extents);
      copy_picked(
          inputs[index], {spread[index].mutable_view(), y.origin, y.whole},
          [&](std::size_t along, std::int64_t at) { return along == axis ? at / block : at; });
      view = spread[index].view();
    }
    map_blocks({inputs, call.outputs, call.attributes}, kernel);
  }
};

/// The elements of operand `values`, less their zero points, which broadcast to them.
inline Reals less_zero_points(const TensorView& values, const TensorView& zero_points) {
  Reals centred = read<double>(values);
  if (zero_points.dtype == DType::none) return centred;
  const Reals zeros = read<double>(zero_points.broadcast_to(values.extents));
  for (std::size_t i = 0; i < zeros.size(); ++i) centred[i] -= zeros[i];
  return centred;
}

/// Where an integer product keeps its operands. `any_number` marks one that it does not have.
struct ProductOperands {
  std::size_t x_zero;
  std::size_t w;
  std::size_t w_zero;
  std::size_t x_scale = any_number;
  std::size_t w_scale = any_number;
};

inline void require_integer_factors(const Signature& node, const ProductOperands& at) {
  // Beyond ONNX, a product that requantises takes 16-bit activations.
  if (!node.has(at.x_scale) || !is_narrow_integer(node.dtype(0)))
    require_type(node, 0, Types::bytes);
  require_type(node, at.w, Types::bytes);
  require_type(node, at.x_zero, node.dtype(0));
  require_type(node, at.w_zero, node.dtype(at.w));
  for (const std::size_t scale : {at.x_scale, at.w_scale}) require_type(node, scale, Types::floats);
}

/// A convolution of integers. The input has one scale and zero point, the weights one or one for
/// each filter.
template <class Op>
struct IntegerConvolution : SumOfProducts<Op> {
  static constexpr auto attributes = window_attributes(attribute("group", 1));

  static void normalize(const Signature& node, Attributes& given) {
    normalize_kernel(node, Op::at.w, given);
    Window::normalize(given, node.shape(0));
  }

  static Shape checked_shape(const Signature& node) {
    require_parameters(node);
    return convolution_shape(node, Op::at.w);
  }

  static void require_parameters(const Signature& node) {
    require_integer_factors(node, Op::at);
    for (const std::size_t index : {Op::at.x_zero, Op::at.x_scale})
      require_one_element(node, index);
    for (const std::size_t index : {Op::at.w_zero, Op::at.w_scale}) {
      require_broadcasts_to(node, index, {node.shape(Op::at.w)[0]});
    }
  }

  /// After the input and the weights, an operand with several elements has one for each filter.
  static MaybeMap index_map(const Signature& node, Results /*results*/) {
    IndexMap map = convolution_map(node, Op::at.w);
    for (std::size_t index = Op::at.w + 1; index < node.operands.size(); ++index) {
      if (node.has(index) && element_count(node.shape(index)) != 1) {
        map.inputs[index] = {AxisAccess::same(1)};
      }
    }
    return map;
  }

  static Reals centred(const Call& call, std::size_t values, std::size_t zeros) {
    const InputTile& view = call.input(values);
    return less_zero_points(
        view, call.has(zeros) ? along_axis(call.input(zeros), 0, view.rank()) : TensorView());
  }

  static Reals sums(const Call& call) {
    return convolve(call, centred(call, 0, Op::at.x_zero), Op::at.w,
                    centred(call, Op::at.w, Op::at.w_zero));
  }
};

/// A product of integer matrices. Each has one scale and zero point, or one for each row of the
/// left matrix and each column of the right one.
template <class Op>
struct IntegerMatMul : SumOfProducts<Op> {
  static Shape checked_shape(const Signature& node) {
    require_integer_factors(node, Op::at);
    Shape shape = matmul_shape(node.shape(0), node.shape(Op::at.w));
    for (const std::size_t index : {Op::at.x_zero, Op::at.x_scale, Op::at.w_zero, Op::at.w_scale}) {
      if (!node.has(index) || element_count(node.shape(index)) == 1) continue;
      require_rank(node, 0, 2, any_number);
      require_rank(node, Op::at.w, 2, any_number);
      Shape lines = node.shape(is_left(index) ? 0 : Op::at.w);
      lines[lines.size() - (is_left(index) ? 1 : 2)] = 1;
      if (is_left(index) && node.type(index).rank() == 1) lines.pop_back();
      require_broadcasts_to(node, index, lines);
    }
    return shape;
  }

  static MaybeMap index_map(const Signature& node, Results results) {
    const std::size_t rank = results[0].rank();
    const auto [left, right] = matmul_accesses(node.shape(0), node.shape(Op::at.w), rank);
    IndexMap map = whole_operands(node);
    for (std::size_t index = 0; index < node.operands.size(); ++index) {
      if (index == 0 || index == Op::at.w) {
        map.inputs[index] = index == 0 ? left : right;
      } else if (node.has(index) && element_count(node.shape(index)) != 1) {
        const bool column = is_left(index) && node.type(index).rank() == 1;
        map.inputs[index] = broadcast_access(node.shape(index), column ? rank - 1 : rank);
      }
    }
    return map;
  }

  static Reals sums(const Call& call) {
    const InputTile& a = call.input(0);
    const InputTile& b = call.input(Op::at.w);
    return matmul(less_zero_points(a, parameter(call, Op::at.x_zero)), a.extents,
                  less_zero_points(b, parameter(call, Op::at.w_zero)), b.extents);
  }

  /// A scale or zero point, shaped to broadcast against its matrix and against the result.
  static TensorView parameter(const Call& call, std::size_t index) {
    if (!call.has(index)) return {};
    const InputTile& view = call.input(index);
    if (view.size() == 1) return along_axis(view, 0, 0);
    return is_left(index) && view.rank() == 1 ? along_axis(view, 0, 2) : TensorView(view);
  }

 private:
  static bool is_left(std::size_t index) {
    return index == Op::at.x_zero || index == Op::at.x_scale;
  }
};

/// The layout that QLinearConv and QLinearMatMul share.
struct Requantizing {
  static constexpr ProductOperands at{.x_zero = 2, .w = 3, .w_zero = 5, .x_scale = 1, .w_scale = 4};

  static DType result_dtype(const Signature& node) {
    require_type(node, 6, Types::floats);
    if (size_of(node.dtype(0)) == 1) {
      require_type(node, 7, Types::bytes);
    } else {
      require_type(node, 7, node.dtype(0));
    }
    if (size_of(node.dtype(0)) == 1 || !node.has(8) || node.dtype(8) != DType::int64)
      require_type(node, 8, DType::int32);
    require_one_element(node, 6);
    require_one_element(node, 7);
    return node.dtype(7);
  }

  /// Of a matrix product.
  static void finish_as(const Call& call, const TensorView& partial, const Requantization& how) {
    requantize_products(call, partial, call.output().rank() - 1, how);
  }

  /// The scales broadcast to the result.
  static void requantize(const Call& call, Reals sums, const TensorView& x_scale,
                         const TensorView& w_scale) {
    const Reals x_scales = read<double>(x_scale.broadcast_to(call.output().extents));
    const Reals w_scales = read<double>(w_scale.broadcast_to(call.output().extents));
    const double y_scale = scalar_of(call, 6);
    const double y_zero = scalar_of(call, 7);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      sums[i] = quantized(sums[i] * x_scales[i] * w_scales[i] / y_scale, y_zero);
    }
    write(call.output(), sums);
  }
};

/// `B` is int32, or for 16-bit activations int64 too, with the scale `x_scale * w_scale`.
template <class Op>
struct RequantizingConvolution : IntegerConvolution<Op>, Requantizing {
  static constexpr std::array operands{operand("x"),
                                       operand("x_scale"),
                                       operand("x_zero_point"),
                                       operand("w").as(OperandRole::weights),
                                       operand("w_scale"),
                                       operand("w_zero_point"),
                                       operand("y_scale"),
                                       operand("y_zero_point"),
                                       operand("B").optional()};

  static void finish(const Call& call, const TensorView& partial) {
    const auto per_filter = [&](std::size_t index) {
      return along_axis(call.input(index), 1, partial.rank());
    };
    requantize(call, with_channel_bias(call, 8, partial), per_filter(at.x_scale),
               per_filter(at.w_scale));
  }

  static void finish_as(const Call& call, const TensorView& partial, const Requantization& how) {
    requantize_products(call, partial, 1, how);
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

struct QuantizeLinear : kit::LinearConversion {
  static constexpr std::string_view name = "QuantizeLinear";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed};
  static constexpr std::array operands{operand("x"), operand("y_scale"),
                                       operand("y_zero_point").optional()};
  static constexpr std::array attributes{attribute("axis", 1), attribute("block_size", 0),
                                         attribute("output_dtype", 0), attribute("precision", 0),
                                         attribute("saturate", 1)};

  static TensorTypes infer(const Signature& node) {
    require_parameters(node);
    kit::require_type(node, 0, kit::Types::numbers);
    const std::int64_t code = node.attributes.integer("output_dtype");
    const DType dtype = code != 0     ? dtype_from_onnx_code(code)
                        : node.has(2) ? node.dtype(2)
                                      : DType::uint8;
    kit::require(is_integer(dtype) || is_compact(dtype), {"cannot quantise to ", dtype});
    kit::require_type(node, 2, dtype);
    return {{dtype, node.shape(0)}};
  }

  static void evaluate(const Call& call) {
    const std::int64_t code = call.attributes.integer("precision");
    const DType precision = code != 0 ? dtype_from_onnx_code(code) : call.input(1).dtype;
    if (is_compact(call.output().dtype)) return to_compact(call, precision);
    convert_with(call, precision == DType::float16    ? kernel<Float16>
                       : precision == DType::bfloat16 ? kernel<BFloat16>
                       : precision == DType::float64  ? kernel<double>
                                                      : kernel<float>);
  }

 private:
  /// Writing a compact type does not saturate, and its floats round by themselves.
  static void to_compact(const Call& call, DType precision) {
    const OutputTile& y = call.output();
    const auto spread = [&](DType dtype, void (*pick)(const kit::Block<double>&)) {
      Tensor made = Tensor::uninitialized(dtype, y.extents);
      const OutputTile tile{made.mutable_view(), y.origin, y.whole};
      convert_with({call.inputs, {&tile, 1}, call.attributes}, pick);
      return read<double>(made.view());
    };
    kit::Reals values =
        spread(is_float(precision) ? precision : DType::float32, [](const kit::Block<double>& in) {
          for (std::size_t i = 0; i < in.size; ++i)
            in.outputs[0][i] = in.inputs[0][i] / in.inputs[1][i];
        });
    const kit::Reals zeros = spread(DType::float32, [](const kit::Block<double>& in) {
      for (std::size_t i = 0; i < in.size; ++i) in.outputs[0][i] = in.input(2, i, 0);
    });
    const bool whole = is_compact_integer(y.dtype);
    const bool saturates = whole || call.attributes.integer("saturate") != 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = whole ? kit::quantized(values[i], zeros[i]) : values[i] + zeros[i];
      if (saturates) values[i] = detail::saturate_compact(y.dtype, values[i]);
    }
    write(y, values);
  }

  /// The quotient is rounded to `Precision` first, which decides the ties.
  template <class Precision>
  static void kernel(const kit::Block<double>& block) {
    for (std::size_t i = 0; i < block.size; ++i) {
      const auto quotient = convert<Precision>(block.inputs[0][i] / block.inputs[1][i]);
      block.outputs[0][i] = kit::quantized(convert<double>(quotient), block.input(2, i, 0));
    }
  }
};

struct DequantizeLinear : kit::LinearConversion {
  static constexpr std::string_view name = "DequantizeLinear";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed, .dequantizes = true};
  static constexpr std::array operands{operand("x"), operand("x_scale"),
                                       operand("x_zero_point").optional()};
  static constexpr std::array attributes{attribute("axis", 1), attribute("block_size", 0),
                                         attribute("output_dtype", 0)};
  /// Folding would turn integer weights back into floats before any rule saw them.
  static constexpr bool foldable = false;

  static TensorTypes infer(const Signature& node) {
    require_parameters(node);
    if (!is_compact(node.dtype(0))) kit::require_type(node, 0, kit::Types::integers);
    kit::require_type(node, 2, node.dtype(0));
    const std::int64_t code = node.attributes.integer("output_dtype");
    return {{code != 0 ? dtype_from_onnx_code(code) : node.dtype(1), node.shape(0)}};
  }

  static void evaluate(const Call& call) {
    convert_with(call, [](const kit::Block<double>& block) {
      for (std::size_t i = 0; i < block.size; ++i) {
        block.outputs[0][i] = (block.inputs[0][i] - block.input(2, i, 0)) * block.inputs[1][i];
      }
    });
  }
};

/// Quantises to uint8 over the tensor's own range, widened to hold zero.
struct DynamicQuantizeLinear : kit::Builtin {
  static constexpr std::string_view name = "DynamicQuantizeLinear";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed};
  static constexpr std::array operands{operand("x")};
  static constexpr std::size_t max_results = 3;

  static TensorTypes infer(const Signature& node) {
    kit::require_type(node, 0, DType::float32);
    return {{DType::uint8, node.shape(0)}, {DType::float32, {}}, {DType::uint8, {}}};
  }

  static void evaluate(const Call& call) {
    kit::Reals values = read<double>(call.input(0));
    float least = 0;
    float most = 0;
    for (const double x : values) {
      least = std::min(least, static_cast<float>(x));
      most = std::max(most, static_cast<float>(x));
    }
    const float scale = most == least ? 1 : (most - least) / UINT8_MAX;
    const double zero = std::min<double>(std::nearbyint(-least / scale), UINT8_MAX);
    for (double& x : values) x = kit::quantized(static_cast<float>(x) / scale, zero);
    write(call.output(), values);
    if (call.outputs.size() > 1) kit::fill(call.output(1), scale);
    if (call.outputs.size() > 2) kit::fill(call.output(2), zero);
  }

  /// As in ONNX's own definition, a NaN makes the scale NaN.
  static void decompose(Expansion& b) {
    const Attributes to_scalar{{"keepdims", 0}};
    const ValueId x = b.operand(0);
    const ValueId zero = b.scalar(0, DType::float32);
    const ValueId least = b.add<Min>({b.add<ReduceMin>({x}, to_scalar), zero});
    const ValueId range = b.add<Sub>({b.add<Max>({b.add<ReduceMax>({x}, to_scalar), zero}), least});
    const ValueId levels = b.scalar(UINT8_MAX, DType::float32);
    const ValueId scale =
        b.add<Div>({b.add<Where>({b.add<Equal>({range, zero}), levels, range}), levels});
    const ValueId zero_point = b.add<QuantizeLinear>({b.add<Neg>({least}), scale});
    b.yield(b.add<QuantizeLinear>({x, scale, zero_point}));
    if (b.result_count() > 1) b.yield(scale);
    if (b.result_count() > 2) b.yield(zero_point);
  }
};

struct ConvInteger : kit::IntegerConvolution<ConvInteger> {
  static constexpr std::string_view name = "ConvInteger";
  static constexpr std::array operands{operand("x"), operand("w"),
                                       operand("x_zero_point").optional(),
                                       operand("w_zero_point").optional()};
  static constexpr kit::ProductOperands at{.x_zero = 2, .w = 1, .w_zero = 3};

  static TensorTypes infer(const Signature& node) { return {{DType::int32, checked_shape(node)}}; }
};

struct MatMulInteger : kit::IntegerMatMul<MatMulInteger> {
  static constexpr std::string_view name = "MatMulInteger";
  static constexpr std::array operands{operand("A"), operand("B"),
                                       operand("a_zero_point").optional(),
                                       operand("b_zero_point").optional()};
  static constexpr kit::ProductOperands at{.x_zero = 2, .w = 1, .w_zero = 3};

  static TensorTypes infer(const Signature& node) { return {{DType::int32, checked_shape(node)}}; }
};

struct QLinearConv : kit::RequantizingConvolution<QLinearConv> {
  static constexpr std::string_view name = "QLinearConv";

  static TensorTypes infer(const Signature& node) {
    kit::require_shape(node, 8, {node.shape(at.w)[0]});
    return {{result_dtype(node), checked_shape(node)}};
  }
};

struct QLinearMatMul : kit::IntegerMatMul<QLinearMatMul>, kit::Requantizing {
  static constexpr std::string_view name = "QLinearMatMul";
  static constexpr std::array operands{operand("a"),
                                       operand("a_scale"),
                                       operand("a_zero_point"),
                                       operand("b").as(OperandRole::weights),
                                       operand("b_scale"),
                                       operand("b_zero_point"),
                                       operand("y_scale"),
                                       operand("y_zero_point")};

  static TensorTypes infer(const Signature& node) {
    return {{result_dtype(node), checked_shape(node)}};
  }

  static void finish(const Call& call, const TensorView& partial) {
    requantize(call, read<double>(partial), parameter(call, at.x_scale),
               parameter(call, at.w_scale));
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using QuantizationOps =
    OpList<op::QuantizeLinear, op::DequantizeLinear, op::DynamicQuantizeLinear, op::ConvInteger,
           op::MatMulInteger, op::QLinearConv, op::QLinearMatMul>;
}  // namespace fusile::detail::kit

#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "fusile/graph/attributes.hpp"

// How ONNX's operators have changed. The reader runs these tables forwards, the writer backwards.
namespace fusile::detail::opset_changes {

/// In a table, stands for ReduceL1, ReduceMax and the rest, but not ReduceSum, which changed first.
inline constexpr std::string_view other_reductions = "Reduce*";

inline bool is_named(std::string_view op, std::string_view row) {
  return row == other_reductions ? op.starts_with("Reduce") && op != "ReduceSum" : op == row;
}

/// An attribute that became an operand in opset `since`.
struct Moved {
  enum class As : std::uint8_t { integers, one_integer, scalar_integer, reals, real, element };
  std::string_view op;
  int since;
  std::string_view attribute;
  std::size_t operand;
  As as = As::integers;
};

inline constexpr std::array<Moved, 16> moved_attributes{{
    {"Clip", 11, "min", 1, Moved::As::element},
    {"Clip", 11, "max", 2, Moved::As::element},
    {"DFT", 20, "axis", 2, Moved::As::scalar_integer},
    {"Dropout", 12, "ratio", 1, Moved::As::real},
    {"Pad", 11, "pads", 1},
    {"Pad", 11, "value", 2, Moved::As::element},
    {other_reductions, 18, "axes", 1},
    {"ReduceSum", 13, "axes", 1},
    {"Slice", 10, "starts", 1},
    {"Slice", 10, "ends", 2},
    {"Slice", 10, "axes", 3},
    {"Split", 13, "split", 1},
    {"Squeeze", 13, "axes", 1},
    {"TopK", 10, "k", 1, Moved::As::one_integer},
    {"Unsqueeze", 13, "axes", 1},
    {"Upsample", 9, "scales", 1, Moved::As::reals},
}};

/// An attribute that is new in opset `since`. Older nodes behave as if it had the value `before`:
/// that number, a list of only that number, or that text.
struct Added {
  static constexpr std::int64_t anything = -1000;  ///< For fusile's types it changes nothing.
  static constexpr std::int64_t absent = -1001;

  std::string_view op;
  int since;
  std::string_view attribute;
  std::int64_t before = 0;
  std::string_view text_before;
};

inline constexpr auto added_attributes = std::to_array<Added>({
    {"ArgMax", 12, "select_last_index"},
    {"ArgMin", 12, "select_last_index"},
    {"Attention", 25, "left_window_size", -1},
    {"Attention", 25, "right_window_size", -1},
    {"AveragePool", 10, "ceil_mode"},
    {"AveragePool", 19, "dilations", 1},
    {"Cast", 19, "saturate", Added::anything},
    {"Cast", 24, "round_mode", Added::anything},
    {"CastLike", 19, "saturate", Added::anything},
    {"CastLike", 24, "round_mode", Added::anything},
    {"DepthToSpace", 11, "mode", 0, "DCR"},
    {"DequantizeLinear", 13, "axis", Added::anything},
    {"DequantizeLinear", 21, "block_size"},
    {"DequantizeLinear", 23, "output_dtype"},
    {"Dropout", 12, "seed", Added::anything},
    {"GatherND", 12, "batch_dims"},
    {"LpPool", 18, "ceil_mode"},
    {"LpPool", 18, "dilations", 1},
    {"MaxPool", 8, "storage_order"},
    {"MaxPool", 10, "ceil_mode"},
    {"MaxPool", 10, "dilations", 1},
    {"MeanVarianceNormalization", 29, "epsilon", Added::anything},
    {"QuantizeLinear", 13, "axis", Added::anything},
    {"QuantizeLinear", 19, "saturate", Added::anything},
    {"QuantizeLinear", 21, "block_size"},
    {"QuantizeLinear", 21, "output_dtype"},
    {"QuantizeLinear", 23, "precision"},
    {"Range", 27, "stash_type", Added::anything},
    {other_reductions, 18, "noop_with_empty_axes"},
    {"ReduceSum", 13, "noop_with_empty_axes"},
    {"Reshape", 14, "allowzero"},
    {"Resize", 18, "antialias"},
    {"Resize", 18, "axes", Added::absent},
    {"Resize", 18, "keep_aspect_ratio_policy", 0, "stretch"},
    {"RoiAlign", 16, "coordinate_transformation_mode", 0, "output_half_pixel"},
    {"ScatterElements", 16, "reduction", 0, "none"},
    {"ScatterND", 16, "reduction", 0, "none"},
    {"Shape", 15, "end", Added::absent},
    {"Shape", 15, "start"},
    {"SpaceToDepth", 28, "mode", 0, "DCR"},
    {"TopK", 11, "largest", 1},
    {"TopK", 11, "sorted", Added::anything},
});

/// An optional operand that is new in opset `since`.
struct AddedOperand {
  std::string_view op;
  int since;
  std::size_t operand;
};

inline constexpr std::array<AddedOperand, 4> added_operands{
    {{"Attention", 24, 6}, {"Dropout", 12, 2}, {"Pad", 18, 3}, {"Slice", 10, 4}}};

/// The operators that are new in each opset, between spaces.
inline constexpr auto added_operators = std::to_array<std::pair<int, std::string_view>>({
    {8, " Expand "},
    {9,
     " Acosh Asinh Atanh Compress ConstantOfShape Cosh Erf EyeLike IsNaN MaxUnpool"
     " MeanVarianceNormalization NonZero OneHot Scatter Shrink Sign Sinh Where "},
    {10,
     " ConvInteger DequantizeLinear IsInf MatMulInteger Mod NonMaxSuppression QLinearConv"
     " QLinearMatMul QuantizeLinear Resize ReverseSequence RoiAlign ThresholdedRelu "},
    {11,
     " BitShift CumSum Det DynamicQuantizeLinear GatherElements GatherND Range Round"
     " ScatterElements ScatterND Unique "},
    {12,
     " Celu Einsum GreaterOrEqual LessOrEqual NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss "},
    {14, " HardSwish Trilu "},
    {15, " Bernoulli CastLike "},
    {16, " GridSample "},
    {17, " BlackmanWindow DFT HammingWindow HannWindow LayerNormalization MelWeightMatrix STFT "},
    {18,
     " BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im GroupNormalization Mish "},
    {19, " DeformConv "},
    {20, " AffineGrid Gelu "},
    {23, " Attention RMSNormalization RotaryEmbedding "},
    {24, " Swish TensorScatter "},
    {26, " BitCast CumProd "},
    {27, " CausalConvWithState LinearAttention "},
    {28, " SwiGLU "},
    {29, " DequantizePacked Expm1 GeGLU GroupedMatMul Log1p LogCumSumExp Pack Unpack "},
});

/// Element types that some operators take only from opset `since` on.
struct AddedTypes {
  std::string_view ops;
  int since;
  bool (*includes)(DType);
};

inline constexpr auto added_types = std::to_array<AddedTypes>({
    {" Flatten Gemm Greater Less MatMul PRelu ", 9, is_integer},
    {" Pad TopK ", 11, is_integer},
    {" Equal ", 11, is_float},
    {" Clip Max MaxPool Min Pow ", 12, is_integer},
    {" Relu ", 14, is_integer},
    {" Add Div Mul Sub ", 14, [](DType type) { return is_integer(type) && size_of(type) < 4; }},
    {" ReduceMax ReduceMin ", 20, [](DType type) { return type == DType::boolean; }},
});

constexpr int first_opset_with(DType type) {
  if (bits_of(type) == 2) return 25;
  if (is_compact_integer(type)) return 21;
  if (type == DType::float8e8m0) return 24;
  if (type == DType::float4e2m1) return 23;
  return is_compact(type) ? 19 : 0;
}

inline bool lists(std::string_view ops, std::string_view op) {
  return ops.find(join_text(' ', op, ' ')) != std::string_view::npos;
}

inline bool is_softmax(std::string_view op) {
  return op == "Softmax" || op == "LogSoftmax" || op == "Hardmax";
}

inline std::int64_t integer_or(const Attributes& attributes, std::string_view name,
                               std::int64_t other) {
  return attributes.contains(name) ? attributes.integer(name) : other;
}

inline std::string text_or(const Attributes& attributes, std::string_view name,
                           std::string_view other) {
  return attributes.contains(name) ? attributes.text(name) : std::string(other);
}

/// Whether two neighbouring spellings of GridSample's mode are the same: `linear` was `bilinear`.
inline bool is_interpolating(std::string_view mode) {
  return mode.ends_with("linear") || mode.ends_with("cubic");
}

}  // namespace fusile::detail::opset_changes

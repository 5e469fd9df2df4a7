// ONNX Runtime's quantised operators, as float operators between ONNX's own conversions.
#include <array>

#include "families.hpp"
#include "fusile/ops/detail/packing.hpp"
#include "fusile/ops/dtype_codes.hpp"

namespace fusile::detail::composed {
namespace {

/// The operand at `first`, with its scale and zero point after it.
Term dequantized_operand(Composer& c, std::size_t first, std::int64_t axis = 1) {
  return node("DequantizeLinear", {c.operand(first), c.operand(first + 1), c.optional(first + 2)},
              {{"axis", axis}});
}

/// By the scale at `first` and the zero point after it, which defaults to the type of `like`.
Terms requantized(Composer& c, const Term& x, std::size_t first, const Term& like) {
  const Term zero = c.optional(first + 1) ? c.operand(first + 1) : like.number(0);
  return {node("QuantizeLinear", {x, c.operand(first), zero})};
}

Terms quantized_binary(Composer& c) {
  const Term a = dequantized_operand(c, 0);
  const Term b = dequantized_operand(c, 3);
  return requantized(c, c.source().op == "QLinearAdd" ? a + b : a * b, 6, c.operand(0));
}

/// The operator whose name follows `QLinear`.
Terms quantized_unary(Composer& c) {
  const bool channels_last = c.flag("channels_last");
  const Term x = dequantized_operand(c, 0);
  const Term y = node(c.source().op.substr(std::string_view("QLinear").size()),
                      {channels_last ? move_axis(x, -1, 1) : x},
                      c.attributes({"alpha", "auto_pad", "ceil_mode", "count_include_pad",
                                    "kernel_shape", "pads", "strides"}));
  return requantized(c, channels_last ? move_axis(y, 1, -1) : y, 3, c.operand(0));
}

Terms quantized_softmax(Composer& c) {
  const Term x = dequantized_operand(c, 0);
  const Attributes axis{{"axis", c.integer("axis", -1)}};
  // Before opset 13 it ran over all the later axes too.
  const Term y =
      c.integer("opset", 13) >= 13
          ? node("Softmax", {x}, axis)
          : node("Reshape", {node("Softmax", {node("Flatten", {x}, axis)}), node("Shape", {x})});
  return requantized(c, y, 3, c.operand(0));
}

Terms quantized_concat(Composer& c) {
  Terms parts{dequantized_operand(c, 2)};
  for (std::size_t first = 5; first < c.source().operands.size(); first += 3) {
    parts.push_back(dequantized_operand(c, first));
  }
  return requantized(c, node("Concat", parts, c.attributes({"axis"})), 0, c.operand(2));
}

/// The addend is int32 with the scale of the sums, and the result is in floats if it has no scale.
Terms quantized_gemm(Composer& c) {
  Attributes given = c.attributes({"alpha", "transA", "transB"});
  given.set("beta", c.real("alpha", 1));
  Terms operands{dequantized_operand(c, 0), dequantized_operand(c, 3, c.flag("transB") ? 0 : 1)};
  if (const Term addend = c.optional(6)) {
    const Term scale = c.operand(1) * c.operand(4);
    operands.push_back(addend.rank() == 1 && addend.dim(0) != 1
                           ? node("DequantizeLinear", {addend, scale}, {{"axis", 0}})
                           : cast(addend, scale.dtype()) * scale);
  }
  const Term y = node("Gemm", operands, given);
  return c.optional(7) ? requantized(c, y, 7, c.operand(0)) : Terms{y};
}

Terms linear_conversion(Composer& c) {
  return {node(c.source().op, {c.operand(0), c.operand(1), c.optional(2)}, c.attributes({"axis"}))};
}

Term scaled_sums(const Terms& factors_and_zeros, const Term& a_scale, const Term& b_scale) {
  return cast(node("MatMulInteger", factors_and_zeros), a_scale.dtype()) * (a_scale * b_scale);
}

Terms dynamic_quantize_matmul(Composer& c) {
  return {dynamically_quantized_product(c.operand(0), c.operand(1), c.operand(2), c.optional(3)) +
          c.optional(4)};
}

Terms matmul_integer_to_float(Composer& c) {
  return {scaled_sums({c.operand(0), c.operand(1), c.optional(4), c.optional(5)}, c.operand(2),
                      c.operand(3)) +
          c.optional(6)};
}

DType unsigned_type(std::int64_t bits) {
  require_supported(bits == 2 || bits == 4 || bits == 8,
                    {"weights of ", bits, " bits are not supported"});
  if (bits == 8) return DType::uint8;
  return bits == 4 ? DType::uint4 : DType::uint2;
}

/// The first `count` numbers of `element` in each row of `bytes`, as `dtype`.
Term unpacked_rows(const Term& bytes, DType element, DType dtype, std::int64_t count) {
  const Term numbers =
      gather(bytes.composer->constant(numbers_in_bytes(element, dtype)), cast(bytes, DType::int32));
  Extents rows(bytes.rank(), 0);
  rows.back() = numbers.size(-2) * numbers.size(-1);
  return slice(reshape(numbers, rows), -1, 0, count);
}

/// A constant that has the shape already is left alone, since folding a Reshape would copy it.
Term with_extents(const Term& x, const Extents& extents) {
  const Constant* constant = x.graph->constant(x.value);
  return constant != nullptr && constant->extents() == extents ? x : reshape(x, extents);
}

Terms matmul_nbits(Composer& c) {
  const std::int64_t depth = c.positive("K");
  const std::int64_t columns = c.positive("N");
  const std::int64_t block = c.positive("block_size");
  const std::int64_t blocks = ceil_div(depth, block);
  const DType element = unsigned_type(c.integer("bits", 4));
  Attributes given{{"element", onnx_code(element)}, {"zero_point", 1 << (bits_of(element) - 1)}};
  // It allows less precise arithmetic, and demands none.
  constexpr std::int64_t in_bytes = 4;
  if (c.integer("accuracy_level", 0) == in_bytes) given.set("row_bits", 8);
  c.only("weight_prepacked", 0);
  Term a = c.operand(0);
  require(kit::may_equal(a.dim(-1), depth), {a.type(), " does not have K = ", depth, " columns"});
  Extents pads(2 * a.rank(), 0);
  pads.back() = (blocks * block) - depth;
  if (pads.back() != 0) a = node("Pad", {a, c.list(pads)});
  Extents in_blocks(a.rank() - 1, 0);
  in_blocks.insert(in_blocks.end(), {blocks, block});
  Term zeros = c.optional(3);
  if (zeros) zeros = reshape(zeros, {columns, -1});
  if (zeros && !is_float(zeros.dtype()))
    zeros = unpacked_rows(zeros, element, DType::uint8, blocks);
  const Term y = node("fusile.PackedMatMul",
                      {reshape(a, in_blocks),
                       with_extents(c.operand(1), {columns, blocks, packed_size(element, block)}),
                       with_extents(c.operand(2), {columns, blocks}), zeros},
                      given);
  return {y + c.optional(5)};
}

/// The bytes of a constant table of a compact type, row by row.
Term packed_table(const Term& table) {
  const Constant* codes = table.graph->constant(table.value);
  require_supported(
      codes != nullptr && table.size(-1) * bits_of(table.dtype()) % 8 == 0,
      {"a table of ", table.type(), " must be a constant whose rows are whole bytes"});
  Extents extents = codes->extents();
  extents.back() = packed_size(table.dtype(), extents.back());
  return table.composer->constant(Constant::lazy(DType::uint8, extents, [extents, codes = *codes] {
    return Tensor::borrow(DType::uint8, extents, elements_of(packed(codes.evaluate())));
  }));
}

/// Only the rows that are asked for are dequantised.
Terms gather_block_quantized(Composer& c) {
  const Term table = c.operand(0);
  const auto axis = [&](std::string_view name, std::int64_t fallback) {
    return static_cast<std::int64_t>(kit::resolve_axis(c.integer(name, fallback), table.rank()));
  };
  require_supported(table.rank() > 1 && axis("gather_axis", 0) == 0 &&
                        axis("quantize_axis", 1) == table.rank() - 1,
                    {"GatherBlockQuantized is supported only for rows with blocks along them"});
  const std::int64_t bits = c.integer("bits", 4);
  const bool compact = is_compact(table.dtype());
  const DType element = compact ? table.dtype() : unsigned_type(bits);
  const Term scales = c.operand(2, table.rank());
  const auto rows = [&](const Term& all) { return gather(all, c.operand(1)); };
  const Term codes = unpacked_rows(rows(compact ? packed_table(table) : table), element,
                                   scales.dtype(), INT64_MAX);
  const std::int64_t block = c.integer("block_size", 128);
  const Term block_of = iota(extent(codes, -1)) / (block > 0 ? c.index(block) : extent(codes, -1));
  Term zeros = codes.number(compact ? 0 : 1 << (bits - 1));
  if (c.optional(3)) {
    const Term given = c.operand(3, table.rank());
    zeros = gather(compact ? rows(cast(given, codes.dtype()))
                           : unpacked_rows(rows(given), element, codes.dtype(), INT64_MAX),
                   block_of, -1);
  }
  return {(codes - zeros) * gather(rows(scales), block_of, -1)};
}

}  // namespace

Term dynamically_quantized_product(const Term& a, const Term& b, const Term& b_scale,
                                   const Term& b_zero_point) {
  const Terms quantized = a.composer->add("DynamicQuantizeLinear", {a}, {}, 3);
  return scaled_sums({quantized[0], b, quantized[2], b_zero_point}, quantized[1], b_scale);
}

Family contrib_quantized() {
  static constexpr auto all =
      std::to_array<Named>({{"DequantizeLinear", linear_conversion},
                            {"DynamicQuantizeLSTM", dynamically_quantized_lstm},
                            {"DynamicQuantizeMatMul", dynamic_quantize_matmul},
                            {"GatherBlockQuantized", gather_block_quantized},
                            {"MatMulIntegerToFloat", matmul_integer_to_float},
                            {"MatMulNBits", matmul_nbits},
                            {"QGemm", quantized_gemm},
                            {"QLinearAdd", quantized_binary},
                            {"QLinearAveragePool", quantized_unary},
                            {"QLinearConcat", quantized_concat},
                            {"QLinearGlobalAveragePool", quantized_unary},
                            {"QLinearLeakyRelu", quantized_unary},
                            {"QLinearMul", quantized_binary},
                            {"QLinearSigmoid", quantized_unary},
                            {"QLinearSoftmax", quantized_softmax},
                            {"QuantizeLinear", linear_conversion}});
  return all;
}

}  // namespace fusile::detail::composed

#pragma once

#include "fusile/ops/detail/packing.hpp"
#include "fusile/ops/gather.hpp"
#include "fusile/ops/matmul.hpp"
#include "fusile/ops/shape.hpp"

namespace fusile::op {

/// a[..., B, S] times the weights `(w - zero_points) * scales`, summed over B blocks of S elements.
/// `w` is [N, B, bytes], and packs numbers of the type `element`. The scales and the zero points
/// are [N, B] or [N, 1]. Without the operand, the zero point is the attribute. `row_bits`
/// lets a backend round each block of `a` to integers of that many bits, or more, with one scale.
struct PackedMatMul : kit::SumOfProducts<PackedMatMul> {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "PackedMatMul";
  static constexpr std::array operands{operand("a"), operand("w"), operand("scales"),
                                       operand("zero_points").optional()};
  static constexpr std::array attributes{attribute("element", AttributeKind::integer),
                                         attribute("zero_point", 0),
                                         attribute("row_bits", AttributeKind::integer)};

  static DType element(const Attributes& given) {
    return dtype_from_onnx_code(given.integer("element"));
  }

  static TensorTypes infer(const Signature& node) {
    const DType packs = element(node.attributes);
    kit::require(size_of(packs) == 1 && packs != DType::boolean, {"cannot pack ", packs});
    kit::require_rank(node, 0, 2, any_number);
    kit::require_type(node, 0, kit::Types::floats);
    kit::require_rank(node, 1, 3, 3);
    kit::require_type(node, 1, DType::uint8);
    kit::require_type(node, 2, node.dtype(0));
    kit::require_type(node, 3, kit::Types::numbers);
    const fusile::Shape& w = node.shape(1);
    fusile::Shape shape(node.shape(0).begin(), node.shape(0).end() - 2);
    shape.insert(shape.end(), {w[1], w[2] * (8 / bits_of(packs))});
    kit::require_shape(node, 0, shape);
    kit::require_rank(node, 2, 2, 2);
    kit::require_shape(node, 2, {w[0], node.shape(2)[1] == 1 ? 1 : w[1]});
    kit::require_shape(node, 3, node.shape(2));
    shape.pop_back();
    shape.back() = w[0];
    return {{node.dtype(0), shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    const std::size_t last = results[0].rank() - 1;
    IndexMap map = kit::whole_operands(node);
    map.inputs[0] = kit::same_axes(last);
    map.inputs[0].insert(map.inputs[0].end(), {AxisAccess::reduced(0), AxisAccess::whole()});
    for (std::size_t index = 1; index < node.operands.size() && node.has(index); ++index) {
      map.inputs[index][0] = AxisAccess::same(last);
      if (node.shape(index)[1] == node.shape(1)[1]) map.inputs[index][1] = AxisAccess::reduced(0);
    }
    return map;
  }

  static double work(const Signature& node, kit::Results /*results*/) {
    return kit::size_for_work(node.shape(0)) * kit::size_for_work({node.shape(1)[0]});
  }

  static kit::Reals sums(const Call& call) {
    const InputTile& a = call.input(0);
    const InputTile& w = call.input(1);
    const Extents blocks{w.extents[0], w.extents[1]};
    const std::int64_t depth = w.extents[1] * a.extents.back();
    const kit::Reals numbers =
        detail::numbers_in_bytes(element(call.attributes), DType::float64).values<double>();
    const std::size_t per_byte = numbers.size() / 256;
    const kit::Reals scales = kit::broadcast_reals(call, 2, blocks);
    const kit::Reals zeros = kit::broadcast_reals(
        call, 3, blocks, static_cast<double>(call.attributes.integer("zero_point")));
    const std::vector<std::uint64_t> bytes = read<std::uint64_t>(w);
    kit::Reals columns(bytes.size() * per_byte);
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      const std::size_t block = i / w.extents[2];
      for (std::size_t k = 0; k < per_byte; ++k) {
        columns[(i * per_byte) + k] =
            (numbers[(bytes[i] * per_byte) + k] - zeros[block]) * scales[block];
      }
    }
    const TensorView weights = kit::permuted(kit::dense_view(columns, {blocks[0], depth}), {1, 0});
    return kit::matmul(read<double>(a), {kit::count_between(a.extents, 0, a.rank() - 2), depth},
                       read<double>(weights), weights.extents);
  }

  static void decompose(Expansion& b) {
    const DType dtype = b.result_type().dtype;
    const auto for_each_block = [&](std::size_t index) {
      return b.add<Unsqueeze>({kit::cast_to(b, b.operand(index), dtype), b.integers({2, 3})});
    };
    const ValueId numbers =
        b.add<Gather>({b.constant(detail::numbers_in_bytes(element(b.attributes()), dtype)),
                       kit::cast_to(b, b.operand(1), DType::int32)});
    const ValueId zeros =
        b.has(3) ? for_each_block(3)
                 : b.scalar(static_cast<double>(b.attributes().integer("zero_point")), dtype);
    const ValueId weights = b.add<Mul>({b.add<Sub>({numbers, zeros}), for_each_block(2)});
    const ValueId columns = b.add<Flatten>({weights});
    fusile::Shape rows(b.result_type().rank(), 0);
    rows.back() = b.type(columns).shape[1];
    b.yield(b.add<MatMul>(
        {b.add<Reshape>({b.operand(0), b.integers(rows)}), b.add<Transpose>({columns})}));
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using PackedOps = OpList<op::PackedMatMul>;
}  // namespace fusile::detail::kit

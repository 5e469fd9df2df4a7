#pragma once

#include <array>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/pooling.hpp"
#include "fusile/ops/quantization.hpp"

// Float operators between DequantizeLinear and QuantizeLinear, as one step from bytes to bytes.
// Planning makes them for a chip that has these and lacks floats.
namespace fusile::detail::kit {

/// Its operands are each input with its scale and zero point, and then those of the result.
template <class Inner>
struct BetweenQuantizations : Builtin {
  static constexpr std::string_view domain = "fusile";

  static DType result_dtype(const Signature& node) {
    const std::size_t count = node.operands.size();
    for (std::size_t scale = 1; scale < count; scale += scale + 4 == count ? 2 : 3) {
      require_type(node, scale, DType::float32);
      require_type(node, scale + 1, Types::bytes);
      require_rank(node, scale, 0, 0);
      require_rank(node, scale + 1, 0, 0);
      if (scale + 2 < count) require_type(node, scale - 1, node.dtype(scale + 1));
    }
    return node.dtype(count - 1);
  }

  static void evaluate(const Call& call) {
    const auto run = [](const OpInfo& op, std::span<const InputTile> operands,
                        const OutputTile& result) {
      Attributes defaults;
      for (const AttributeSpec& spec : op.attributes) defaults.set(spec.name, spec.default_integer);
      op.evaluate({operands, {&result, 1}, defaults});
    };
    std::vector<Tensor> storage;
    const auto reals_like = [&](const auto& tile) {
      return OutputTile{storage.emplace_back(DType::float32, tile.extents).mutable_view(),
                        tile.origin, tile.whole};
    };
    std::vector<InputTile> reals;
    std::span<const InputTile> rest = call.inputs;
    for (; rest.size() > 2; rest = rest.subspan(3)) {
      const OutputTile real = reals_like(rest.front());
      run(op_info<op::DequantizeLinear>(), rest.first(3), real);
      reals.push_back({real, real.origin, real.whole});
    }
    const OutputTile result = reals_like(call.output());
    run(op_info<Inner>(), reals, result);
    run(op_info<op::QuantizeLinear>(),
        std::array{InputTile{result, result.origin, result.whole}, rest[0], rest[1]},
        call.output());
  }

  static void decompose(Expansion& b) {
    std::vector<ValueId> reals;
    std::size_t at = 0;
    for (; at + 2 < b.operand_count(); at += 3)
      reals.push_back(
          b.add<op::DequantizeLinear>({b.operand(at), b.operand(at + 1), b.operand(at + 2)}));
    b.yield(b.add<op::QuantizeLinear>({b.add<Inner>(reals), b.operand(at), b.operand(at + 1)}));
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

struct QLinearAdd : kit::BetweenQuantizations<Add> {
  static constexpr std::string_view name = "QLinearAdd";
  static constexpr std::array operands{operand("a"),
                                       operand("a_scale"),
                                       operand("a_zero_point"),
                                       operand("b").as(OperandRole::weights),
                                       operand("b_scale"),
                                       operand("b_zero_point"),
                                       operand("y_scale"),
                                       operand("y_zero_point")};
  static constexpr OpClass op_class = OpClass::elementwise;

  static TensorTypes infer(const Signature& node) {
    return {{result_dtype(node), kit::broadcast_shape(node)}};
  }
  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    return kit::broadcast_operands(node, results);
  }
};

struct QLinearGlobalAveragePool : kit::BetweenQuantizations<GlobalAveragePool> {
  static constexpr std::string_view name = "QLinearGlobalAveragePool";
  static constexpr std::array operands{operand("x"), operand("x_scale"), operand("x_zero_point"),
                                       operand("y_scale"), operand("y_zero_point")};
  static constexpr OpClass op_class = OpClass::reduction;

  static TensorTypes infer(const Signature& node) {
    kit::require_rank(node, 0, 3, any_number);
    const kit::Axes spatial = kit::axis_range(2, node.type(0).rank());
    return {{result_dtype(node), kit::reduced_shape(node.shape(0), spatial, true)}};
  }
  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    IndexMap map = kit::whole_operands(node);
    map.inputs[0][0] = AxisAccess::same(0);
    map.inputs[0][1] = AxisAccess::same(1);
    return map;
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using QuantizedVectorOps = OpList<op::QLinearAdd, op::QLinearGlobalAveragePool>;
}  // namespace fusile::detail::kit

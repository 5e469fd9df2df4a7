#pragma once

#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/detail/heads.hpp"
#include "fusile/ops/slicing.hpp"

namespace fusile::op {

/// Rotates pairs among the first `rotary_embedding_dim` elements of each head: neighbours if
/// `interleaved`, else one from each half. The caches are [batch, sequence, pairs], or with
/// `position_ids` [positions, pairs].
struct RotaryEmbedding : kit::Builtin {
  static constexpr std::string_view name = "RotaryEmbedding";
  static constexpr std::array operands{operand("X"), operand("cos_cache"), operand("sin_cache"),
                                       operand("position_ids").optional()};
  static constexpr std::array attributes{attribute("interleaved", 0),
                                         attribute("num_heads", AttributeKind::integer),
                                         attribute("rotary_embedding_dim", 0)};

  static TensorTypes infer(const Signature& node) {
    const fusile::Shape x = kit::unpacked_shape(node, 0, "num_heads");
    const std::int64_t stated = node.attributes.integer("rotary_embedding_dim");
    kit::require(stated >= 0 && !is_never_negative(stated - x[3] - 1),
                 {"cannot rotate ", stated, " elements of a head of ", x[3]});
    const Dim pairs = kit::divide_exactly(stated == 0 ? x[3] : stated, 2, "the rotated size");
    kit::require_type(node, 3, kit::Types::indices);
    kit::require_rank(node, 3, 2, 2);
    kit::require_broadcasts_to(node, 3, {x[0], x[2]});
    const Dim any = Dim::unknown();
    kit::require_shape(node, 1,
                       node.has(3) ? fusile::Shape{any, pairs} : fusile::Shape{any, any, pairs});
    if (!node.has(3)) kit::require_broadcasts_to(node, 1, {x[0], x[2], pairs});
    kit::require_shape(node, 2, node.shape(1));
    return {{kit::common_type(node, kit::Types::floats, 0, 3), node.shape(0)}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    const std::size_t rank = results[0].rank();
    IndexMap map = kit::whole_operands(node);
    map.inputs[0] = kit::same_axes(rank);
    map.undivided_axes = {static_cast<int>(rank) - 1};
    for (std::size_t index = 1; index < node.operands.size(); ++index) {
      if (node.has(3) && index < 3) {
        map.inputs[index][0] = AxisAccess::indexed();
        continue;
      }
      if (node.shape(index)[0] != 1) map.inputs[index][0] = AxisAccess::same(0);
      if (node.shape(index)[1] != 1) map.inputs[index][1] = AxisAccess::same(rank - 2);
    }
    return map;
  }

  static void evaluate(const Call& call) {
    const InputTile x = kit::unpacked(call.input(0), call.attributes, "num_heads");
    if (x.size() == 0) return;
    const Extents& e = x.extents;
    const std::int64_t pairs = call.input(1).extents.back();
    const bool interleaved = call.attributes.integer("interleaved") != 0;
    const kit::Reals cosines = angles(call, 1, {e[0], e[2], pairs});
    const kit::Reals sines = angles(call, 2, {e[0], e[2], pairs});
    kit::Reals y = read<double>(x);
    for (std::int64_t row = 0; row < e[0] * e[1] * e[2]; ++row) {
      const std::int64_t token = (row / (e[1] * e[2]) * e[2]) + (row % e[2]);
      for (std::int64_t i = 0; i < pairs; ++i) {
        double& a = y[(row * e[3]) + (interleaved ? 2 * i : i)];
        double& b = y[(row * e[3]) + (interleaved ? (2 * i) + 1 : i + pairs)];
        const double cosine = cosines[(token * pairs) + i];
        const double sine = sines[(token * pairs) + i];
        const double old_a = std::exchange(a, (cosine * a) - (sine * b));
        b = (sine * old_a) + (cosine * b);
      }
    }
    write(kit::unpacked(call.output(), call.attributes, "num_heads"), y);
  }

  static void decompose(Expansion& b) {
    const ValueId x = kit::unpack_heads(b, 0, "num_heads");
    const Dim pairs = b.type(b.operand(1)).shape.back();
    const bool interleaved = b.attributes().integer("interleaved") != 0;
    const auto cache = [&](std::size_t index) {
      const ValueId rows =
          b.has(3) ? b.add<Gather>({b.operand(index), b.operand(3)}) : b.operand(index);
      return b.add<Unsqueeze>({rows, b.integers({1})});
    };
    const auto part = [&](const Dim& start, const Dim& end, std::int64_t step) {
      return b.add<Slice>(
          {x, b.integers({start}), b.integers({end}), b.integers({3}), b.integers({step})});
    };
    const ValueId cosines = cache(1);
    const ValueId sines = cache(2);
    const ValueId first = interleaved ? part(0, pairs * 2, 2) : part(0, pairs, 1);
    const ValueId second = interleaved ? part(1, pairs * 2, 2) : part(pairs, pairs * 2, 1);
    std::vector parts{b.add<Sub>({b.add<Mul>({cosines, first}), b.add<Mul>({sines, second})}),
                      b.add<Add>({b.add<Mul>({sines, first}), b.add<Mul>({cosines, second})})};
    if (interleaved) {
      for (ValueId& half : parts) half = b.add<Unsqueeze>({half, b.integers({4})});
      parts = {b.add<Reshape>({b.add<Concat>(parts, {{"axis", 4}}), b.integers({0, 0, 0, -1})})};
    }
    if (b.type(x).shape[3] != pairs * 2) parts.push_back(part(pairs * 2, INT64_MAX, 1));
    kit::yield_heads(b, parts.size() == 1 ? parts[0] : b.add<Concat>(parts, {{"axis", 3}}));
  }

 private:
  /// Operand `cache` as [batch, sequence, pairs].
  static kit::Reals angles(const Call& call, std::size_t cache, const Extents& extents) {
    if (!call.has(3)) return kit::broadcast_reals(call, cache, extents);
    const InputTile& table = call.input(cache);
    kit::Reals rows;
    for (const std::int64_t id :
         read<std::int64_t>(call.input(3).broadcast_to({extents[0], extents[1]}))) {
      const kit::Reals row = read<double>(
          kit::slice_at(table, {kit::resolve_index(id, table.whole[0]) - table.origin[0]}));
      rows.insert(rows.end(), row.begin(), row.end());
    }
    return rows;
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using RotaryOps = OpList<op::RotaryEmbedding>;
}  // namespace fusile::detail::kit

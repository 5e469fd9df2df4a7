#pragma once

#include <algorithm>
#include <cmath>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/detail/heads.hpp"
#include "fusile/ops/logic.hpp"
#include "fusile/ops/math.hpp"
#include "fusile/ops/matmul.hpp"
#include "fusile/ops/reduction.hpp"
#include "fusile/ops/shape.hpp"
#include "fusile/ops/softmax.hpp"

namespace fusile::detail::kit {

// The arithmetic of `ScaledAttention`.
void attend(const Call& call);
void begin_attention(const MutableTensorView& partial);
void attend_to_part(const Call& call, const MutableTensorView& partial);
void merge_attention(const MutableTensorView& partial, const TensorView& later);
void finish_attention(const Call& call, const TensorView& partial);

}  // namespace fusile::detail::kit

// What the attention and rotary rules make.
namespace fusile::op {

/// softmax(scale * q @ k' + mask) @ v, of q[B, H, S, D], k[B, G, T, D], v[B, G, T, E] and a mask
/// that broadcasts to [B, H, S, T]. Head `h` reads head `h / (H / G)` of the keys and values.
/// A `softcap` other than 0 turns each scaled score `s` into `softcap * tanh(s / softcap)`. Where
/// the boolean `keep`, which broadcasts as the mask does, is false, the score becomes 0 before the
/// mask is added, even if it was NaN or infinite. Later masks are added after that one, in turn.
///
/// A score is rounded to the element type after each mask, so a row that is all masked by the
/// lowest number weighs its values evenly. A row of minus infinity weighs them by NaN or, with
/// `zero_nan_rows`, by zero. `zero_blind_rows` does so only where `mask` itself is such a row, as
/// ONNX's Attention does, and lets a NaN of the data through elsewhere.
struct ScaledAttention : kit::Builtin {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "ScaledAttention";
  static constexpr OpProperties properties{
      .scores_keys = true, .statistics = 3, .stands_for = {"Attention", "Softmax"}};
  static constexpr std::array operands{operand("q"),
                                       operand("k"),
                                       operand("v"),
                                       operand("mask").optional(),
                                       operand("keep").optional(),
                                       operand("later_mask").optional_variadic()};
  static constexpr std::array attributes{attribute("scale", 1.0), attribute("softcap", 0.0),
                                         attribute("zero_nan_rows", 0),
                                         attribute("zero_blind_rows", AttributeKind::integer)};
  static constexpr OpClass op_class = OpClass::attention;

  static TensorTypes infer(const Signature& node) {
    for (const std::size_t operand : {0, 1, 2}) kit::require_rank(node, operand, 4, 4);
    const fusile::Shape& q = node.shape(0);
    const fusile::Shape& k = node.shape(1);
    const Dim& width = node.shape(2)[3];
    kit::require_shape(node, 1, {q[0], k[1], k[2], q[3]});
    kit::require_shape(node, 2, {q[0], k[1], k[2], width});
    for (std::size_t operand = 3; operand < node.operands.size(); ++operand) {
      kit::require_broadcasts_to(node, operand, {q[0], q[1], q[2], k[2]});
      kit::require_type(node, operand, operand == 4 ? DType::boolean : node.dtype(0));
    }
    if (k[1].is_static() && k[1] != q[1]) {
      kit::require(k[1] != 0, {"there are no key heads"});
      kit::divide_exactly(q[1], k[1].value(), "the query heads");
    }
    return {{kit::common_type(node, kit::Types::floats, 0, 3), {q[0], q[1], q[2], width}}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    const auto same = AxisAccess::same;
    const AxisAccess whole = AxisAccess::whole();
    const AxisAccess keys = AxisAccess::reduced(0);
    const AxisAccess head =
        AxisAccess::window(1, 1, 0, 1, group_size(node.shape(0)[1], node.shape(1)[1]).value());
    IndexMap map{{{same(0), same(1), same(2), whole},
                  {same(0), head, keys, whole},
                  {same(0), head, keys, same(3)}}};
    for (std::size_t operand = 3; operand < node.operands.size(); ++operand) {
      Access& mask = map.inputs.emplace_back(
          node.has(operand) ? broadcast_access(node.shape(operand), 4) : Access());
      if (!mask.empty() && mask.back() != whole) mask.back() = keys;
    }
    return map;
  }

  static double work(const Signature& node, kit::Results /*results*/) {
    return kit::attention_work(node.shape(0), node.shape(2)[2], node.shape(2)[3]);
  }

  static void evaluate(const Call& call) { kit::attend(call); }

  // An online softmax. Each row of the partial results ends with its greatest score so far, the sum
  // of its weights, and whether `mask` has let it see a key.
  static void init(const Call& /*call*/, const MutableTensorView& partial) {
    kit::begin_attention(partial);
  }
  static void update(const Call& call, const MutableTensorView& partial) {
    kit::attend_to_part(call, partial);
  }
  static void merge(const Call& /*call*/, const MutableTensorView& partial,
                    const TensorView& later) {
    kit::merge_attention(partial, later);
  }
  static void finish(const Call& call, const TensorView& partial) {
    kit::finish_attention(call, partial);
  }

  static void decompose(Expansion& b) {
    const auto number = [&](double value) { return b.scalar(value, b.result_type().dtype); };
    ValueId scores = scaled_products(b);
    if (const double cap = b.attributes().real("softcap"); cap != 0) {
      scores = b.add<Mul>({b.add<Tanh>({b.add<Div>({scores, number(cap)})}), number(cap)});
    }
    if (b.has(4)) scores = b.add<Where>({b.operand(4), scores, number(0)});
    for (std::size_t mask = 3; mask < b.operand_count(); ++mask) {
      if (mask != 4 && b.has(mask)) scores = b.add<Add>({scores, b.operand(mask)});
    }
    ValueId weights = b.add<Softmax>({scores});
    if (b.attributes().integer("zero_nan_rows") != 0) {
      weights = b.add<Where>({b.add<IsNaN>({weights}), number(0), weights});
    }
    if (b.has(3) && zeroes_blind_rows(b.attributes())) {
      const ValueId mask = b.operand(3);
      const ValueId best =
          b.type(mask).rank() == 0 ? mask : b.add<ReduceMax>({mask, b.integers({-1})});
      weights = b.add<Where>({b.add<Equal>({best, number(-HUGE_VAL)}), number(0), weights});
    }
    b.yield(b.add<MatMul>({weights, for_each_head(b, 2)}));
  }

  /// The attribute has no default, since stored programs may lack it.
  static bool zeroes_blind_rows(const Attributes& given) {
    return given.contains("zero_blind_rows") && given.integer("zero_blind_rows") != 0;
  }

 private:
  static Dim group_size(const Dim& heads, const Dim& key_heads) {
    return heads == key_heads || heads == 0 ? 1 : floor_div(heads, key_heads);
  }

  static ValueId scaled_products(Expansion& b) {
    const DType dtype = b.result_type().dtype;
    const double scale = b.attributes().real("scale");
    // Scaling first keeps 16-bit products from overflowing, if the scale is a usual one.
    const bool usual = scale <= 1 && scale >= 1.0 / 64;
    const DType wide = usual ? dtype : accumulator_dtype(dtype);
    const ValueId keys = b.add<Transpose>({for_each_head(b, 1)}, {{"perm", {0, 1, 3, 2}}});
    ValueId queries = kit::cast_to(b, b.operand(0), wide);
    if (scale != 1) queries = b.add<Mul>({queries, b.scalar(scale, wide)});
    return kit::cast_to(b, b.add<MatMul>({queries, kit::cast_to(b, keys, wide)}), dtype);
  }

  /// The keys or values, with each head repeated for the queries that read it.
  static ValueId for_each_head(Expansion& b, std::size_t operand) {
    const fusile::Shape& shape = b.type(b.operand(operand)).shape;
    const Dim& heads = b.result_type().shape[1];
    if (shape[1] == heads || shape[1] == 1) return b.operand(operand);
    const ValueId repeated = b.add<Expand>({b.add<Unsqueeze>({b.operand(operand), b.integers({2})}),
                                            b.integers({group_size(heads, shape[1]), 1, 1})});
    return b.add<Reshape>({repeated, b.integers({0, heads, shape[2], shape[3]})});
  }
};

/// x * cos + concat(-high, low) * sin, where `low` and `high` are the halves of the last axis of
/// `x`, to which `cos` and `sin` broadcast.
struct Rotary : kit::Builtin {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "Rotary";
  static constexpr std::array operands{operand("x"), operand("cos"), operand("sin")};
  static constexpr OpClass op_class = OpClass::attention;

  static TensorTypes infer(const Signature& node) {
    kit::require_rank(node, 0, 1, any_number);
    kit::divide_exactly(node.shape(0).back(), 2, "the last axis");
    for (const std::size_t table : {1, 2}) kit::require_broadcasts_to(node, table, node.shape(0));
    return {{kit::common_type(node, kit::Types::floats), node.shape(0)}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    IndexMap map = kit::broadcast_operands(node, results);
    map.undivided_axes = {static_cast<int>(results[0].rank()) - 1};
    return map;
  }

  static void evaluate(const Call& call) {
    const Extents& extents = call.output().extents;
    const auto half = static_cast<std::size_t>(extents.back() / 2);
    const kit::Reals x = read<double>(call.input(0));
    const kit::Reals sin = kit::broadcast_reals(call, 2, extents);
    kit::Reals y = kit::broadcast_reals(call, 1, extents);
    for (std::size_t i = 0; i < y.size(); ++i) {
      y[i] = (x[i] * y[i]) + ((i / half % 2 == 0 ? -x[i + half] : x[i - half]) * sin[i]);
    }
    write(call.output(), y);
  }

  static void decompose(Expansion& b) {
    const ValueId x = b.operand(0);
    const Dim half = floor_div(b.type(x).shape.back(), 2);
    const auto halves = b.add<Split>({x, b.integers({half, half})}, {{"axis", -1}}, 2);
    const ValueId turned = b.add<Concat>({b.add<Neg>({halves[1]}), halves[0]}, {{"axis", -1}});
    b.yield(b.add<Add>({b.add<Mul>({x, b.operand(1)}), b.add<Mul>({turned, b.operand(2)})}));
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using FusedAttentionOps = OpList<op::ScaledAttention, op::Rotary>;
}  // namespace fusile::detail::kit

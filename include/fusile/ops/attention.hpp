#pragma once

#include <cmath>

#include "fusile/ops/cast.hpp"
#include "fusile/ops/detail/heads.hpp"
#include "fusile/ops/generator.hpp"
#include "fusile/ops/logic.hpp"
#include "fusile/ops/matmul.hpp"
#include "fusile/ops/slicing.hpp"
#include "fusile/ops/softmax.hpp"

namespace fusile::op {

/// softmax(scale * Q K^T + bias) V, where groups of query heads may share a key and value head. The
/// bias is `attn_mask`, and minus infinity for each key outside a query's reach. A query whose bias
/// is all minus infinity gives zeros. The other results are the keys and values with their past,
/// and the scores after the stage `qk_matmul_output_mode`.
struct Attention : kit::Builtin {
  static constexpr std::string_view name = "Attention";
  static constexpr OpProperties properties{.scores_keys = true};
  static constexpr std::array operands{operand("Q"),
                                       operand("K"),
                                       operand("V"),
                                       operand("attn_mask").optional(),
                                       operand("past_key").optional(),
                                       operand("past_value").optional(),
                                       operand("nonpad_kv_seqlen").optional()};
  static constexpr std::array attributes{attribute("is_causal", 0),
                                         attribute("kv_num_heads", AttributeKind::integer),
                                         attribute("left_window_size", -1),
                                         attribute("q_num_heads", AttributeKind::integer),
                                         attribute("qk_matmul_output_mode", 0),
                                         attribute("right_window_size", -1),
                                         attribute("scale", AttributeKind::real),
                                         attribute("softcap", 0.0),
                                         attribute("softmax_precision", AttributeKind::integer)};
  static constexpr OpClass op_class = OpClass::attention;
  static constexpr std::size_t max_results = 4;

  static void normalize(const Signature& node, Attributes& given) {
    const Dim size = kit::unpacked_shape(node, 0, "q_num_heads")[3];
    if (given.contains("scale") || !size.is_static()) return;
    given.set("scale", 1 / std::sqrt(std::max(static_cast<double>(size.value()), 1.0)));
  }

  static TensorTypes infer(const Signature& node) {
    const fusile::Shape q = kit::unpacked_shape(node, 0, "q_num_heads");
    fusile::Shape k = kit::unpacked_shape(node, 1, "kv_num_heads");
    fusile::Shape v = kit::unpacked_shape(node, 2, "kv_num_heads");
    const std::size_t rank = node.type(0).rank();
    const DType dtype = kit::common_type(node, kit::Types::floats, 0, 2);
    kit::require_type(node, 2, kit::Types::floats);
    kit::require(
        node.type(1).rank() == rank && node.type(2).rank() == rank && k[1] != 0 &&
            kit::may_equal(q[0], k[0]) && kit::may_equal(q[3], k[3]) &&
            std::equal(k.begin(), k.end() - 1, v.begin(), kit::may_equal),
        {"Q ", node.shape(0), ", K ", node.shape(1), " and V ", node.shape(2), " do not agree"});
    if (k[1].is_static()) kit::divide_exactly(q[1], k[1].value(), "the query heads");
    kit::require(
        node.has(past_key) == node.has(past_key + 1) && !(node.has(past_key) && node.has(lengths)),
        {"past_key and past_value come together, and without nonpad_kv_seqlen"});
    if (node.has(past_key)) {
      kit::require_shape(node, past_key, {k[0], k[1], Dim::unknown(), k[3]});
      const Dim& past = node.shape(past_key)[2];
      kit::require_shape(node, past_key + 1, {v[0], v[1], past, v[3]});
      kit::require_type(node, past_key, dtype);
      kit::require_type(node, past_key + 1, node.dtype(2));
      v[2] = k[2] = k[2] + past;
    }
    kit::require_type(node, lengths, DType::int64);
    kit::require_shape(node, lengths, {q[0]});
    if (node.has(mask)) {
      kit::require_rank(node, mask, 1, 4);
      // Opset 23 broadcasts such a mask, and later ones pad it.
      kit::require_supported(
          node.shape(mask).back() != 1 || kit::may_equal(k[2], 1),
          {"a mask with one column for ", k[2], " keys is ambiguous; expand it"});
      kit::require_broadcasts_to(node, mask,
                                 {q[0], q[1], q[2], min(k[2], node.shape(mask).back())});
    }
    const std::int64_t stage = node.attributes.integer("qk_matmul_output_mode");
    kit::require(stage >= 0 && stage <= 3, {"qk_matmul_output_mode cannot be ", stage});
    return {{dtype, rank == 4 ? fusile::Shape{q[0], q[1], q[2], v[3]}
                              : fusile::Shape{q[0], q[2], q[1] * v[3]}},
            {dtype, k},
            {node.dtype(2), v},
            {dtype, {q[0], q[1], q[2], k[2]}}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    if (results.size() > 1 || element_count(results[0].shape) == 0) return std::nullopt;
    const bool packed = results[0].rank() == 3;
    const std::int64_t group = kit::unpacked_shape(node, 0, "q_num_heads")[1].value() /
                               kit::unpacked_shape(node, 1, "kv_num_heads")[1].value();
    IndexMap map = kit::whole_operands(node);
    map.undivided_axes = {packed ? 2 : 3};
    const AxisAccess query = AxisAccess::same(packed ? 1 : 2);
    for (std::size_t index = 0; index < node.operands.size(); ++index) {
      if (!node.has(index) || index == mask) continue;
      map.inputs[index][0] = AxisAccess::same(0);
      if (packed || index == lengths) continue;
      map.inputs[index][1] = AxisAccess::window(1, 1, 0, 1, index == 0 ? 1 : group);
    }
    map.inputs[0][packed ? 1 : 2] = query;
    const std::array by_axis{AxisAccess::same(0),
                             packed ? AxisAccess::whole() : AxisAccess::same(1), query};
    for (std::size_t axis = 0; node.has(mask) && axis + 1 < node.type(mask).rank(); ++axis) {
      if (node.shape(mask)[axis] != 1)
        map.inputs[mask][axis] = by_axis[4 - node.type(mask).rank() + axis];
    }
    return map;
  }

  static double work(const Signature& node, kit::Results /*results*/) {
    const fusile::Shape v = kit::unpacked_shape(node, 2, "kv_num_heads");
    return kit::attention_work(kit::unpacked_shape(node, 0, "q_num_heads"),
                               node.has(past_key) ? v[2] + node.shape(past_key)[2] : v[2], v[3]);
  }

  static void evaluate(const Call& call) {
    const InputTile q = kit::unpacked(call.input(0), call.attributes, "q_num_heads");
    const InputTile k = kit::unpacked(call.input(1), call.attributes, "kv_num_heads");
    const OutputTile y = kit::unpacked(call.output(), call.attributes, "q_num_heads");
    const Tensor keys = with_past(call, 1);
    const Tensor values = with_past(call, 2);
    const std::int64_t rows = q.extents[2];
    const std::int64_t width = keys.extents()[2];
    for (std::int64_t n = 0; n < q.extents[0]; ++n) {
      for (std::int64_t h = 0; h < q.extents[1]; ++h) {
        const std::int64_t shared = ((q.origin[1] + h) * k.whole[1] / q.whole[1]) - k.origin[1];
        const TensorView key = kit::permuted(kit::slice_at(keys.view(), {n, shared}), {1, 0});
        const TensorView value = kit::slice_at(values.view(), {n, shared});
        kit::Reals scores = kit::matmul(read<double>(kit::slice_at(q, {n, h})),
                                        {rows, q.extents[3]}, read<double>(key), key.extents);
        weigh(call, {n, h}, scores, bias(call, q, {n, h}, width), width);
        write(kit::slice_at(y, {n, h}),
              kit::matmul(scores, {rows, width}, read<double>(value), value.extents));
      }
    }
    if (call.outputs.size() > 1) copy(keys.view(), call.output(1));
    if (call.outputs.size() > 2) copy(values.view(), call.output(2));
  }

  static void decompose(Expansion& b) {
    const DType dtype = b.result_type().dtype;
    const DType wide = accumulator_dtype(dtype);
    const ValueId q = kit::unpack_heads(b, 0, "q_num_heads");
    // The default scale follows from the size of a head, which may not be bound yet.
    if (!b.attributes().contains("scale")) (void)b.type(q).shape[3].value();
    const ValueId keys = with_past(b, 1);
    const ValueId values = with_past(b, 2);
    const auto for_each_query_head = [&](ValueId x) {
      const std::int64_t heads = b.type(q).shape[1].value();
      const std::int64_t shared = b.type(x).shape[1].value();
      fusile::Shape picks;
      for (std::int64_t h = 0; h < heads; ++h) picks.emplace_back(h * shared / heads);
      x = kit::cast_to(b, x, wide);
      return heads == shared ? x : b.add<Gather>({x, b.integers(picks)}, {{"axis", 1}});
    };
    const ValueId columns = b.add<Transpose>({for_each_query_head(keys)}, {{"perm", {0, 1, 3, 2}}});
    std::array<ValueId, 4> stages{};
    stages.fill(b.add<Mul>({b.add<MatMul>({kit::cast_to(b, q, wide), columns}),
                            b.scalar(b.attributes().real("scale"), wide)}));
    if (const double cap = b.attributes().real("softcap"); cap > 0) {
      const ValueId limit = b.scalar(cap, wide);
      stages[1] = b.add<Mul>({b.add<Tanh>({b.add<Div>({stages[0], limit})}), limit});
    }
    const ValueId added = bias(b, q, keys, wide);
    stages[2] = added == ValueId::none ? stages[1] : b.add<Add>({stages[1], added});
    stages[3] = b.add<Softmax>({stages[2]});
    if (added != ValueId::none) {
      const ValueId best = b.add<ReduceMax>({added, b.integers({-1})});
      const ValueId blind = b.add<Equal>({best, b.scalar(-HUGE_VAL, wide)});
      stages[3] = b.add<Where>({blind, b.scalar(0, wide), stages[3]});
    }
    kit::yield_heads(
        b, kit::cast_to(b, b.add<MatMul>({stages[3], for_each_query_head(values)}), dtype));
    b.yield(keys);
    b.yield(values);
    if (b.result_count() > 3) {
      b.yield(kit::cast_to(b, stages[b.attributes().integer("qk_matmul_output_mode")], dtype));
    }
  }

 private:
  static constexpr std::size_t mask = 3;
  static constexpr std::size_t past_key = 4;
  static constexpr std::size_t lengths = 6;

  /// How far before and after its own position a query sees; negative for no limit.
  static std::array<std::int64_t, 2> reach(const Attributes& given) {
    return {given.integer("left_window_size"),
            given.integer("is_causal") != 0 ? 0 : given.integer("right_window_size")};
  }

  /// Operand 1 or 2 with its heads apart, after its past.
  static Tensor with_past(const Call& call, std::size_t index) {
    const InputTile fresh = kit::unpacked(call.input(index), call.attributes, "kv_num_heads");
    if (!call.has(past_key)) return Tensor(fresh);
    const InputTile& past = call.input(past_key + index - 1);
    Extents extents = fresh.extents;
    extents[2] += past.extents[2];
    Tensor all = Tensor::uninitialized(fresh.dtype, extents);
    copy(past, kit::sliced(all.mutable_view(), 2, 0, past.extents[2]));
    copy(fresh, kit::sliced(all.mutable_view(), 2, past.extents[2], fresh.extents[2]));
    return all;
  }

  static ValueId with_past(Expansion& b, std::size_t index) {
    const ValueId fresh = kit::unpack_heads(b, index, "kv_num_heads");
    if (!b.has(past_key)) return fresh;
    return b.add<Concat>({b.operand(past_key + index - 1), fresh}, {{"axis", 2}});
  }

  /// The [queries, width] bias of one batch element and head.
  static kit::Reals bias(const Call& call, const InputTile& q, const Extents& head,
                         std::int64_t width) {
    const std::int64_t rows = q.extents[2];
    const std::int64_t covered = call.has(mask) ? call.input(mask).extents.back() : width;
    kit::Reals given(rows * covered);
    if (call.has(mask)) {
      given = read<double>(kit::slice_at(
          call.input(mask).broadcast_to({q.extents[0], q.extents[1], rows, covered}), head));
      if (call.input(mask).dtype == DType::boolean) {
        for (double& x : given) x = x != 0 ? 0 : -HUGE_VAL;
      }
    }
    const std::int64_t valid =
        call.has(lengths)
            ? std::clamp<std::int64_t>(kit::integers_of(call, lengths)[head[0]], 0, INT32_MAX)
            : width;
    const std::int64_t offset = call.has(past_key)  ? call.input(past_key).extents[2]
                                : call.has(lengths) ? valid - q.whole[2]
                                                    : 0;
    const auto [before, after] = reach(call.attributes);
    kit::Reals all(rows * width, -HUGE_VAL);
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < std::min({covered, valid, width}); ++j) {
        const std::int64_t ahead = j - (offset + q.origin[2] + i);
        if ((before >= 0 && -ahead > before) || (after >= 0 && ahead > after)) continue;
        all[(i * width) + j] = given[(i * covered) + j];
      }
    }
    return all;
  }

  /// The same as nodes; none if there is no bias.
  static ValueId bias(Expansion& b, ValueId q, ValueId keys, DType dtype) {
    const auto index = [&](std::int64_t value) {
      return b.scalar(static_cast<double>(value), DType::int64);
    };
    const auto positions = [&](ValueId x) {
      return b.add<Range>({index(0), kit::extent_of(b, x, 2), index(1)});
    };
    ValueId all = b.operand(mask);
    const auto keep_where = [&](ValueId allowed) {
      all = b.add<Where>(
          {allowed, all == ValueId::none ? b.scalar(0, dtype) : all, b.scalar(-HUGE_VAL, dtype)});
    };
    if (b.has(mask)) {
      if (b.type(all).dtype == DType::boolean) keep_where(std::exchange(all, ValueId::none));
      all = kit::cast_to(b, all, dtype);
      const Dim missing = b.type(keys).shape[2] - b.type(all).shape.back();
      fusile::Shape pads(2 * b.type(all).rank(), 0);
      pads.back() = missing;
      if (missing != 0) all = b.add<Pad>({all, b.integers(pads), b.scalar(-HUGE_VAL, dtype)});
    }
    const auto [before, after] = reach(b.attributes());
    if (before < 0 && after < 0 && !b.has(lengths)) return all;
    const ValueId key = positions(keys);
    ValueId offset = b.has(past_key) ? kit::extent_of(b, b.operand(past_key), 2) : index(0);
    if (b.has(lengths)) {
      const ValueId valid = b.add<Reshape>({b.operand(lengths), b.integers({-1, 1, 1, 1})});
      keep_where(b.add<Less>({key, valid}));
      offset = b.add<Sub>({valid, kit::extent_of(b, q, 2)});
    }
    if (before < 0 && after < 0) return all;
    const ValueId query = b.add<Add>({b.add<Unsqueeze>({positions(q), b.integers({1})}), offset});
    const ValueId ahead = b.add<Sub>({key, query});
    if (before >= 0) keep_where(b.add<Greater>({ahead, index(-before - 1)}));
    if (after >= 0) keep_where(b.add<LessOrEqual>({ahead, index(after)}));
    return all;
  }

  /// Turns one head's products into its probabilities, and stores the stage that is asked for.
  static void weigh(const Call& call, const Extents& head, kit::Reals& scores,
                    const kit::Reals& added, std::int64_t width) {
    const auto reached = [&](std::int64_t stage) {
      if (call.outputs.size() > 3 && call.attributes.integer("qk_matmul_output_mode") == stage) {
        write(kit::slice_at(call.output(3), head), scores);
      }
    };
    const double scale = call.attributes.real("scale");
    for (double& score : scores) score *= scale;
    reached(0);
    if (const double cap = call.attributes.real("softcap"); cap > 0) {
      for (double& score : scores) score = cap * std::tanh(score / cap);
    }
    reached(1);
    for (std::size_t i = 0; i < scores.size(); ++i) scores[i] += added[i];
    reached(2);
    for (std::int64_t start = 0; start < std::ssize(scores); start += width) {
      const auto row = std::span(scores).subspan(start, width);
      Softmax::transform(row, call.attributes);
      if (std::count(added.begin() + start, added.begin() + start + width, -HUGE_VAL) == width) {
        std::fill(row.begin(), row.end(), 0);
      }
    }
    reached(3);
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using AttentionOps = OpList<op::Attention>;
}  // namespace fusile::detail::kit

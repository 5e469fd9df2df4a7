#include "fusile/rules/attention.hpp"

#include <cmath>
#include <utility>

#include "fusile/rules/builtin.hpp"

namespace fusile::detail::rule_kit {
namespace {

/// The last `count` extents, with ones for those that `shape` lacks.
Shape last_axes(const Shape& shape, std::size_t count) {
  Shape last(count, 1);
  const auto kept = static_cast<std::ptrdiff_t>(std::min(count, shape.size()));
  std::copy(shape.end() - kept, shape.end(), last.end() - kept);
  return last;
}

/// All but the last `count` extents.
Shape first_axes(const Shape& shape, std::size_t count) {
  return {shape.begin(), shape.end() - static_cast<std::ptrdiff_t>(std::min(count, shape.size()))};
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// How the matrices in a tensor of `shape` are arranged.
Shape matrices(const Shape& shape) { return without_leading_ones(first_axes(shape, 2)); }

bool is_view(const Graph& graph, NodeId node) { return graph.op(node).op_class == OpClass::view; }

/// A mask on scores of shape `from`, for the view of them that has shape `to`.
ValueId mask_for_view(NodeBuilder& b, ValueId mask, const Shape& from, const Shape& to) {
  if (mask == ValueId::none || matrices(from) == matrices(to)) return mask;
  const Shape& shape = b.type(mask).shape;
  const Shape matrix = last_axes(shape, 2);
  if (element_count(first_axes(shape, 2)) == 1) return reshaped(b, mask, matrix);
  return reshaped(b, expanded(b, mask, joined(first_axes(from, 2), matrix)),
                  joined(first_axes(to, 2), matrix));
}

/// What does to the scores what all the maskings do, with the same roundings.
struct Masks {
  Values addends;
  ValueId keep = ValueId::none;
  /// Whether the last addend is zero wherever a score is kept, so that adding it rounds nothing.
  bool only_fills = false;

  void add(NodeBuilder& b, ValueId term) {
    if (std::exchange(only_fills, false)) {
      addends.back() = b.add<op::Add>({addends.back(), term});
    } else {
      addends.push_back(term);
    }
  }

  /// For a Where that replaces some scores by a number.
  void select(NodeBuilder& b, NodeId where) {
    const Graph& graph = b.graph();
    const ValueId condition = graph.operand(where, 0);
    const bool fills_where_true = graph.constant(graph.operand(where, 1)) != nullptr;
    const ValueId number = graph.operand(where, fills_where_true ? 1 : 2);
    const DType dtype = graph.type(number).dtype;
    const ValueId fill = b.scalar(*scalar_value(graph, number), dtype);
    const ValueId zero = b.scalar(0, dtype);
    const ValueId kept = fills_where_true ? b.add<op::Not>({condition}) : condition;
    if (addends.empty()) {
      addends.push_back(zero);
      only_fills = true;
    }
    for (ValueId& addend : addends) {
      addend = b.add<op::Where>({kept, addend, &addend == &addends.back() ? fill : zero});
    }
    keep = keep == ValueId::none ? kept : b.add<op::And>({keep, kept});
  }

  void view(NodeBuilder& b, const Shape& from, const Shape& to) {
    for (ValueId& addend : addends) addend = mask_for_view(b, addend, from, to);
    keep = mask_for_view(b, keep, from, to);
  }
};

Masks combined_masks(NodeBuilder& b, const AttentionParts& parts) {
  const Graph& graph = b.graph();
  ValueId scores = parts.capped != ValueId::none ? parts.capped
                   : parts.scalings.empty()      ? parts.product
                                                 : parts.scalings.back();
  Masks masks;
  for (const ValueId step : parts.maskings) {
    const NodeId node = graph.producer(step);
    if (graph.is<op::Add>(node)) {
      masks.add(b, graph.operand(node, graph.operand(node, 0) == scores ? 1 : 0));
    } else if (graph.is<op::Where>(node)) {
      masks.select(b, node);
    } else {
      masks.view(b, graph.type(scores).shape, graph.type(step).shape);
    }
    scores = step;
  }
  masks.view(b, graph.type(scores).shape, graph.type(parts.product).shape);
  return masks;
}

/// As `with_one_batch_axis`, for a mask, which may have fewer axes, or be none.
ValueId mask_for_batch(NodeBuilder& b, ValueId mask, const Shape& batch) {
  if (mask == ValueId::none || b.type(mask).rank() <= (batch.size() > 1 ? 3U : 4U)) return mask;
  const Shape& shape = b.type(mask).shape;
  return element_count(first_axes(shape, 3)) == 1 ? reshaped(b, mask, last_axes(shape, 3))
                                                  : with_one_batch_axis(b, mask, batch);
}

/// Whether the maskings, and the view after the softmax, regroup the matrices of scores at most.
bool keeps_matrices(const Graph& graph, const AttentionParts& parts) {
  const Shape& scores = graph.type(parts.product).shape;
  const ValueId weights = graph.operand(parts.root, 0);
  Values steps = parts.maskings;
  steps.push_back(weights);
  for (const ValueId step : steps) {
    const Shape& shape = graph.type(step).shape;
    const NodeId node = graph.producer(step);
    // A mask may spell a symbolic count of keys in its own way. Were it another count, the product
    // with the values would fail.
    const bool keeps_keys =
        is_view(graph, node)
            ? last_axes(shape, 1) == last_axes(graph.type(graph.operand(node, 0)).shape, 1)
            : !scores.back().is_static() || shape.back() == scores.back();
    if (shape.size() < 2 || !keeps_keys || last_axes(shape, 2)[0] != last_axes(scores, 2)[0] ||
        element_count(first_axes(shape, 2)) != element_count(first_axes(scores, 2)) ||
        (is_view(graph, node) && !can_state(shape))) {
      return false;
    }
  }
  return matrices(graph.type(weights).shape) == matrices(scores);
}

/// How many keys ONNX's Attention is given from earlier steps.
Dim past_length(const Graph& graph, NodeId node) {
  const ValueId past = graph.operand(node, 4);
  return past == ValueId::none ? 0 : graph.type(past).shape[2];
}

}  // namespace

double factor_of(const Graph& graph, ValueId value) {
  const NodeId node = graph.producer(value);
  const std::optional<double> second = scalar_value(graph, graph.operand(node, 1));
  if (graph.is<op::Div>(node)) return 1 / *second;
  return second ? *second : *scalar_value(graph, graph.operand(node, 0));
}

std::optional<AttentionPlan> plan_attention(const Graph& graph, const AttentionParts& parts,
                                            bool zeroes_nans) {
  const TensorType& scores = graph.type(parts.product);
  const Shape& result = graph.type(graph.result(parts.root)).shape;
  if (is_empty(scores.shape) || !keeps_matrices(graph, parts)) return std::nullopt;

  const auto heads = [&](ValueId value) { return last_axes(graph.type(value).shape, 3); };
  const Shape query = heads(parts.q);
  const Shape key = heads(parts.keys);
  const Shape value = heads(parts.v);
  const Shape expected = joined(first_axes(scores.shape, 1), {value[2]});
  if (query[0] != heads(parts.product)[0] || key[0] != value[0] || key[2] != value[1] ||
      without_leading_ones(result) != without_leading_ones(expected) ||
      (scores.rank() != 4 && !can_state(joined(result, key)))) {
    return std::nullopt;
  }

  AttentionPlan plan{parts, zeroes_nans, first_axes(scores.shape, 3)};
  const auto factors = graph.operands(graph.producer(parts.product));
  if (factors[0] != parts.q) plan.scale *= factor_of(graph, factors[0]);
  if (factors[1] != parts.keys) plan.scale *= factor_of(graph, factors[1]);
  for (const ValueId scaled : parts.scalings) plan.scale *= factor_of(graph, scaled);
  if (parts.capped != ValueId::none) plan.scale *= plan.cap = factor_of(graph, parts.capped);
  return provided(is_ordinary_scale(plan.scale) && plan.cap >= 0, plan);
}

ValueId with_one_batch_axis(NodeBuilder& b, ValueId value, const Shape& batch) {
  const Shape& shape = b.type(value).shape;
  if (shape.size() == 4 && batch.size() == 1 && shape[0] == batch[0]) return value;
  const Shape heads = last_axes(shape, 3);
  if (element_count(first_axes(shape, 3)) != element_count(batch)) {
    value = expanded(b, value, joined(batch, heads));
  }
  return reshaped(b, value, joined({element_count(batch)}, heads));
}

Values mask_operands(NodeBuilder& b, const AttentionPlan& plan) {
  Masks masks = combined_masks(b, plan.parts);
  if (!masks.addends.empty()) masks.addends.insert(masks.addends.begin() + 1, masks.keep);
  for (ValueId& mask : masks.addends) mask = mask_for_batch(b, mask, plan.batch);
  return masks.addends;
}

bool Broadcast::test(const Graph& graph, ValueId value) {
  using matching::Rearrangement;
  for (int steps = 0; steps < 8 && graph.producer(value) != NodeId::none; ++steps) {
    const Rearrangement step = matching::rearrangement_of(&graph.op(graph.producer(value)));
    if (step == Rearrangement::none || step == Rearrangement::broadcast)
      return step == Rearrangement::broadcast;
    value = graph.operand(graph.producer(value), 0);
  }
  return false;
}

bool is_plain_attention(const Graph& graph, NodeId node) {
  const Attributes& given = graph.attributes(node);
  const TensorType& q = graph.type(graph.operand(node, 0));
  const TensorType& v = graph.type(graph.operand(node, 2));
  const Shape& k = graph.type(graph.operand(node, 1)).shape;
  const ValueId mask = graph.operand(node, 3);
  const Dim keys = k[k.size() - 2] + past_length(graph, node);
  if (graph.result_count(node) > 3 && graph.use_count(graph.result(node, 3)) != 0) return false;
  if (mask != ValueId::none &&
      (graph.type(mask).shape.back() != keys ||
       (graph.type(mask).dtype != DType::boolean && graph.type(mask).dtype != q.dtype))) {
    return false;
  }
  return given.contains("scale") && given.real("scale") > 0 && q.dtype == v.dtype &&
         element_count(k) != 0 && can_state(joined(joined(q.shape, k), joined(v.shape, {keys})));
}

Values as_scaled_attention(NodeBuilder& b, NodeId node) {
  const Graph& graph = b.graph();
  const Attributes& given = graph.attributes(node);
  const TensorType& result = graph.type(graph.result(node));
  const auto heads = [&](std::size_t index, std::string_view count) {
    const ValueId x = graph.operand(node, index);
    const Shape& shape = b.type(x).shape;
    if (shape.size() == 4) return x;
    const Dim n = given.integer(count);
    return transposed(b, reshaped(b, x, {shape[0], shape[1], n, floor_div(shape[2], n)}),
                      {0, 2, 1, 3});
  };
  std::array qkv{heads(0, "q_num_heads"), heads(1, "kv_num_heads"), heads(2, "kv_num_heads")};
  for (const std::size_t index : {1, 2}) {
    const ValueId past = graph.operand(node, index + 3);
    if (past != ValueId::none) qkv[index] = b.add<op::Concat>({past, qkv[index]}, {{"axis", 2}});
  }

  const ValueId zero = b.scalar(0, result.dtype);
  const ValueId hidden = b.scalar(-HUGE_VAL, result.dtype);
  ValueId mask = graph.operand(node, 3);
  if (mask != ValueId::none && b.type(mask).dtype == DType::boolean) {
    mask = b.add<op::Where>({mask, zero, hidden});
  }
  if (given.integer("is_causal") != 0) {
    const ValueId all = expanded(b, b.scalar(1, DType::boolean),
                                 {b.type(qkv[0]).shape[2], b.type(qkv[1]).shape[2]});
    const Dim past = past_length(graph, node);
    const ValueId diagonal = past == 0 ? ValueId::none : reshaped(b, b.integers({past}), {});
    mask = b.add<op::Where>({b.add<op::Trilu>({all, diagonal}, {{"upper", 0}}),
                             mask == ValueId::none ? zero : mask, hidden});
  }
  ValueId y = b.add<op::ScaledAttention>({qkv[0], qkv[1], qkv[2], mask},
                                         {{"scale", given.real("scale")},
                                          {"softcap", std::max(given.real("softcap"), 0.0)},
                                          {"zero_blind_rows", 1}});
  if (result.rank() != 4) y = reshaped(b, transposed(b, y, {0, 2, 1, 3}), result.shape);
  Values results{y, qkv[1], qkv[2], ValueId::none};
  results.resize(graph.result_count(node));
  return results;
}

bool are_halves(const Graph& graph, ValueId x, ValueId low, ValueId high) {
  const Dim& width = graph.type(x).shape.back();
  const auto start = [&](ValueId half) -> std::optional<Dim> {
    const NodeId node = graph.producer(half);
    if (graph.type(half).shape.back() * 2 != width) return std::nullopt;
    if (graph.is<op::Split>(node)) {
      if (graph.result_count(node) != 2) return std::nullopt;
      return graph.result_index(half) == 0 ? 0 : floor_div(width, 2);
    }
    const std::int64_t first = integer_values(graph, graph.operand(node, 1)).front();
    return first < 0 ? width + first : first;
  };
  return start(low) == Dim(0) && start(high) == floor_div(width, 2);
}

}  // namespace fusile::detail::rule_kit

fusile::pattern::PatternList<fusile::Graph> fusile::rules::attention_rules() {
  return AttentionRules{};
}

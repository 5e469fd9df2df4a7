#include "fusile/rules/attention.hpp"

#include <cmath>
#include <limits>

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

/// A Where that replaces some scores by a number.
struct Selection {
  ValueId condition;
  bool fills_where_true;
  double fill;

  Selection(const Graph& graph, NodeId where)
      : condition(graph.operand(where, 0)),
        fills_where_true(graph.constant(graph.operand(where, 1)) != nullptr),
        fill(*scalar_value(graph, graph.operand(where, fills_where_true ? 1 : 2))) {}

  /// What to add to a score for the same weights, if anything will do.
  [[nodiscard]] std::optional<double> addend(DType dtype, bool is_only_mask) const {
    // No score survives being added to this.
    constexpr double absorbing = -1e30;
    // Beside any score, this weighs nothing; a row of it weighs evenly, as one of `absorbing` does.
    constexpr double negligible = -1e8;
    if (fill <= absorbing) return fill;
    if (fill <= negligible && is_only_mask && dtype != DType::float16) return absorbing;
    return std::nullopt;
  }
};

/// The whole factor from the product of `q` and `keys` to the masked scores, and the cap.
struct Scaling {
  double scale = 1;
  double cap = 0;

  Scaling(const Graph& graph, const AttentionParts& parts) {
    const auto factors = graph.operands(graph.producer(parts.product));
    if (factors[0] != parts.q) scale *= factor_of(graph, factors[0]);
    if (factors[1] != parts.keys) scale *= factor_of(graph, factors[1]);
    for (const ValueId scaled : parts.scalings) scale *= factor_of(graph, scaled);
    if (parts.capped != ValueId::none) scale *= cap = factor_of(graph, parts.capped);
  }
};

/// A mask on scores of shape `from`, for the view of them that has shape `to`.
ValueId mask_for_view(NodeBuilder& b, ValueId mask, const Shape& from, const Shape& to) {
  if (mask == ValueId::none || without_leading_ones(from) == without_leading_ones(to)) return mask;
  const Shape& shape = b.type(mask).shape;
  const Shape matrix = last_axes(shape, 2);
  if (element_count(first_axes(shape, 2)) == 1) return reshaped(b, mask, matrix);
  return reshaped(b, expanded(b, mask, joined(first_axes(from, 2), matrix)),
                  joined(first_axes(to, 2), matrix));
}

/// One addend that does to the scores what all the maskings do; none if there are no masks.
ValueId combined_mask(NodeBuilder& b, const AttentionParts& parts) {
  const Graph& graph = b.graph();
  const TensorType& product = graph.type(parts.product);
  ValueId scores = parts.capped != ValueId::none ? parts.capped
                   : parts.scalings.empty()      ? parts.product
                                                 : parts.scalings.back();
  ValueId mask = ValueId::none;
  for (const ValueId step : parts.maskings) {
    const NodeId node = graph.producer(step);
    if (graph.is<op::Add>(node)) {
      const ValueId term = graph.operand(node, graph.operand(node, 0) == scores ? 1 : 0);
      mask = mask == ValueId::none ? term : b.add<op::Add>({mask, term});
    } else if (graph.is<op::Where>(node)) {
      const Selection selection(graph, node);
      const ValueId kept = mask == ValueId::none ? b.scalar(0, product.dtype) : mask;
      const ValueId fill = b.scalar(*selection.addend(product.dtype, true), product.dtype);
      mask = selection.fills_where_true ? b.add<op::Where>({selection.condition, fill, kept})
                                        : b.add<op::Where>({selection.condition, kept, fill});
    } else {
      mask = mask_for_view(b, mask, graph.type(scores).shape, graph.type(step).shape);
    }
    scores = step;
  }
  return mask_for_view(b, mask, graph.type(scores).shape, product.shape);
}

/// `value` with rank 4: all its axes before the last three, broadcast to `batch`, become one.
ValueId with_one_batch_axis(NodeBuilder& b, ValueId value, const Shape& batch) {
  const Shape heads = last_axes(b.type(value).shape, 3);
  if (element_count(first_axes(b.type(value).shape, 3)) != element_count(batch)) {
    value = expanded(b, value, joined(batch, heads));
  }
  return reshaped(b, value, joined({element_count(batch)}, heads));
}

/// Whether each masking, and the view after the softmax, leaves the scores' matrices as they are.
bool keeps_matrices(const Graph& graph, const AttentionParts& parts) {
  const Shape& scores = graph.type(parts.product).shape;
  for (const ValueId step : parts.maskings) {
    const Shape& shape = graph.type(step).shape;
    if (shape.size() < 2 || last_axes(shape, 2) != last_axes(scores, 2) ||
        element_count(shape) != element_count(scores) || !can_state(shape)) {
      return false;
    }
  }
  return without_leading_ones(graph.type(graph.operand(parts.root, 0)).shape) ==
         without_leading_ones(scores);
}

}  // namespace

double factor_of(const Graph& graph, ValueId value) {
  const NodeId node = graph.producer(value);
  const std::optional<double> second = scalar_value(graph, graph.operand(node, 1));
  if (graph.is<op::Div>(node)) return 1 / *second;
  return second ? *second : *scalar_value(graph, graph.operand(node, 0));
}

bool AttentionParts::fit(const Graph& graph) const {
  const TensorType& scores = graph.type(product);
  const Shape& result = graph.type(graph.result(root)).shape;
  if (element_count(scores.shape) == 0 || !keeps_matrices(graph, *this)) return false;

  const auto heads = [&](ValueId value) { return last_axes(graph.type(value).shape, 3); };
  const Shape query = heads(q);
  const Shape key = heads(keys);
  const Shape value = heads(v);
  const Shape expected = joined(first_axes(scores.shape, 1), {value[2]});
  if (query[0] != heads(product)[0] || key[0] != value[0] || key[2] != value[1] ||
      without_leading_ones(result) != without_leading_ones(expected) ||
      (scores.rank() != 4 && !can_state(joined(result, key)))) {
    return false;
  }

  std::size_t masks = 0;
  for (const ValueId step : maskings) {
    masks += graph.op(graph.producer(step)).op_class == OpClass::view ? 0 : 1;
  }
  for (const ValueId step : maskings) {
    const NodeId node = graph.producer(step);
    if (graph.is<op::Where>(node) && !Selection(graph, node).addend(scores.dtype, masks == 1)) {
      return false;
    }
  }
  const Scaling scaling(graph, *this);
  return scaling.scale > 0 && std::isfinite(scaling.scale) && scaling.cap >= 0;
}

ValueId AttentionParts::build(NodeBuilder& b) const {
  const Graph& graph = b.graph();
  const Shape batch = first_axes(graph.type(product).shape, 3);
  ValueId mask = combined_mask(b, *this);
  if (mask != ValueId::none && (batch.size() > 1 || b.type(mask).rank() > 4)) {
    const Shape& shape = b.type(mask).shape;
    mask = element_count(first_axes(shape, 3)) == 1 ? reshaped(b, mask, last_axes(shape, 3))
                                                    : with_one_batch_axis(b, mask, batch);
  }
  const Scaling scaling(graph, *this);
  const ValueId y = b.add<op::ScaledAttention>(
      {with_one_batch_axis(b, q, batch),
       transposed(b, with_one_batch_axis(b, keys, batch), {0, 1, 3, 2}),
       with_one_batch_axis(b, v, batch), mask},
      {{"scale", scaling.scale}, {"softcap", scaling.cap}, {"zero_nan_rows", zeroes_nans}});
  return reshaped(b, y, graph.type(graph.result(root)).shape);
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

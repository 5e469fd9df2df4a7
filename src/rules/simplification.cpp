#include "fusile/rules/simplification.hpp"

#include <algorithm>

#include "fusile/rules/builtin.hpp"

namespace fusile::detail::rule_kit {

bool holds_exactly(DType wide, DType narrow) {
  // Casting back to a compact type may saturate an infinity.
  if (is_compact(wide) || is_compact(narrow)) return false;
  if (narrow == DType::boolean) return true;
  if (is_float(narrow)) return is_float(wide) && size_of(wide) > size_of(narrow);
  if (size_of(wide) <= size_of(narrow)) return false;
  // Twice an integer's bits leave a float room for its exponent.
  return is_float(wide) || is_signed_integer(wide) || !is_signed_integer(narrow);
}

bool rejoins_split(const Graph& graph, NodeId concat) {
  const auto pieces = graph.operands(concat);
  const NodeId split = graph.producer(pieces.front());
  if (graph.result_count(split) != pieces.size()) return false;
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    if (pieces[index] != graph.result(split, index)) return false;
  }
  return graph.attributes(split).integer("axis") == graph.attributes(concat).integer("axis");
}

bool only_broadcasts(const Shape& from, const Shape& to) {
  return std::equal(from.begin(), from.end(), to.begin(),
                    [](const Dim& a, const Dim& b) { return a == b || a == 1; });
}

Extents composed(const Extents& first, const Extents& second) {
  Extents order;
  for (const std::int64_t axis : second) order.push_back(first[axis]);
  return order;
}

bool keeps_element_order(const Shape& shape, const Extents& order) {
  Extents moved;
  for (const std::int64_t axis : order) {
    if (shape[axis] != 1) moved.push_back(axis);
  }
  return std::is_sorted(moved.begin(), moved.end());
}

std::optional<Extents> order_before_view(const Shape& source, const Shape& view,
                                         const Extents& order) {
  if (view.empty() || is_empty(source)) return std::nullopt;
  // Axes of the view that stay neighbours move as one block. Each block must begin where an axis
  // of the source does: `first[axis]` is that axis, and `end[axis]` the next block's.
  const Extents place = inverse(order);
  Extents first(view.size(), 0);
  Extents end(view.size(), 0);
  std::size_t block = 0;
  std::int64_t cut = 0;
  Dim source_count = 1;
  Dim view_count = view[0];
  for (std::size_t axis = 1; axis < view.size(); view_count = view_count * view[axis++]) {
    if (place[axis] == place[axis - 1] + 1) continue;
    while (source_count != view_count) {
      if (cut == std::ssize(source)) return std::nullopt;
      source_count = source_count * source[cut++];
    }
    end[block] = first[axis] = cut;
    block = axis;
  }
  end[block] = std::ssize(source);

  Extents before;
  for (const std::int64_t axis : order) {
    for (std::int64_t moved = first[axis]; moved < end[axis]; ++moved) before.push_back(moved);
  }
  return before;
}

}  // namespace fusile::detail::rule_kit

fusile::pattern::PatternList<fusile::Graph> fusile::rules::simplification_rules() {
  return SimplificationRules{};
}

#include "fusile/rules/elementwise.hpp"

#include <algorithm>
#include <cmath>

#include "fusile/rules/builtin.hpp"

namespace fusile::detail::rule_kit {

std::optional<Bounds> merged_bounds(const Graph& graph, NodeId first, NodeId second) {
  const Bounds inner = bounds_of(graph, first);
  const Bounds outer = bounds_of(graph, second);
  for (const double bound : {inner.low, inner.high, outer.low, outer.high}) {
    if (std::isnan(bound)) return std::nullopt;
  }
  const auto limited = [&](double x) { return std::min(std::max(x, outer.low), outer.high); };
  return Bounds{limited(std::min(inner.low, inner.high)), limited(inner.high)};
}

ValueId clamped(NodeBuilder& b, ValueId value, Bounds bounds) {
  if (bounds.low == 0 && bounds.high == HUGE_VAL) return b.add<op::Relu>({value});
  // To ONNX, an absent bound is the largest finite number.
  const DType dtype = b.type(value).dtype;
  return b.add<op::Clip>({value, b.scalar(bounds.low, dtype), b.scalar(bounds.high, dtype)});
}

}  // namespace fusile::detail::rule_kit

fusile::pattern::PatternList<fusile::Graph> fusile::rules::elementwise_rules() {
  return ElementwiseRules{};
}

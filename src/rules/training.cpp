#include "fusile/rules/training.hpp"

#include "fusile/rules/builtin.hpp"

namespace fusile::detail::rule_kit {

Values split_batch_norm(NodeBuilder& b, NodeId node) {
  const Graph& graph = b.graph();
  const DType dtype = b.type(graph.result(node)).dtype;
  const DType wide = accumulator_dtype(dtype);
  const ValueId x = op::kit::cast_to(b, graph.operand(node, 0), wide);
  const auto per_channel = [&](std::size_t index) {
    return op::kit::along_channels(b, graph.operand(node, index), b.type(x));
  };
  const op::kit::Axes axes = op::BatchNormalization::batch_axes(b.type(x).rank());
  const std::vector<ValueId> moments =
      b.add<op::BatchNormReduce>({x}, {{"axes", Extents(axes.begin(), axes.end())}}, 2);
  const ValueId epsilon = b.scalar(graph.attributes(node).real("epsilon"), wide);
  const ValueId deviation = b.add<op::Sqrt>({b.add<op::Add>({moments[1], epsilon})});
  const ValueId y = b.add<op::BatchNormUpdate>(
      {x, moments[0], b.add<op::Reciprocal>({deviation}), per_channel(1), per_channel(2)});
  Values results{op::kit::cast_to(b, y, dtype)};
  for (std::size_t index = 1; index < graph.result_count(node); ++index) {
    results.push_back(op::BatchNormalization::running_statistic(
        b, graph.operand(node, index + 2), moments[index - 1], graph.attributes(node)));
  }
  return results;
}

ValueId Coefficients::stated(ValueId a) const {
  return a == ValueId::none ? b_->scalar(1, dtype_) : a;
}

ValueId Coefficients::product(ValueId a, ValueId b) const {
  if (a == ValueId::none || b == ValueId::none) return a == ValueId::none ? b : a;
  return b_->add<op::Mul>({a, b});
}

ValueId Coefficients::quotient(ValueId a, ValueId b) const {
  return b == ValueId::none ? a : b_->add<op::Div>({stated(a), b});
}

ValueId Coefficients::root(ValueId a) const {
  return a == ValueId::none ? a : b_->add<op::Sqrt>({a});
}

ValueId Coefficients::negated(ValueId a) const { return b_->add<op::Neg>({stated(a)}); }

ValueId Coefficients::complement(ValueId a) const {
  return b_->add<op::Sub>({b_->scalar(1, dtype_), a});
}

}  // namespace fusile::detail::rule_kit

fusile::pattern::PatternList<fusile::Graph> fusile::rules::training_rules() {
  return TrainingRules{};
}

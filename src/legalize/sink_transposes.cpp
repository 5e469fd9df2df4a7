// Moves a Transpose out of a scope's way.
#include "fusile/legalize/detail/lowering.hpp"
#include "fusile/legalize/legalize.hpp"
#include "fusile/legalize/planned_for.hpp"
#include "fusile/rules/detail/common.hpp"

namespace fusile::detail::lowering {
namespace {

/// Whether `value` is computed by a kernel, for one reader alone.
bool can_stay_on_core(const Graph& graph, ValueId value) {
  return graph.use_count(value) == 1 && graph.producer(value) != NodeId::none &&
         !is_virtual(graph, graph.producer(value));
}

/// Whether the operand is the same whatever the order of the result's axes.
bool has_no_axes(const Graph& graph, NodeId node, std::size_t index) {
  const ValueId operand = graph.operand(node, index);
  return operand == ValueId::none || graph.type(operand).rank() == 0 ||
         (index == 1 && graph.is<op::Lookup>(node));
}

}  // namespace

std::optional<NodeId> transpose_in_the_way(const Graph& graph, NodeId node) {
  // An operator with an axis of its own, as a per-channel one has, would need that moved too.
  if (graph.result_count(node) != 1 || graph.op(node).find_attribute("axis") != nullptr ||
      !PlannedFor::of(graph).fuses)
    return std::nullopt;
  const Shape& shape = graph.type(graph.result(node)).shape;
  std::optional<NodeId> found;
  for (std::size_t index = 0; index < graph.operand_count(node); ++index) {
    const ValueId operand = graph.operand(node, index);
    if (has_no_axes(graph, node, index)) continue;
    if (graph.type(operand).rank() != shape.size()) return std::nullopt;
    if (graph.type(operand).shape != shape) continue;
    if (can_stay_on_core(graph, operand)) return std::nullopt;
    const NodeId producer = graph.producer(operand);
    if (graph.is<op::Transpose>(producer) && graph.use_count(operand) == 1 &&
        can_stay_on_core(graph, graph.operand(producer, 0)))
      found = producer;
  }
  return found && index_map_of(graph, node) ? found : std::nullopt;
}

ValueId transposed_later(NodeBuilder& b, NodeId node, NodeId transpose) {
  const Graph& graph = b.graph();
  const Extents& order = graph.attributes(transpose).integers("perm");
  std::vector<ValueId> operands(graph.operands(node).begin(), graph.operands(node).end());
  for (std::size_t index = 0; index < operands.size(); ++index) {
    ValueId& operand = operands[index];
    if (operand == graph.result(transpose)) {
      operand = graph.operand(transpose, 0);
    } else if (!has_no_axes(graph, node, index)) {
      operand = b.add<op::Transpose>({operand}, {{"perm", rule_kit::inverse(order)}});
    }
  }
  const ValueId moved = b.add(graph.op(node), operands, graph.attributes(node)).front();
  const ValueId result = b.add<op::Transpose>({moved}, {{"perm", order}});
  b.stand_for(result, transpose);
  return result;
}

}  // namespace fusile::detail::lowering

#include "node_facts.hpp"

#include <algorithm>

#include "fusile/legalize/legalize.hpp"
#include "fusile/ops/detail/base.hpp"
#include "fusile/tiling/kernel_body.hpp"

namespace fusile::detail {

std::optional<Access> axes_seen(const Graph& graph, NodeId view, std::size_t index) {
  const Extents from = extents_of(graph, graph.operand(view, 0));
  const Extents to = extents_of(graph, graph.result(view, index));
  Access axes = kit::same_axes(from.size());
  if (graph.op(view).op_class == OpClass::view) {
    for (std::size_t axis = 0, next = 0; axis < from.size(); ++axis) {
      while (next < to.size() && to[next] == 1) ++next;
      if (from[axis] != 1 && (next == to.size() || to[next] != from[axis])) return std::nullopt;
      axes[axis] = from[axis] == 1 ? AxisAccess::whole() : AxisAccess::same(next++);
    }
    return axes;
  }
  const Aliasing aliasing = graph.op(view).properties.aliasing;
  if (aliasing == Aliasing::splits) {
    const std::size_t axis = graph.attributes(view).integer("axis");
    for (std::size_t before = 0; before < index; ++before)
      axes[axis].offset += graph.type(graph.result(view, before)).shape[axis].value();
    return axes;
  }
  if (aliasing != Aliasing::permutes && aliasing != Aliasing::picks) return std::nullopt;
  axes = index_map_of(graph, view)->inputs.front();
  const auto steps_by_one = [](const AxisAccess& along) {
    return along == AxisAccess::window(along.axis, 1, along.offset, 1);
  };
  return std::ranges::all_of(axes, steps_by_one) ? std::optional(axes) : std::nullopt;
}

double work_of(const Graph& graph, NodeId node, const IndexMap& map) {
  const OpInfo& op = graph.op(node);
  if (op.properties.scores_keys) {
    const Extents keys = extents_of(graph, graph.operand(node, 1));
    return 2 * static_cast<double>(keys[keys.size() - 2]);
  }
  const auto rank_of = [&](std::size_t index) {
    return graph.type(graph.operand(node, index)).rank();
  };
  if (op.op_class == OpClass::contraction && op.properties.spatial && op.work != nullptr &&
      graph.operand_count(node) > op.second_factor() && rank_of(op.second_factor()) != rank_of(0)) {
    // Encoded filters are only bytes, so the operator has to say.
    const auto facts = graph.facts(graph.operands(node));
    const TensorType& result = graph.type(graph.result(node));
    return op.work({{facts.data(), facts.size()}, graph.attributes(node)}, {&result, 1}) /
           static_cast<double>(element_count(result.shape).value());
  }
  double most = 1;
  // A convolution's data spans a dilated window, so its weights are the better measure.
  const bool skips_data = op.op_class == OpClass::contraction && op.properties.spatial;
  for (std::size_t index = skips_data ? 1 : 0; index < graph.operand_count(node); ++index) {
    const Access& access = map.inputs[index];
    double count = 1;
    for (std::size_t axis = 0; axis < access.size(); ++axis) {
      count *= static_cast<double>(
          is_window(access[axis]) ? access[axis].extent
                                  : graph.type(graph.operand(node, index)).shape[axis].value());
    }
    most = std::max(most, count);
  }
  return op.op_class == OpClass::pooling || op.op_class == OpClass::contraction ? most : 1;
}

}  // namespace fusile::detail

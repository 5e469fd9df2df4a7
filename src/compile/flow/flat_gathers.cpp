#include "flat_gathers.hpp"

#include <range/v3/algorithm/count_if.hpp>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/graph/fold.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/cast.hpp"
#include "fusile/ops/gather.hpp"
#include "fusile/ops/movement.hpp"
#include "fusile/ops/shape.hpp"

namespace fusile::detail {
namespace {

/// The tensor of several axes whose single elements the node gathers through a view, if it does.
ValueId unflattened(const Graph& graph, NodeId node) {
  if (!graph.is<op::Gather>(node) || graph.attributes(node).integer("axis") != 0)
    return ValueId::none;
  const Shape& flat = graph.type(graph.operand(node, 0)).shape;
  const NodeId view = graph.producer(graph.operand(node, 0));
  if (view == NodeId::none || graph.op(view).op_class != OpClass::view || flat[0].is_static() ||
      element_count(flat) != flat[0])
    return ValueId::none;
  const ValueId source = graph.operand(view, 0);
  return ranges::count_if(graph.type(source).shape, [](const Dim& dim) { return dim != 1; }) > 1
             ? source
             : ValueId::none;
}

}  // namespace

Graph without_flat_gathers(Graph graph) {
  NodeBuilder b(graph);
  for (const NodeId node : graph.sorted_nodes()) {
    const ValueId source = unflattened(graph, node);
    if (source == ValueId::none) continue;
    const Shape shape = graph.type(source).shape;
    const Shape result = graph.type(graph.result(node)).shape;
    ValueId rest = b.add<op::Unsqueeze>(
        {kit::cast_to(b, graph.operand(node, 1), DType::int64), b.integers({-1})});
    // A remainder has its divisor's sign, so a negative index counts from the first axis's end.
    std::vector<ValueId> coordinates(shape.size());
    for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
      const ValueId extent = b.integers({shape[axis]});
      coordinates[axis] = b.add<op::Mod>({rest, extent});
      rest = b.add<op::Div>({b.add<op::Sub>({rest, coordinates[axis]}), extent});
    }
    coordinates.front() = rest;
    const ValueId elements =
        b.add<op::GatherND>({source, b.add<op::Concat>(coordinates, {{"axis", -1}})});
    b.stand_for(elements, node);
    graph.replace_all_uses(graph.result(node),
                           b.add<op::Reshape>({elements, b.integers(result)}, {{"allowzero", 1}}));
  }
  erase_dead_nodes(graph);
  return graph;
}

}  // namespace fusile::detail

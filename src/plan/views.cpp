#include "fusile/fusion/views.hpp"

#include <utility>

#include "fusile/legalize/layout.hpp"
#include "fusile/legalize/legalize.hpp"
#include "fusile/tiling/problem.hpp"

namespace fusile::detail {

Box box_of(const Extents& extents) { return {Extents(extents.size(), 0), extents}; }

Argument slab(const Argument& view, std::size_t axis, std::int64_t start, std::int64_t extent) {
  Box part = view.box;
  part.origin[axis] = start;
  part.extents[axis] = extent;
  Argument result = view.narrowed(part);
  result.box.origin[axis] = 0;
  return result;
}

std::optional<Argument> reshaped(Argument view, const Extents& extents) {
  if (!view.blocks.empty()) return std::nullopt;
  auto strides = reshaped_strides(view.box.extents, view.strides, extents);
  if (!strides) return std::nullopt;
  view.box = box_of(extents);
  view.strides = std::move(*strides);
  return view;
}

bool same_place(const Argument& a, const Argument& b) {
  if (element_count(a.box.extents) == 0) return true;
  for (std::size_t axis = 0; axis < a.strides.size(); ++axis) {
    if (a.box.extents[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.tensor == b.tensor && a.address == b.address && a.blocks == b.blocks;
}

std::optional<Argument> seen_through(const Graph& graph, NodeId node, std::size_t result,
                                     const Argument& from) {
  const Extents extents = extents_of(graph, graph.result(node, result));
  if (graph.op(node).op_class == OpClass::view) return reshaped(from, extents);
  if (graph.op(node).key.name == "Split") {
    const std::size_t axis = graph.attributes(node).integer("axis");
    std::int64_t start = 0;
    for (std::size_t earlier = 0; earlier < result; ++earlier)
      start += graph.type(graph.result(node, earlier)).shape[axis].value();
    return slab(from, axis, start, extents[axis]);
  }
  Argument to{from.tensor, from.address, from.dtype, box_of(extents), Extents(extents.size(), 0)};
  if (element_count(extents) == 0) return to;
  const Access access = index_map_of(graph, node)->inputs.front();
  for (std::size_t axis = 0; axis < access.size(); ++axis) {
    if (!is_window(access[axis])) continue;
    to.strides[access[axis].axis] = access[axis].stride * from.strides[axis];
    to.address.offset += access[axis].offset * from.strides[axis] * size_of(from.dtype);
  }
  return to;
}

int copies_caused(const Graph& graph, ValueId value, const Argument& place, int depth) {
  constexpr int furthest = 6;
  int copies = 0;
  for (const Use use : graph.uses(value)) {
    if (depth == furthest || use.is_graph_output() || use.index != 0 ||
        !is_virtual(graph, use.node) || graph.op(use.node).key.name == "Concat")
      continue;
    for (std::size_t result = 0; result < graph.result_count(use.node); ++result) {
      const auto seen = seen_through(graph, use.node, result, place);
      copies += seen ? copies_caused(graph, graph.result(use.node, result), *seen, depth + 1) : 1;
    }
  }
  return copies;
}

}  // namespace fusile::detail

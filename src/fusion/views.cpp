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

SmallVector<std::optional<Argument>, 1> seen_through(const Graph& graph, NodeId node,
                                                     const Argument& from) {
  const Extents extents = extents_of(graph, graph.result(node));
  if (graph.op(node).op_class == OpClass::view) return {reshaped(from, extents)};
  if (graph.op(node).properties.aliasing == Aliasing::splits) {
    const std::size_t axis = graph.attributes(node).integer("axis");
    SmallVector<std::optional<Argument>, 1> parts;
    for (std::int64_t start = 0; parts.size() < graph.result_count(node);) {
      const std::int64_t extent = graph.type(graph.result(node, parts.size())).shape[axis].value();
      parts.emplace_back(slab(from, axis, std::exchange(start, start + extent), extent));
    }
    return parts;
  }
  Argument to{from.tensor, from.address, from.dtype, box_of(extents), Extents(extents.size(), 0)};
  if (element_count(extents) == 0) return {to};
  const Access access = index_map_of(graph, node)->inputs.front();
  for (std::size_t axis = 0; axis < access.size(); ++axis) {
    if (!is_window(access[axis])) continue;
    to.strides[access[axis].axis] = access[axis].stride * from.strides[axis];
    to.address.offset += access[axis].offset * from.strides[axis] * size_of(from.dtype);
  }
  return {to};
}

int copies_caused(const Graph& graph, ValueId value, const Argument& place, int depth) {
  constexpr int furthest = 6;
  int copies = 0;
  for (const Use use : graph.uses(value)) {
    if (depth == furthest || use.is_graph_output() || use.index != 0 ||
        !is_virtual(graph, use.node) || graph.op(use.node).properties.aliasing == Aliasing::joins)
      continue;
    for (std::size_t result = 0; const auto& seen : seen_through(graph, use.node, place)) {
      copies += seen ? copies_caused(graph, graph.result(use.node, result), *seen, depth + 1) : 1;
      ++result;
    }
  }
  return copies;
}

}  // namespace fusile::detail

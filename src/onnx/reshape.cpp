// To Reshape, an extent of 0 means the operand's and -1 means the rest. A symbolic extent may turn
// out to be either, while inference takes it at its word.
#include <algorithm>

#include "fusile/graph/builder.hpp"
#include "opsets.hpp"

namespace fusile::detail {
namespace {

bool divides(const Dim& part, const Dim& whole) {
  return part != 0 && floor_div(whole, part) * part == whole;
}

/// 1 where `dim` is positive, and else 0.
Dim if_positive(const Dim& dim) { return min(max(dim, 0), 1); }

}  // namespace

void resolve_reshape_extents(Graph& graph, NodeForm& node) {
  if (node.operand(0) == ValueId::none || node.operand(1) == ValueId::none) return;
  const Dims* given = graph.dims(node.operand(1));
  if (given == nullptr || graph.type(node.operand(1)).rank() != 1) return;
  const Shape from = graph.type(node.operand(0)).shape;
  const Dim count = element_count(from);
  const bool copies =
      !node.attributes.contains("allowzero") || node.attributes.integer("allowzero") == 0;
  Shape asked(given->begin(), given->end());
  const bool has_rest = std::find(asked.begin(), asked.end(), -1) != asked.end();
  const auto product_of = [&](const Shape& extents) {
    Dim product = 1;
    for (std::size_t axis = 0; axis < asked.size(); ++axis) {
      const bool is_copy = copies && asked[axis] == 0 && axis < from.size();
      product = product * (is_copy ? from[axis] : extents[axis]);
    }
    return product;
  };
  // A factor of the count of elements is positive, unless there are none.
  if (divides(product_of(asked), count)) return;
  Shape resolved = asked;
  std::vector<std::size_t> maybe_rest;
  for (std::size_t axis = 0; axis < asked.size(); ++axis) {
    const Dim& dim = asked[axis];
    if (dim.is_static() || is_never_negative(dim - 1) || divides(dim, count) ||
        std::find(from.begin(), from.end(), dim) != from.end())
      continue;
    const bool may_be_negative = !has_rest && !is_never_negative(dim);
    if (may_be_negative) maybe_rest.push_back(axis);
    const Dim is_negative = may_be_negative ? if_positive(0 - dim) : 0;
    // The rest counts as 1 for now, and so drops out of the product.
    resolved[axis] = (may_be_negative ? max(dim, 0) : dim) + is_negative;
    if (copies && axis < from.size())
      resolved[axis] = resolved[axis] + (from[axis] * (1 - if_positive(dim) - is_negative));
  }
  if (resolved == asked) return;
  const Dim others = product_of(resolved);
  for (const std::size_t axis : maybe_rest) {
    resolved[axis] =
        resolved[axis] + (if_positive(0 - asked[axis]) * (floor_div(count, max(others, 1)) - 1));
  }
  // No binding gives a number to an extent that is too long, or that inference has left open.
  const auto is_open = [](const Dim& dim) { return dim.is_unknown() || dim.is_data_dependent(); };
  if (std::none_of(resolved.begin(), resolved.end(), is_open))
    node.operands[1] = NodeBuilder(graph).integers(resolved);
}

}  // namespace fusile::detail

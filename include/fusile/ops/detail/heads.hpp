#pragma once

#include "fusile/graph/builder.hpp"
#include "fusile/ops/gather.hpp"
#include "fusile/ops/movement.hpp"
#include "fusile/ops/shape.hpp"

// Attention's tensors are [batch, heads, sequence, size], or packed as [batch, sequence, heads *
// size].
namespace fusile::detail::kit {

/// The shape of an operand with its heads apart. A packed one has attribute `heads` many.
inline Shape unpacked_shape(const Signature& node, std::size_t operand, std::string_view heads) {
  require_rank(node, operand, 3, 4);
  const Shape& shape = node.shape(operand);
  if (shape.size() == 4) return shape;
  const std::int64_t count = positive_attribute(node.attributes, heads);
  return {shape[0], count, shape[1], divide_exactly(shape[2], count, "the packed width")};
}

/// The `work` of queries `q` over `keys` values of `width`, all with their heads apart.
inline double attention_work(const Shape& q, const Dim& keys, const Dim& width) {
  return (size_for_work(q) + size_for_work({q[0], q[1], q[2], width})) *
         (size_for_work({keys}) + step_work);
}

/// A tile with its heads apart. @pre a packed tile holds whole heads
template <class View>
BasicTile<View> unpacked(const BasicTile<View>& tile, const Attributes& given,
                         std::string_view heads) {
  if (tile.rank() == 4) return tile;
  const std::int64_t count = given.integer(heads);
  const std::int64_t size = tile.whole[2] / count;
  const Extents& e = tile.extents;
  const Extents& s = tile.strides;
  return {{tile.data,
           tile.dtype,
           {e[0], size == 0 ? count : e[2] / size, e[1], size},
           {s[0], s[2] * size, s[1], s[2]}},
          {tile.origin[0], size == 0 ? 0 : tile.origin[2] / size, tile.origin[1], 0},
          {tile.whole[0], count, tile.whole[1], size}};
}

inline ValueId unpack_heads(Expansion& b, std::size_t operand, std::string_view heads) {
  const ValueId x = b.operand(operand);
  if (b.type(x).rank() == 4) return x;
  const ValueId apart =
      b.add<op::Reshape>({x, b.integers({0, 0, b.attributes().integer(heads), -1})});
  return b.add<op::Transpose>({apart}, {{"perm", {0, 2, 1, 3}}});
}

/// Yields `y`, packed again if the node's first result is.
inline void yield_heads(Expansion& b, ValueId y) {
  if (b.result_type().rank() == 3) {
    y = b.add<op::Reshape>(
        {b.add<op::Transpose>({y}, {{"perm", {0, 2, 1, 3}}}), b.integers({0, 0, -1})});
  }
  b.yield(y);
}

/// The extent of one axis of `value`, as an int64 scalar.
inline ValueId extent_of(NodeBuilder& b, ValueId value, std::size_t axis) {
  const Dim& extent = b.type(value).shape[axis];
  if (extent.is_static()) return b.scalar(static_cast<double>(extent.value()), DType::int64);
  return b.add<op::Gather>(
      {b.add<op::Shape>({value}), b.scalar(static_cast<double>(axis), DType::int64)});
}

}  // namespace fusile::detail::kit

#include "families.hpp"
#include "fusile/ops/movement.hpp"
#include "fusile/ops/shape.hpp"

void fusile::detail::add_layout_ops(OpSet& set) {
  add_erased(set, op::ShapeOps{});
  add_erased(set, op::MovementOps{});
}

#include "families.hpp"
#include "fusile/ops/gather.hpp"
#include "fusile/ops/generator.hpp"
#include "fusile/ops/movement.hpp"
#include "fusile/ops/shape.hpp"
#include "fusile/ops/slicing.hpp"

void fusile::detail::add_layout_ops(OpSet& set) {
  add_erased(set, op::ShapeOps{});
  add_erased(set, op::MovementOps{});
  add_erased(set, op::SlicingOps{});
  add_erased(set, op::GeneratorOps{});
  add_erased(set, op::GatherOps{});
}

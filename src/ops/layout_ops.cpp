#include "families.hpp"
#include "fusile/ops/blocks.hpp"
#include "fusile/ops/control.hpp"
#include "fusile/ops/gather.hpp"
#include "fusile/ops/generator.hpp"
#include "fusile/ops/movement.hpp"
#include "fusile/ops/ranking.hpp"
#include "fusile/ops/scatter.hpp"
#include "fusile/ops/selection.hpp"
#include "fusile/ops/shape.hpp"
#include "fusile/ops/slicing.hpp"

void fusile::detail::add_layout_ops(OpSet& set) {
  add_erased(set, op::ShapeOps{});
  add_erased(set, op::MovementOps{});
  add_erased(set, op::SlicingOps{});
  add_erased(set, op::GeneratorOps{});
  add_erased(set, op::GatherOps{});
  add_erased(set, op::ScatterOps{});
  add_erased(set, op::BlockOps{});
  add_erased(set, op::RankingOps{});
  add_erased(set, op::SelectionOps{});
  add_erased(set, op::ControlOps{});
}

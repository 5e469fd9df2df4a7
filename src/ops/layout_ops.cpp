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
  add_erased(set, kit::ShapeOps{});
  add_erased(set, kit::MovementOps{});
  add_erased(set, kit::SlicingOps{});
  add_erased(set, kit::GeneratorOps{});
  add_erased(set, kit::GatherOps{});
  add_erased(set, kit::ScatterOps{});
  add_erased(set, kit::BlockOps{});
  add_erased(set, kit::RankingOps{});
  add_erased(set, kit::SelectionOps{});
  add_erased(set, kit::ControlOps{});
}

#include "families.hpp"
#include "fusile/ops/resize.hpp"

void fusile::detail::add_model_ops(OpSet& set) { add_erased(set, op::ResizeOps{}); }

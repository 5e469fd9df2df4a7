#pragma once

#include "fusile/graph/op_set.hpp"
#include "fusile/ops/detail/base.hpp"

// The one place where each built-in operator is erased, and so compiled.
namespace fusile::detail {

template <class... Ops>
void add_erased(OpSet& set, kit::OpList<Ops...> /*family*/) {
  (set.add(erased_operator<Ops>), ...);
}

void add_elementwise_ops(OpSet& set);
void add_layout_ops(OpSet& set);
void add_layer_ops(OpSet& set);
void add_model_ops(OpSet& set);
void add_fused_ops(OpSet& set);

}  // namespace fusile::detail

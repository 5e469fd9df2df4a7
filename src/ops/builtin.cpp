#include "fusile/ops/builtin.hpp"

#include "families.hpp"

namespace fusile {

const OpSet& builtin_ops() {
  static const OpSet all = [] {
    OpSet set;
    detail::add_elementwise_ops(set);
    detail::add_layout_ops(set);
    detail::add_layer_ops(set);
    detail::add_model_ops(set);
    detail::add_fused_ops(set);
    return set;
  }();
  return all;
}

const OpInfo& detail::kit::Builtin::precompiled(OpKey key) {
  const OpInfo* op = builtin_ops().find(key.domain, key.name);
  if (op == nullptr) fail(ErrorKind::unsupported, key.name, " is on no family's list of operators");
  return *op;
}

}  // namespace fusile

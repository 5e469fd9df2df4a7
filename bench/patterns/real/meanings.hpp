#pragma once

#include <vector>

#include "dialect.hpp"
#include "mlir_ir/adapter.hpp"
#include "operators.hpp"

namespace fusile::bench::real {

inline fusile_mlir::Adapter adapter_of(const MlirGraph& ir) {
#define FUSILE_REAL_MEANING(NAME) {"nn." #NAME, &schema_of<op::NAME>},
  static const std::vector<fusile_mlir::Meaning> meanings{
      FUSILE_REAL_OPERATORS(FUSILE_REAL_MEANING)};
#undef FUSILE_REAL_MEANING
  return {*ir.block, meanings, "nn.Constant"};
}

}  // namespace fusile::bench::real

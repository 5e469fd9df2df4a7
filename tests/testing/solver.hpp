#pragma once

#include "fusile/testing/rule_prover.hpp"

#ifdef FUSILE_WITH_Z3
#include "fusile/testing/z3.hpp"
#endif

namespace fusile::test {

inline testing::Solver solver_if_any() {
#ifdef FUSILE_WITH_Z3
  return testing::ask_z3;
#else
  return {};
#endif
}

}  // namespace fusile::test

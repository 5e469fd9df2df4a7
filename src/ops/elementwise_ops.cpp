#include "families.hpp"
#include "fusile/ops/activation.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/cast.hpp"
#include "fusile/ops/logic.hpp"
#include "fusile/ops/math.hpp"

void fusile::detail::add_elementwise_ops(OpSet& set) {
  add_erased(set, kit::MathOps{});
  add_erased(set, kit::ArithmeticOps{});
  add_erased(set, kit::LogicOps{});
  add_erased(set, kit::ActivationOps{});
  add_erased(set, kit::CastOps{});
}

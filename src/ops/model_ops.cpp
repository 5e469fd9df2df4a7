#include "families.hpp"
#include "fusile/ops/attention.hpp"
#include "fusile/ops/einsum.hpp"
#include "fusile/ops/loss.hpp"
#include "fusile/ops/resize.hpp"
#include "fusile/ops/rotary.hpp"
#include "fusile/ops/sampling.hpp"

void fusile::detail::add_model_ops(OpSet& set) {
  add_erased(set, op::AttentionOps{});
  add_erased(set, op::RotaryOps{});
  add_erased(set, op::EinsumOps{});
  add_erased(set, op::ResizeOps{});
  add_erased(set, op::SamplingOps{});
  add_erased(set, op::LossOps{});
}

#include "families.hpp"
#include "fusile/ops/attention.hpp"
#include "fusile/ops/detection.hpp"
#include "fusile/ops/einsum.hpp"
#include "fusile/ops/fourier.hpp"
#include "fusile/ops/loss.hpp"
#include "fusile/ops/packed.hpp"
#include "fusile/ops/random.hpp"
#include "fusile/ops/resize.hpp"
#include "fusile/ops/rotary.hpp"
#include "fusile/ops/sampling.hpp"

void fusile::detail::add_model_ops(OpSet& set) {
  add_erased(set, kit::AttentionOps{});
  add_erased(set, kit::RotaryOps{});
  add_erased(set, kit::EinsumOps{});
  add_erased(set, kit::ResizeOps{});
  add_erased(set, kit::SamplingOps{});
  add_erased(set, kit::LossOps{});
  add_erased(set, kit::DetectionOps{});
  add_erased(set, kit::FourierOps{});
  add_erased(set, kit::PackedOps{});
  add_erased(set, kit::RandomOps{});
}

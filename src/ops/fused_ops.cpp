#include "families.hpp"
#include "fusile/ops/fused.hpp"
#include "fusile/ops/fused_attention.hpp"
#include "fusile/ops/quantized.hpp"
#include "fusile/ops/quantized_sampling.hpp"
#include "fusile/ops/quantized_vector.hpp"
#include "fusile/ops/training.hpp"

void fusile::detail::add_fused_ops(OpSet& set) {
  add_erased(set, kit::FusedOps{});
  add_erased(set, kit::FusedAttentionOps{});
  add_erased(set, kit::QuantizedOps{});
  add_erased(set, kit::QuantizedVectorOps{});
  add_erased(set, kit::QuantizedSamplingOps{});
  add_erased(set, kit::TrainingOps{});
}

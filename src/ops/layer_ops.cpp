#include "families.hpp"
#include "fusile/ops/convolution.hpp"
#include "fusile/ops/matmul.hpp"
#include "fusile/ops/normalization.hpp"
#include "fusile/ops/pooling.hpp"
#include "fusile/ops/quantization.hpp"
#include "fusile/ops/reduction.hpp"
#include "fusile/ops/rescaling.hpp"
#include "fusile/ops/softmax.hpp"

void fusile::detail::add_layer_ops(OpSet& set) {
  add_erased(set, kit::MatMulOps{});
  add_erased(set, kit::ConvolutionOps{});
  add_erased(set, kit::PoolingOps{});
  add_erased(set, kit::ReductionOps{});
  add_erased(set, kit::SoftmaxOps{});
  add_erased(set, kit::NormalizationOps{});
  add_erased(set, kit::RescalingOps{});
  add_erased(set, kit::QuantizationOps{});
}

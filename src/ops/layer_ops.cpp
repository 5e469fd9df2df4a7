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
  add_erased(set, op::MatMulOps{});
  add_erased(set, op::ConvolutionOps{});
  add_erased(set, op::PoolingOps{});
  add_erased(set, op::ReductionOps{});
  add_erased(set, op::SoftmaxOps{});
  add_erased(set, op::NormalizationOps{});
  add_erased(set, op::RescalingOps{});
  add_erased(set, op::QuantizationOps{});
}

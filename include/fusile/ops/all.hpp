#pragma once

// IWYU pragma: begin_exports
#include "fusile/ops/activation.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/attention.hpp"
#include "fusile/ops/blocks.hpp"
#include "fusile/ops/builtin.hpp"
#include "fusile/ops/cast.hpp"
#include "fusile/ops/control.hpp"
#include "fusile/ops/convolution.hpp"
#include "fusile/ops/detection.hpp"
#include "fusile/ops/einsum.hpp"
#include "fusile/ops/fourier.hpp"
#include "fusile/ops/fused.hpp"
#include "fusile/ops/fused_attention.hpp"
#include "fusile/ops/gather.hpp"
#include "fusile/ops/generator.hpp"
#include "fusile/ops/logic.hpp"
#include "fusile/ops/loss.hpp"
#include "fusile/ops/math.hpp"
#include "fusile/ops/matmul.hpp"
#include "fusile/ops/movement.hpp"
#include "fusile/ops/normalization.hpp"
#include "fusile/ops/packed.hpp"
#include "fusile/ops/pooling.hpp"
#include "fusile/ops/quantization.hpp"
#include "fusile/ops/quantized.hpp"
#include "fusile/ops/quantized_sampling.hpp"
#include "fusile/ops/quantized_vector.hpp"
#include "fusile/ops/random.hpp"
#include "fusile/ops/ranking.hpp"
#include "fusile/ops/reduction.hpp"
#include "fusile/ops/rescaling.hpp"
#include "fusile/ops/resize.hpp"
#include "fusile/ops/rotary.hpp"
#include "fusile/ops/sampling.hpp"
#include "fusile/ops/scatter.hpp"
#include "fusile/ops/selection.hpp"
#include "fusile/ops/shape.hpp"
#include "fusile/ops/slicing.hpp"
#include "fusile/ops/softmax.hpp"
#include "fusile/ops/training.hpp"
// IWYU pragma: end_exports

namespace fusile::detail::kit {
using AllFamilies =
    OpList<MathOps, ArithmeticOps, LogicOps, ActivationOps, CastOps, ShapeOps, MovementOps,
           SlicingOps, GeneratorOps, GatherOps, ScatterOps, BlockOps, RankingOps, SelectionOps,
           ControlOps, MatMulOps, ConvolutionOps, PoolingOps, ReductionOps, SoftmaxOps,
           NormalizationOps, RescalingOps, QuantizationOps, AttentionOps, RotaryOps, EinsumOps,
           ResizeOps, SamplingOps, LossOps, FusedOps, FusedAttentionOps, QuantizedOps,
           QuantizedVectorOps, QuantizedSamplingOps, TrainingOps, DetectionOps, FourierOps,
           PackedOps, RandomOps>;
}  // namespace fusile::detail::kit

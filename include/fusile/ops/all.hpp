#pragma once

// IWYU pragma: begin_exports
#include "fusile/ops/activation.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/builtin.hpp"
#include "fusile/ops/cast.hpp"
#include "fusile/ops/convolution.hpp"
#include "fusile/ops/fused.hpp"
#include "fusile/ops/fused_attention.hpp"
#include "fusile/ops/logic.hpp"
#include "fusile/ops/math.hpp"
#include "fusile/ops/matmul.hpp"
#include "fusile/ops/movement.hpp"
#include "fusile/ops/normalization.hpp"
#include "fusile/ops/pooling.hpp"
#include "fusile/ops/reduction.hpp"
#include "fusile/ops/shape.hpp"
#include "fusile/ops/softmax.hpp"
// IWYU pragma: end_exports

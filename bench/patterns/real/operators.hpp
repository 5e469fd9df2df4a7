#pragma once

#include "fusile/ops/all.hpp"

// The built-in operators that the models and the rules use.
// clang-format off
#define FUSILE_REAL_OPERATORS(X)                                                                 \
  X(Add) X(Sub) X(Mul) X(Div) X(Pow) X(Neg) X(Sqrt) X(Reciprocal) X(Erf) X(Exp) X(Tanh) X(Relu)  \
  X(Sigmoid) X(HardSigmoid) X(Clip) X(Gelu) X(Swish) X(HardSwish) X(SwiGLU) X(Softmax) X(Cast)   \
  X(Conv) X(MatMul) X(Linear) X(BatchNormalization) X(LayerNormalization) X(RMSNormalization)    \
  X(ReduceMean) X(ReduceMax) X(ReduceSum) X(Reshape) X(Transpose) X(Slice) X(Concat) X(Pad)
// clang-format on

#pragma once

#include "fusile/fusion/axis.hpp"
#include "fusile/legalize/layout.hpp"
#include "fusile/legalize/legalize.hpp"
#include "fusile/pattern/pattern_set.hpp"

// The built-in scopes and strides. A scope holds any elementwise operators, and at most one of
// another class. Epilogues have first claim; what they leave joins up, and then becomes a prologue.
namespace fusile::fusion {

/// Dense, depthwise, transposed or integer.
struct AnyConvolution {
  static bool test(const Graph& graph, NodeId node) {
    return graph.op(node).op_class == OpClass::contraction && graph.op(node).properties.spatial;
  }
};

struct AnyMatMul {
  static bool test(const Graph& graph, NodeId node) {
    return graph.op(node).op_class == OpClass::contraction && !graph.op(node).properties.spatial;
  }
};

/// Reductions, segment reductions, pools, normalisations, attention, gathers and padding.
struct AnyOtherAnchor {
  static bool test(const Graph& graph, NodeId node) {
    return graph.op(node).op_class != OpClass::contraction &&
           graph.op(node).op_class != OpClass::elementwise;
  }
};

struct ConvElemwise : pattern::Scope<"conv_elemwise"> {
  static constexpr int priority = -1;
  using match = pattern::Chain<AnyConvolution, pattern::Region<pattern::Elementwise>>;
};

struct MatMulElemwise : pattern::Scope<"matmul_elemwise"> {
  static constexpr int priority = -1;
  using match = pattern::Chain<AnyMatMul, pattern::Region<pattern::Elementwise>>;
};

struct ReduceElemwise : pattern::Scope<"reduce_elemwise"> {
  static constexpr int priority = -1;
  using match = pattern::Chain<AnyOtherAnchor, pattern::Region<pattern::Elementwise>>;
};

struct Elemwise : pattern::Scope<"elemwise"> {
  static constexpr int priority = -2;
  using match = pattern::Region<pattern::Elementwise, 2>;
};

/// Dequantised weights are one such prologue.
struct ElemwiseContraction : pattern::Scope<"elemwise_contraction"> {
  static constexpr int priority = -3;
  using match = pattern::Chain<pattern::Elementwise, pattern::Contraction>;
};

struct ElemwiseReduce : pattern::Scope<"elemwise_reduce"> {
  static constexpr int priority = -3;
  using match = pattern::Chain<pattern::Elementwise, AnyOtherAnchor>;
};

/// A run of kernels takes the batch a slice at a time, so that its tensors stay in L2.
struct MultiBatchStride : pattern::Stride<"multi_batch_stride"> {
  static constexpr int priority = -4;
  using match = pattern::Region<pattern::SeparableAlong<pattern::Axis::batch>>;
};

struct Patterns : pattern::PatternSet<ConvElemwise, MatMulElemwise, ReduceElemwise, Elemwise,
                                      ElemwiseContraction, ElemwiseReduce, MultiBatchStride> {};

}  // namespace fusile::fusion

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "fusile/legalize/layout.hpp"
#include "fusile/legalize/legalize.hpp"
#include "fusile/pattern/pattern_set.hpp"

namespace fusile::pattern {

/// An axis of a result, by ONNX's convention.
enum class Axis : std::uint8_t { batch = 0, channels = 1, rows = 2 };

/// A node whose result can be made one position of `Along` at a time, each from its own position
/// of the operands. Its index map decides, never a size.
template <Axis Along>
struct SeparableAlong {
  static bool test(const Graph& graph, NodeId node) {
    constexpr int axis = static_cast<int>(Along);
    const Shape& result = graph.type(graph.result(node)).shape;
    const std::optional<IndexMap> map =
        is_static(result) ? fusile::detail::index_map_of(graph, node) : std::nullopt;
    if (!map || result.size() <= axis) return false;
    if (std::count(map->undivided_axes.begin(), map->undivided_axes.end(), axis) != 0) return false;
    return result[axis] == 1 ||
           std::any_of(map->inputs.begin(), map->inputs.end(), [](const Access& access) {
             return std::count(access.begin(), access.end(), AxisAccess::same(axis)) != 0;
           });
  }
};

}  // namespace fusile::pattern

// The built-in scopes and strides. A scope holds any elementwise operators, and at most one of
// another class. Epilogues have first claim; what they leave joins up, and then becomes a prologue.
namespace fusile::fusion {

/// Dense, depthwise, transposed or integer.
struct AnyConvolution {
  static bool test(const Graph& graph, NodeId node) {
    return graph.op(node).op_class == OpClass::contraction && detail::is_spatial(graph.op(node));
  }
};

struct AnyMatMul {
  static bool test(const Graph& graph, NodeId node) {
    return graph.op(node).op_class == OpClass::contraction && !detail::is_spatial(graph.op(node));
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

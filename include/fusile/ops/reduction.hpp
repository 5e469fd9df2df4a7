#pragma once

#include <cmath>

#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/detail/folding.hpp"

namespace fusile::detail::kit {

/// The axes that a reduction folds, given those that it lists.
inline Axes reduced_axes(const Integers& listed, std::size_t rank, const Attributes& attributes) {
  const bool all = listed.empty() && attributes.integer("noop_with_empty_axes") == 0;
  return all ? axis_range(0, rank) : resolve_axes(listed, rank);
}

/// The reduced axes of a `Reduce` node, if they are known.
inline std::optional<Axes> reduced_axes(const Signature& node) {
  const auto listed = list_length(node, 1) == 0 ? Integers() : known_integers(node, 1);
  if (!listed) return std::nullopt;
  return reduced_axes(*listed, node.type(0).rank(), node.attributes);
}

inline TensorTypes infer_reduce(const Signature& node, Types allowed) {
  require_type(node, 0, allowed);
  const bool keeps_axes = node.attributes.integer("keepdims") != 0;
  if (const auto axes = reduced_axes(node)) {
    return {{node.dtype(0), reduced_shape(node.shape(0), *axes, keeps_axes)}};
  }
  const std::size_t rank = node.type(0).rank();
  const std::size_t count = list_length(node, 1);
  require(count <= rank, {"cannot reduce ", count, " axes of ", node.shape(0)});
  return {{node.dtype(0), unknown_shape(keeps_axes ? rank : rank - count)}};
}

template <class Op, Types Allowed = Types::numbers>
struct Reduce : Folding<Op> {
  static constexpr std::array operands{operand("data"),
                                       operand("axes").optional().deciding_shape()};
  static constexpr std::array attributes{attribute("keepdims", 1),
                                         attribute("noop_with_empty_axes", 0)};
  static constexpr Types types = Allowed;

  static TensorTypes infer(const Signature& node) { return infer_reduce(node, types); }

  static MaybeMap index_map(const Signature& node, Results /*results*/) {
    const auto known = reduced_axes(node);
    if (!known) return std::nullopt;
    return reduction_map(node, *known, node.attributes.integer("keepdims") != 0);
  }

  static Axes axes(const Call& call) {
    return reduced_axes(integers_of(call, 1), call.input(0).rank(), call.attributes);
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

struct ReduceSum : kit::Reduce<ReduceSum> {
  static constexpr std::string_view name = "ReduceSum";
  static constexpr OpProperties properties{.additive = true};
};

struct ReduceMean : kit::Reduce<ReduceMean> {
  static constexpr std::string_view name = "ReduceMean";
  static constexpr OpProperties properties{.additive = true};
  template <class T>
  static T last(T total, std::int64_t count, const Attributes& /*attributes*/) {
    return Div::apply(total, static_cast<T>(count));
  }
};

struct ReduceMax : kit::Reduce<ReduceMax, kit::Types::any> {
  static constexpr std::string_view name = "ReduceMax";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  template <class T>
  static T first(DType dtype) {
    return kit::limits_of<T>(dtype)[0];
  }
  static auto combine(auto a, auto b) { return kit::larger(a, b); }
};

struct ReduceMin : kit::Reduce<ReduceMin, kit::Types::any> {
  static constexpr std::string_view name = "ReduceMin";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  template <class T>
  static T first(DType dtype) {
    return kit::limits_of<T>(dtype)[1];
  }
  static auto combine(auto a, auto b) { return kit::smaller(a, b); }
};

struct ReduceProd : kit::Reduce<ReduceProd> {
  static constexpr std::string_view name = "ReduceProd";
  template <class T>
  static T first(DType /*dtype*/) {
    return 1;
  }
  static auto combine(auto a, auto b) { return kit::times(a, b); }

  static std::optional<Dims> fold_dims(const Signature& node) {
    const std::optional<Dims> dims = node.dims(0);
    if (!dims || element_count(infer(node)[0].shape) != 1) return std::nullopt;
    return Dims{element_count(fusile::Shape(dims->begin(), dims->end()))};
  }
};

struct ReduceL1 : kit::Reduce<ReduceL1> {
  static constexpr std::string_view name = "ReduceL1";
  static auto term(auto x, const Attributes& /*attributes*/) { return kit::magnitude(x); }
};

struct ReduceSumSquare : kit::Reduce<ReduceSumSquare> {
  static constexpr std::string_view name = "ReduceSumSquare";
  static constexpr OpProperties properties{.additive = true};
  static auto term(auto x, const Attributes& /*attributes*/) { return kit::times(x, x); }
};

struct ReduceL2 : kit::Reduce<ReduceL2> {
  static constexpr std::string_view name = "ReduceL2";
  static auto term(auto x, const Attributes& /*attributes*/) { return kit::times(x, x); }
  template <class T>
  static T last(T total, std::int64_t /*count*/, const Attributes& /*attributes*/) {
    return convert<T>(std::sqrt(static_cast<double>(total)));
  }
};

struct ReduceLogSum : kit::Reduce<ReduceLogSum> {
  static constexpr std::string_view name = "ReduceLogSum";
  template <class T>
  static T last(T total, std::int64_t /*count*/, const Attributes& /*attributes*/) {
    return convert<T>(std::log(static_cast<double>(total)));
  }
};

/// It works in floats whatever its type, so integers, whose partial results would be rounded, are
/// not tiled.
struct ReduceLogSumExp : kit::Reduce<ReduceLogSumExp, kit::Types::floats> {
  static constexpr std::string_view name = "ReduceLogSumExp";
  static TensorTypes infer(const Signature& node) {
    return kit::infer_reduce(node, kit::Types::numbers);
  }
  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    return is_float(node.dtype(0)) ? Reduce::index_map(node, results) : std::nullopt;
  }
  template <class T>
  static T first(DType dtype) {
    return kit::limits_of<T>(dtype)[0];
  }
  static double combine(double a, double b) {
    const double most = kit::larger(a, b);
    return std::isinf(most) ? most : most + std::log1p(std::exp(-std::abs(a - b)));
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using ReductionOps =
    OpList<op::ReduceSum, op::ReduceMean, op::ReduceMax, op::ReduceMin, op::ReduceProd,
           op::ReduceL1, op::ReduceSumSquare, op::ReduceL2, op::ReduceLogSum, op::ReduceLogSumExp>;
}  // namespace fusile::detail::kit

#pragma once

#include <cmath>
#include <optional>

#include "fusile/graph/builder.hpp"
#include "fusile/rules/priority.hpp"
#include "fusile/rules/vocabulary.hpp"

// What several families of rules ask and build. The functions are compiled in src/rules.
namespace fusile::detail::rule_kit {

using Values = SmallVector<ValueId, 8>;

/// The values of a range-typed capture.
Values values_of(const auto& captures) { return {captures.begin(), captures.end()}; }
/// The value of an optional capture, or none.
ValueId value_or_none(const auto& capture) { return capture ? capture->value() : ValueId::none; }

using Captured = pattern::Captured<Graph>;

/// The permutation of a captured Transpose.
inline const Extents& order_of(Captured value) { return value.attributes().integers("perm"); }
/// A graph keeps each type once.
inline bool have_one_type(Captured a, Captured b) { return &a.type() == &b.type(); }
/// A negative `axis` counts from the end.
inline const Dim& extent_of(Captured value, std::int64_t axis) {
  return value.shape()[axis < 0 ? std::ssize(value.shape()) + axis : axis];
}

/// For a guard: `finding`, if `holds`.
template <class T>
std::optional<T> provided(bool holds, T finding) {
  return holds ? std::optional(std::move(finding)) : std::nullopt;
}

/// The element of a constant that has only one.
std::optional<double> scalar_value(const Graph& graph, ValueId value);
/// The elements of a small constant. @pre it is a constant
Extents integer_values(const Graph& graph, ValueId value);
/// Whether a factor is positive, and so far from float32's limits that two can be multiplied.
constexpr bool is_ordinary_scale(double scale) { return scale > 1e-18 && scale < 1e18; }

/// min(max(x, low), high)
struct Bounds {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
};
/// What a Relu, a Clip with constant bounds, or a Max or Min with a number does to floats.
Bounds bounds_of(const Graph& graph, NodeId node);

/// A constant or a graph input: a weight, whether or not it is being trained.
[[nodiscard]] bool is_parameter(const Graph& graph, ValueId value);

/// Whether `operand`, broadcast to `result`, varies along `axis` alone and enlarges nothing.
[[nodiscard]] bool runs_along(const Shape& operand, const Shape& result, std::size_t axis);
/// Whether a Reshape can state `shape`: no extent is known only from the data.
[[nodiscard]] bool can_state(const Shape& shape);
/// Whether an extent is known to be 0.
[[nodiscard]] bool is_empty(const Shape& shape);
/// `shape` without the ones at its front.
Shape without_leading_ones(const Shape& shape);
/// The permutation that undoes `order`.
Extents inverse(const Extents& order);

// These add no node if `value` is already as it should be.

ValueId reshaped(NodeBuilder& b, ValueId value, const Shape& shape);
ValueId expanded(NodeBuilder& b, ValueId value, const Shape& shape);
ValueId transposed(NodeBuilder& b, ValueId value, const Extents& order);
/// A vector of `length`, from a value that has that many elements, or one.
ValueId as_vector(NodeBuilder& b, ValueId value, const Dim& length);
/// All its elements along one axis.
ValueId flattened(NodeBuilder& b, ValueId value);
/// A constant of that `shape`, with the element type of `like`.
ValueId filled(NodeBuilder& b, double number, const Shape& shape, ValueId like);

/// Position `index` of `axis`, which stays with extent 1. A negative index counts from the end.
ValueId sliced_at(NodeBuilder& b, ValueId value, std::int64_t axis, std::int64_t index);

struct OneElement {
  static bool test(const Graph& graph, ValueId value) {
    return element_count(graph.type(value).shape) == 1;
  }
};

struct Parameter {
  static bool test(const Graph& graph, ValueId value) { return is_parameter(graph, value); }
};

}  // namespace fusile::detail::rule_kit

namespace fusile::rules::detail {

using namespace pattern;
namespace kit = fusile::detail::rule_kit;

/// A constant of one element.
template <FixedString Name = "">
using Number = Const<Name, Satisfies<kit::OneElement>>;

template <class X>
using Squared = OneOf<Pow<X, Scalar<2, 0.0>>, Mul<X, X>>;

/// Any operator that only gives `X` another shape.
template <class X, FixedString Others = "">
using Viewed = OfClass<OpClass::view, X, Rest<Others>, AnyAttrs>;

/// A Transpose of `X` by any permutation.
template <class X>
using Permuted = Transpose<X, Attr<"perm">>;

// For `replace`.

template <FixedString Name>
using ShapeLike = Computed<&kit::Captured::shape, Any<Name>>;
template <FixedString Name, int Axis>
using ExtentOf = Computed<kit::extent_of, Any<Name>, Is<Axis>>;
template <FixedString Name>
using OrderOf = Computed<kit::order_of, Any<Name>>;

// These add no node if `X` is already as it should be.

template <class X, class To>
using Reshaped = Computed<kit::reshaped, X, To>;
template <class X, class Order>
using Transposed = Computed<kit::transposed, X, Order>;
template <class X, class Length>
using AsVector = Computed<kit::as_vector, X, Length>;

}  // namespace fusile::rules::detail

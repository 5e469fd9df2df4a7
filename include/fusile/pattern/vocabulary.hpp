#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "fusile/graph/dtype.hpp"
#include "fusile/pattern/detail/syntax.hpp"
#include "fusile/support/fixed_string.hpp"

// The words of the pattern language. All are empty types; docs/patterns.md shows them at work.
namespace fusile::pattern {

/// One of the types below, or a node predicate: a type with `static bool test(graph, node)`.
template <class P>
concept Pattern = std::is_class_v<P>;

// Nodes.

/// The first result of a node of the operator `O`. `Arguments` are its operands in order, and
/// attribute terms. Operands that are left out must be absent, but none at all means any.
template <Operator O, Pattern... Arguments>
struct Op : detail::matching::Form<Arguments...> {
  using OperatorType = O;
  static constexpr detail::matching::Head head{
      .kind = detail::matching::Kind::op, .word = O::name, .schema = &schema_of<O>};
};

/// Like `Op`, for any operator of one class.
template <OpClass Class, Pattern... Arguments>
struct OfClass : detail::matching::Form<Arguments...> {
  static constexpr detail::matching::Head head{.kind = detail::matching::Kind::op_class,
                                               .word = to_string(Class),
                                               .low = static_cast<std::int64_t>(Class)};
};

using Elementwise = OfClass<OpClass::elementwise>;
using Reduction = OfClass<OpClass::reduction>;
using Contraction = OfClass<OpClass::contraction>;
using Pooling = OfClass<OpClass::pooling>;
using Normalization = OfClass<OpClass::normalization>;
using View = OfClass<OpClass::view>;
using Movement = OfClass<OpClass::movement>;

// Most words differ only in their head.
#define FUSILE_WORD(KIND, WORD, ...)                                              \
  static constexpr detail::matching::Head head {                                  \
    .kind = detail::matching::Kind::KIND, .word = WORD __VA_OPT__(, ) __VA_ARGS__ \
  }

/// Any node.
struct AnyOp : detail::matching::Form<> {
  FUSILE_WORD(any_op, "AnyOp");
};

// Captures.

/// Whatever matches all of `Constraints`. One name means one value throughout a pattern.
template <FixedString Name = "", Pattern... Constraints>
struct Any : detail::matching::Form<Constraints...> {
  FUSILE_WORD(capture, "Any", .text = Name.view());
};

/// What `P` matches, under a name.
template <FixedString Name, Pattern P, Pattern... Constraints>
using As = Any<Name, P, Constraints...>;

/// Like `Any`, but one value for all the rounds of a repetition, and not a range.
template <FixedString Name, Pattern... Constraints>
struct Same : detail::matching::Form<Constraints...> {
  FUSILE_WORD(capture, "Same", .text = Name.view(), .low = 1);
};

struct IsConstant : detail::matching::Form<> {
  FUSILE_WORD(constant, "constant");
};

template <FixedString Name = "", Pattern... Constraints>
using Const = Any<Name, IsConstant, Constraints...>;

/// Puts `Prefix` and a dot before each name in `P`; an empty prefix hides them altogether.
template <FixedString Prefix, Pattern P>
struct Local : detail::matching::Form<P> {
  FUSILE_WORD(local, "Local", .text = Prefix.view());
};

/// Leaves the nearest `Local`, for the arguments of an alias. `"^name"` does that for one name.
template <Pattern P>
struct Outer : detail::matching::Form<P> {
  FUSILE_WORD(outer, "Outer");
};

// Logic.

/// The first alternative with which the whole pattern matches.
template <Pattern First, Pattern... Others>
struct OneOf : detail::matching::Form<First, Others...> {
  FUSILE_WORD(one_of, "OneOf");
};

template <Pattern First, Pattern... Others>
struct AllOf : detail::matching::Form<First, Others...> {
  FUSILE_WORD(all_of, "AllOf");
};

/// Whatever `P` does not match. It binds no names, and sees those bound to its left.
template <Pattern P>
struct Not : detail::matching::Form<P> {
  FUSILE_WORD(negation, "Not");
};

// Operands and results.

/// An operand or attribute that is absent or matches `P`.
template <Pattern P>
struct Optional : detail::matching::Form<P> {
  FUSILE_WORD(optional, "Optional");
};

struct Absent : detail::matching::Form<> {
  FUSILE_WORD(absent, "Absent");
};

/// The node `P`, or else only its first operand. In a `Chain`, a step that may be left out.
template <Pattern P>
struct Maybe : detail::matching::Form<P> {
  FUSILE_WORD(maybe, "Maybe");
};

/// All remaining operands, however many.
template <FixedString Name = "">
struct Rest : detail::matching::Form<> {
  FUSILE_WORD(rest, "Rest", .text = Name.view());
};

/// All remaining operands, each of which matches `P`.
template <Pattern P, int Min = 1, int Max = 64>
struct Each : detail::matching::Form<P> {
  FUSILE_WORD(each, "Each", .low = Min, .high = Max);
};

/// Another result of the node `P` than the first.
template <int Index, Pattern P>
struct Result : detail::matching::Form<P> {
  FUSILE_WORD(result, "Result", .low = Index);
};

template <Pattern P>
using AnyResult = Result<-1, P>;

/// The node `P`, all of whose results are outputs of the match.
template <Pattern P>
struct EveryResult : detail::matching::Form<P> {
  FUSILE_WORD(every_result, "EveryResult");
};

// Who else may read.

/// `P` is only looked at: others may read its values, and its nodes stay for as long as they do.
template <Pattern P>
struct Shared : detail::matching::Form<P> {
  FUSILE_WORD(shared, "Shared");
};

/// A side output: others may read it, and the replacement supplies it after the roots.
template <FixedString Name, Pattern P>
struct Out : detail::matching::Form<P> {
  FUSILE_WORD(out, "Out", .text = Name.view());
};

// Several roots.

/// Roots of which each shares a capture with an earlier one. In `replace`, a value for each output.
template <Pattern First, Pattern... Others>
struct Together : detail::matching::Form<First, Others...> {
  FUSILE_WORD(together, "Together");
};

/// Roots that each match `P` and share its `Same` capture; as many as possible first.
template <Pattern P, int Min = 2, int Max = 8>
struct Siblings : detail::matching::Form<P> {
  FUSILE_WORD(siblings, "Siblings", .low = Min, .high = Max);
};

// Chains.

/// Each step feeds the next: where that says `Prev`, or else through any operand.
template <Pattern First, Pattern... Others>
struct Chain : detail::matching::Form<First, Others...> {
  FUSILE_WORD(chain, "Chain");
};

struct Prev : detail::matching::Form<> {
  FUSILE_WORD(prev, "Prev");
};

/// `Min` to `Max` steps; as many as possible first.
template <Pattern P, int Min, int Max>
struct Repeat : detail::matching::Form<P> {
  FUSILE_WORD(repeat, "Repeat", .low = Min, .high = Max);
};

/// In a scope, nodes that match `P`, grown over all consumers and not along one path; `Max` is 32
/// unless given. In a stride, a run of such nodes in the schedule, of any length unless given.
template <Pattern P, int Min = 1, int Max = -1>
struct Region : detail::matching::Form<P> {
  FUSILE_WORD(region, "Region", .low = Min, .high = Max);
};

/// `Source` after up to eight views, transposes and broadcasts whose net effect is `Effect`, such
/// as `"b s (h d) -> b h s d"`. Binds the dimensions. An empty `Effect` allows any.
template <FixedString Effect, Pattern Source>
struct Rearranged : detail::matching::Form<Source> {
  FUSILE_WORD(rearranged, "Rearranged", .text = Effect.view(), .high = 8);
};

// Constraints on a value.

/// A value for which `Predicate::test(graph, value)` holds.
template <class Predicate>
struct Satisfies : detail::matching::Form<> {
  using PredicateType = Predicate;
  FUSILE_WORD(value_test, detail::matching::short_name<Predicate>());
};

template <int Min, int Max = Min>
struct Rank : detail::matching::Form<> {
  FUSILE_WORD(rank, "Rank", .low = Min, .high = Max);
};

/// Any of these element types.
template <DType... Types>
struct Typed : detail::matching::Form<> {
  FUSILE_WORD(dtype, "Typed", .low = (0 | ... | (1 << static_cast<int>(Types))));
};

using Floating = Typed<DType::float32, DType::float64, DType::float16, DType::bfloat16>;

/// A shape such as `"batch, _, heads * 64"` or `"..., n"`. A bare name captures a dimension.
template <FixedString Dimensions>
struct Shaped : detail::matching::Form<> {
  FUSILE_WORD(shaped, "Shaped", .text = Dimensions.view());
};

// Constraints on a constant or an attribute.

/// Every element is `Value`, as nearly as its type can say that, or within a relative `Tolerance`.
template <auto Value, double Tolerance = 1e-6>
  requires std::is_arithmetic_v<decltype(Value)>
struct Near : detail::matching::Form<> {
  static constexpr auto value = Value;
  FUSILE_WORD(near, "Near", .number = static_cast<double>(Value), .tolerance = Tolerance);
};

template <auto Value>
using Is = Near<Value, 0.0>;

/// A constant of one element that is near `Value`.
template <auto Value, double Tolerance = 1e-6>
  requires std::is_arithmetic_v<decltype(Value)>
struct Scalar : detail::matching::Form<> {
  static constexpr auto value = Value;
  FUSILE_WORD(scalar, "Scalar", .number = static_cast<double>(Value), .tolerance = Tolerance);
};

template <std::int64_t... Values>
struct Ints : detail::matching::Form<> {
  static constexpr std::array<std::int64_t, sizeof...(Values)> values{Values...};
  FUSILE_WORD(ints, "Ints", .integers = values);
};

/// Integers, written as `Shaped` writes dimensions.
template <FixedString Dimensions>
struct IntsOf : detail::matching::Form<> {
  FUSILE_WORD(ints_of, "IntsOf", .text = Dimensions.view());
};

/// One axis of the node's first operand, whether it is counted from the front or from the back.
template <int Axis>
struct AxisAt : detail::matching::Form<> {
  FUSILE_WORD(axis, "AxisAt", .low = Axis);
};

template <FixedString Value>
struct Text : detail::matching::Form<> {
  FUSILE_WORD(text, "Text", .text = Value.view());
};

// Attributes. A rule declines a node with one that it does not mention, unless it has its default.

/// An attribute that matches `Constraints`. Without any, it may be anything, or absent.
template <FixedString Name, Pattern... Constraints>
struct Attr : detail::matching::Form<Constraints...> {
  FUSILE_WORD(attribute, "Attr", .text = Name.view());
};

/// Says that the rule deals with all the node's attributes.
struct AnyAttrs : detail::matching::Form<> {
  FUSILE_WORD(any_attributes, "AnyAttrs");
};

/// In `replace`: those attributes of the node that makes `Name` which the new operator has too.
template <FixedString Name>
struct AttrsOf : detail::matching::Form<> {
  FUSILE_WORD(attributes_of, "AttrsOf", .text = Name.view());
};

// Only in `replace`.

/// A node with the operator and attributes of the one that makes `Name`. `Arguments` are its
/// operands, and the attributes that differ.
template <FixedString Name, Pattern... Arguments>
struct Like : detail::matching::Form<Arguments...> {
  FUSILE_WORD(like, "Like", .text = Name.view());
};

/// What `Function` returns for `Arguments`, before which it may take the builder or the graph.
template <auto Function, Pattern... Arguments>
struct Computed : detail::matching::Form<Arguments...> {
  static constexpr auto function = Function;
  static constexpr detail::matching::Head head = detail::matching::function_head(
      detail::matching::Kind::computed, detail::matching::full_name<Function>());
};

/// What the guard returned in a `std::optional`, or one `Member` of that.
template <auto Member = nullptr>
  requires std::is_null_pointer_v<decltype(Member)> ||
           std::is_member_object_pointer_v<decltype(Member)>
struct Finding : detail::matching::Form<> {
  static constexpr bool whole = std::is_null_pointer_v<decltype(Member)>;
  static constexpr detail::matching::Head head = detail::matching::function_head(
      detail::matching::Kind::finding, whole ? "" : detail::matching::full_name<Member>());

  static const auto& part_of(const auto& finding) {
    if constexpr (whole) {
      return finding;
    } else {
      return finding.*Member;
    }
  }
};

#undef FUSILE_WORD

}  // namespace fusile::pattern

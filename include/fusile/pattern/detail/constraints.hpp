#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>

#include "fusile/pattern/detail/bindings.hpp"
#include "fusile/pattern/detail/numbers.hpp"

// The tests of one value or attribute that bind nothing.
namespace fusile::detail::matching {

/// What a term is matched against: a value or an attribute, or neither if that is absent.
template <MatchableGraph G>
struct Subject {
  typename G::Value value = no<typename G::Value>();
  typename G::Node reader = no<typename G::Node>();
  const Attribute* attribute = nullptr;
  std::int32_t result = 0;  ///< Which result a node term wants it to be; -1 for any.

  [[nodiscard, gnu::always_inline]] bool is_value() const {
    return value != no<typename G::Value>();
  }
  [[nodiscard, gnu::always_inline]] bool is_absent() const {
    return !is_value() && attribute == nullptr;
  }
  [[nodiscard, gnu::always_inline]] bool is(const Binding<G>& bound) const {
    return attribute == nullptr ? bound.value == value : *bound.attribute == *attribute;
  }
};

/// Whether the subject is the result of `node`, its producer, that is wanted.
template <MatchableGraph G>
[[gnu::always_inline]] inline bool is_result(const G& graph, typename G::Node node,
                                             const Subject<G>& subject) {
  const auto wanted = static_cast<std::size_t>(subject.result);
  return subject.result < 0 || ((wanted == 0 || wanted < graph.result_count(node)) &&
                                graph.result(node, wanted) == subject.value);
}

template <MatchableGraph G>
Numbers numbers_in(const G& graph, const Subject<G>& subject) {
  if (subject.is_absent()) return {};
  return subject.is_value() ? numbers_of(graph, subject.value) : Numbers(*subject.attribute);
}

template <MatchableGraph G>
bool is_axis([[maybe_unused]] const G& graph, [[maybe_unused]] typename G::Node node,
             [[maybe_unused]] const Dim& given, [[maybe_unused]] std::int64_t axis) {
  if constexpr (TypedGraph<G>) {
    using Value = typename G::Value;
    const Value first = node == no<typename G::Node>() ? no<Value>() : operand_at(graph, node, 0);
    if (first == no<Value>()) return false;
    const auto rank = static_cast<std::int64_t>(graph.type(first).rank());
    return axis >= -rank && axis < rank &&
           (given == axis || given == (axis < 0 ? axis + rank : axis - rank));
  }
  return false;
}

/// For `Near`, `Scalar`, `Ints`, `AxisAt` and `Text`.
template <MatchableGraph G>
[[gnu::noinline]] bool has_contents(const G& graph, const Head& head, const Subject<G>& subject) {
  if (head.kind == Kind::text) {
    const auto* text = subject.attribute == nullptr
                           ? nullptr
                           : std::get_if<std::string>(&subject.attribute->value());
    return text != nullptr && *text == head.text;
  }
  const Numbers numbers = numbers_in(graph, subject);
  if (head.kind == Kind::near || head.kind == Kind::scalar) {
    return (head.kind == Kind::near ? numbers.known() : numbers.size() == 1) &&
           numbers.all_near(head.number, head.tolerance);
  }
  if (!numbers.integral()) return false;
  if (head.kind == Kind::axis) {
    return numbers.size() == 1 && is_axis(graph, subject.reader, numbers.dim(0), head.low);
  }
  if (numbers.size() != head.integers.size()) return false;
  for (std::size_t at = 0; at < numbers.size(); ++at) {
    if (numbers.dim(at) != head.integers[at]) return false;
  }
  return true;
}

template <Kind Word, MatchableGraph G>
[[gnu::always_inline]] inline bool holds([[maybe_unused]] const G& graph,
                                         [[maybe_unused]] const Term& term,
                                         [[maybe_unused]] const Subject<G>& subject) {
  if constexpr (Word == Kind::absent) {
    return subject.is_absent();
  } else if constexpr (Word >= Kind::near) {
    return has_contents(graph, *term.head, subject);
  } else if constexpr (Word == Kind::constant && GraphWithConstants<G>) {
    return subject.is_value() && is_constant(graph, subject.value);
  } else if constexpr (Word == Kind::rank && TypedGraph<G>) {
    if (!subject.is_value()) return false;
    const auto rank = static_cast<std::int64_t>(graph.type(subject.value).rank());
    return rank >= term.low && rank <= term.high;
  } else if constexpr (Word == Kind::dtype && TypedGraph<G>) {
    return subject.is_value() &&
           ((term.low >> static_cast<int>(graph.type(subject.value).dtype)) & 1) != 0;
  } else {
    return false;
  }
}

}  // namespace fusile::detail::matching

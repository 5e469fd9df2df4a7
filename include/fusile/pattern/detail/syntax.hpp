#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "fusile/graph/op_schema.hpp"

// A pattern type is turned into a constant tree of `Syntax`. All else works on values.
namespace fusile::detail::matching {

enum class Kind : std::uint8_t {
  // One node.
  op,
  op_class,
  any_op,
  like,
  node_test,
  // Structure.
  capture,
  all_of,
  one_of,
  negation,
  optional,
  absent,
  maybe,
  rest,
  each,
  result,
  every_result,
  out,
  together,
  siblings,
  chain,
  repeat,
  region,
  prev,
  rearranged,
  // These change how their contents are compiled, and then vanish.
  shared,
  local,
  outer,
  // Constraints on one value or attribute.
  value_test,
  constant,
  rank,
  dtype,
  shaped,
  near,
  scalar,
  ints,
  ints_of,
  axis,
  text,
  // Attributes.
  attribute,
  any_attributes,
  attributes_of,
  // What a replacement works out.
  computed,
  finding,
  // What dimension lists are parsed into.
  dim_name,
  dim_number,
  dim_any,
  dim_ellipsis,
  dim_sum,
  dim_difference,
  dim_product,
  dim_quotient,
  dim_group,
};

constexpr bool is_node(Kind kind) { return kind <= Kind::node_test; }
constexpr bool is_attribute(Kind kind) {
  return kind >= Kind::attribute && kind <= Kind::attributes_of;
}

/// What a pattern type says, apart from its children.
struct Head {
  Kind kind = Kind::all_of;
  std::string_view word;  ///< How it prints.
  std::string_view text;  ///< A name, a list of dimensions or a string.
  const OpSchema* schema = nullptr;
  std::int64_t low = 0;  ///< Bounds, an index, a class, a set of types or a flag.
  std::int64_t high = 0;
  double number = 0;
  double tolerance = 0;
  std::span<const std::int64_t> integers;
};

struct Syntax {
  const Head* head = nullptr;
  const Syntax* const* children = nullptr;
  std::size_t child_count = 0;
  // Totals over the whole tree. The last two are upper bounds.
  std::size_t size = 1;
  std::size_t tests = 0;
  std::size_t terms = 1;
  std::size_t names = 0;
};

constexpr Syntax make_syntax(const Head& head, const Syntax* const* children, std::size_t count) {
  Syntax syntax{&head, children, count};
  switch (head.kind) {
    case Kind::node_test:
    case Kind::value_test: syntax.tests = 1; break;
    case Kind::shaped:
    case Kind::ints_of:
    case Kind::rearranged:
      syntax.terms += 2 + (2 * head.text.size());
      syntax.names = 1 + (head.text.size() / 2);
      break;
    case Kind::repeat:
    case Kind::region: syntax.terms = 2; [[fallthrough]];
    case Kind::chain:
    case Kind::capture:
    case Kind::rest:
    case Kind::out: syntax.names = 1; break;
    default: break;
  }
  for (std::size_t index = 0; index < count; ++index) {
    syntax.size += children[index]->size;
    syntax.tests += children[index]->tests;
    syntax.terms += children[index]->terms;
    syntax.names += children[index]->names;
  }
  return syntax;
}

/// The type's name without its namespaces.
template <class T>
constexpr std::string_view short_name() {
  std::string_view name = __PRETTY_FUNCTION__;
  name.remove_prefix(name.find("T = ") + 4);
  name = name.substr(0, name.find_first_of(";]"));
  const std::size_t colon = name.substr(0, name.find('<')).rfind(':');
  return colon == std::string_view::npos ? name : name.substr(colon + 1);
}

/// The name of a function or a member, with its namespaces.
template <auto Function>
constexpr std::string_view full_name() {
  std::string_view name = __PRETTY_FUNCTION__;
  name.remove_prefix(name.find("Function = ") + 11);
  return name.substr(0, name.find_first_of(";]"));
}

/// Of a word that holds a function or a member. `low` is 1 if no plain name tells it from others.
constexpr Head function_head(Kind kind, std::string_view name) {
  const std::string_view word = name.substr(name.find_last_of(":&") + 1);
  const bool nameless = name.ends_with('>') || name.ends_with(')') || name.ends_with('}');
  return {
      .kind = kind, .word = nameless ? "a function" : word, .text = name, .low = nameless ? 1 : 0};
}

template <class P>
concept BuiltInForm = requires { P::head.kind; };

template <class P>
inline constexpr Head node_test_head{.kind = Kind::node_test, .word = short_name<P>()};

template <class P>
inline constexpr Syntax syntax_of = make_syntax(node_test_head<P>, nullptr, 0);
template <BuiltInForm P>
inline constexpr Syntax syntax_of<P> = make_syntax(P::head, P::children.data(), P::children.size());

/// Calls `visitor.template see<P>()` for `P` and all in it, parents first.
template <class P>
constexpr void visit_forms(auto& visitor) {
  visitor.template see<P>();
  if constexpr (BuiltInForm<P>) P::visit_children(visitor);
}

/// The base of each pattern type, which adds a `head`.
template <class... Children>
struct Form {
  static constexpr std::array<const Syntax*, sizeof...(Children)> children{&syntax_of<Children>...};
  static constexpr void visit_children([[maybe_unused]] auto& visitor) {
    (visit_forms<Children>(visitor), ...);
  }
};

}  // namespace fusile::detail::matching

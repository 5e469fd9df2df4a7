#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "fusile/pattern/match.hpp"
#include "fusile/pattern/rewriter.hpp"

// A pattern, erased: its program, and pointers to the little code that is its own.
namespace fusile::detail::matching {

/// A pattern's constant data, which does not depend on the graph.
struct Description {
  std::string_view name;
  int priority = 0;
  bool guarded = false;
  bool by_function = false;
  const Program* program = nullptr;
  const Term* terms = nullptr;
  const Capture* captures = nullptr;
  const Syntax* match = nullptr;
  const Syntax* replacement = nullptr;
};

template <class P>
inline constexpr Description description_of{P::name,
                                            P::priority,
                                            Guarded<P>,
                                            RewrittenByFunction<P>,
                                            &program_of<P>,
                                            program_of<P>.terms.data(),
                                            program_of<P>.captures.data(),
                                            &syntax_of<typename P::match>,
                                            &syntax_of<typename P::replace>};

template <MatchableGraph G>
using Values = SmallVector<typename G::Value, 8>;

template <MatchableGraph G>
struct Entry {
  using Node = typename G::Node;
  using Value = typename G::Value;
  using Test = bool (*)(const G&, Node, Value);
  using Insert = Node (*)(G&, std::span<const Value>, Attributes&&, std::size_t, Node);

  const Description* pattern = nullptr;
  const Test* tests = nullptr;  ///< By a term's ordinal, as is `inserts`.
  bool (*when)(const Bindings<G>&) = nullptr;
  const Insert* inserts = nullptr;
  void (*rewrite)(const Bindings<G>&, BuilderFor<G>&, Values<G>&) = nullptr;
};

template <class P, MatchableGraph G>
bool run_test(const G& graph, [[maybe_unused]] typename G::Node node,
              [[maybe_unused]] typename G::Value value) {
  if constexpr (requires { P::PredicateType::test(graph, value); }) {
    return P::PredicateType::test(graph, value);
  } else if constexpr (requires { P::test(graph, node); }) {
    return P::test(graph, node);
  } else {
    static_assert(sizeof(P) == 0,
                  "fusile: a type in a pattern is neither a word of the language nor a predicate "
                  "with a static test(graph, node)");
    return false;
  }
}

template <MatchableGraph G, std::size_t Size>
struct TestTable {
  std::array<typename Entry<G>::Test, Size> table{};
  std::size_t count = 0;

  template <class P>
  constexpr void see() {
    if constexpr (syntax_of<P>.head->kind == Kind::node_test ||
                  syntax_of<P>.head->kind == Kind::value_test) {
      table[count] = run_test<P, G>;
    }
    ++count;
  }
};

template <class Op, MatchableGraph G>
typename G::Node insert_node(G& graph, std::span<const typename G::Value> operands,
                             Attributes&& attributes, std::size_t results,
                             typename G::Node replaced) {
  return graph.template insert<Op>(operands, std::move(attributes), results, replaced);
}

template <MatchableGraph G, std::size_t Size>
struct InsertTable {
  std::array<typename Entry<G>::Insert, Size> table{};
  std::size_t count = 0;

  template <class P>
  constexpr void see() {
    if constexpr (requires { typename P::OperatorType; }) {
      table[count] = insert_node<typename P::OperatorType, G>;
    }
    ++count;
  }
};

template <class Table, class P>
constexpr auto fill_table() {
  Table table;
  visit_forms<P>(table);
  return table.table;
}

template <template <class, std::size_t> class Table, class P, MatchableGraph G>
inline constexpr auto table_of = fill_table<Table<G, syntax_of<P>.size>, P>();

template <class P, MatchableGraph G>
bool run_guard(const Bindings<G>& bindings) {
  const pattern::Match<P, G> match(bindings);
  constexpr bool callable = requires {
    { P::when(match) } -> std::convertible_to<bool>;
  };
  static_assert(callable,
                "fusile: `when` must be a static function that takes the match and "
                "returns bool");
  if constexpr (callable) {
    return P::when(match);
  } else {
    return false;
  }
}

template <MatchableGraph G, class Made>
void collect_values(const Made& made, Values<G>& values) {
  if constexpr (std::convertible_to<Made, typename G::Value>) {
    values.push_back(made);
  } else if constexpr (requires { made.has_value(); }) {
    if (made.has_value()) collect_values<G>(*made, values);
  } else {
    static_assert(
        requires { made.begin(); },
        "fusile: `rewrite` must return a value, a range of values, or an optional one");
    for (const auto& value : made) values.push_back(value);
  }
}

template <class P, MatchableGraph G>
void run_rewrite(const Bindings<G>& bindings, BuilderFor<G>& builder, Values<G>& values) {
  const pattern::Match<P, G> match(bindings);
  constexpr bool callable = requires { P::rewrite(match, builder); };
  static_assert(callable,
                "fusile: `rewrite` must be a static function that takes the match and a builder");
  if constexpr (callable) collect_values<G>(P::rewrite(match, builder), values);
}

/// What matching needs of `P`.
template <class P, MatchableGraph G>
constexpr Entry<G> matching_entry() {
  constexpr Needs needs = program_of<P>.needs;
  static_assert(!needs.types || TypedGraph<G>,
                "fusile: the pattern constrains types, but the graph's adapter has no type(value)");
  static_assert(
      !needs.constants || GraphWithConstants<G>,
      "fusile: the pattern has constants, but the graph's adapter has no constant(value)");
  static_assert(!needs.attributes || GraphWithAttributes<G>,
                "fusile: the pattern has attributes, but the graph's adapter has no "
                "attributes(node)");
  Entry<G> entry{&description_of<P>};
  if constexpr (syntax_of<typename P::match>.tests != 0) {
    entry.tests = table_of<TestTable, typename P::match, G>.data();
  }
  if constexpr (Guarded<P>) entry.when = run_guard<P, G>;
  return entry;
}

template <class P, MatchableGraph G>
constexpr Entry<G> rewriting_entry() {
  Entry<G> entry = matching_entry<P, G>();
  if constexpr (EditableGraph<G> && RewrittenByFunction<P>) {
    entry.rewrite = run_rewrite<P, G>;
  } else if constexpr (EditableGraph<G> && !std::is_void_v<typename P::replace>) {
    entry.inserts = table_of<InsertTable, typename P::replace, G>.data();
  }
  return entry;
}

}  // namespace fusile::detail::matching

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

template <class P>
inline constexpr Description description_of{P::name,
                                            P::priority,
                                            Guarded<P>,
                                            RewrittenByFunction<P>,
                                            &program_of<P>,
                                            program_of<P>.terms.data(),
                                            program_of<P>.captures.data(),
                                            &syntax_of<typename P::match>,
                                            &syntax_of<typename P::replace>,
                                            P::listed_kind};

/// Stands in for an observer, which is told of each miss and how deep the search then was.
struct Unobserved {};

template <MatchableGraph G, class Observer>
class SearchState;

template <MatchableGraph G>
struct Entry {
  using Node = typename G::Node;
  using Value = typename G::Value;
  using Test = bool (*)(const G&, Node, Value);

  const Description* pattern = nullptr;
  const Test* tests = nullptr;  ///< By a term's ordinal.
  /// Goes on to the `Next` if the guard holds.
  bool (*when)(Bindings<G>&, Next) = nullptr;
  /// A rule's generated matcher; null if the tree alone decides it.
  bool (*match)(SearchState<G, Unobserved>&, const Entry&, Node, Next) = nullptr;
  /// That of a scope or a stride, for one of its steps.
  bool (*match_step)(SearchState<G, Unobserved>&, Index, Node, Next) = nullptr;
  /// Gives no values if it declines.
  void (*rewrite)(const Bindings<G>&, Site<G>&, Values<G>&) = nullptr;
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

template <class P, MatchableGraph G>
inline constexpr auto tests_of = [] {
  TestTable<G, syntax_of<P>.size> tests;
  visit_forms<P>(tests);
  return tests.table;
}();

template <class P, MatchableGraph G>
bool run_guard(Bindings<G>& bindings, Next next) {
  const pattern::Match<P, G> match(bindings);
  if constexpr (requires { P::when(match).has_value(); }) {
    const auto found = P::when(match);
    if (!found.has_value()) return false;
    bindings.finding = &*found;
    return next();
  } else if constexpr (requires {
                         { P::when(match) } -> std::convertible_to<bool>;
                       }) {
    return P::when(match) && next();
  } else {
    static_assert(sizeof(P) == 0,
                  "fusile: `when` must be a static function that takes the match and "
                  "returns bool or a std::optional");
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
void run_rewrite(const Bindings<G>& bindings, Site<G>& site, Values<G>& values) {
  BuilderFor<G>& builder = site.builder();
  const pattern::Match<P, G> match(bindings);
  constexpr bool callable = requires { P::rewrite(match, builder); };
  static_assert(callable,
                "fusile: `rewrite` must be a static function that takes the match and a builder");
  if constexpr (callable) collect_values<G>(P::rewrite(match, builder), values);
}

}  // namespace fusile::detail::matching

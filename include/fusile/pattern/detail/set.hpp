#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include "fusile/pattern/detail/generated_matcher.hpp"
#include "fusile/pattern/detail/generated_rewriter.hpp"
#include "fusile/pattern/detail/shadowing.hpp"
#include "fusile/pattern/detail/tree_walk.hpp"

namespace fusile::detail::matching {

template <class... Patterns>
struct List {};

/// Splices nested sets into one list.
template <class Done, class... Rest>
struct Splice {
  using type = Done;
};
template <class... Done, class... Next, class... Rest>
struct Splice<List<Done...>, List<Next...>, Rest...> : Splice<List<Done..., Next...>, Rest...> {};

template <class P>
struct MembersOf {
  using type = List<P>;
};
template <class P>
  requires requires { typename P::Members; }
struct MembersOf<P> {
  using type = typename P::Members;
};

template <std::size_t Size>
constexpr bool all_true(const std::array<bool, Size>& flags) {
  for (const bool flag : flags) {
    if (!flag) return false;
  }
  return true;
}

/// A flat list is taken as it is: splicing recurses once for each member.
template <bool Flat, class... Members>
struct Flattened {
  using type = List<Members...>;
};
template <class... Members>
struct Flattened<false, Members...> : Splice<List<>, typename MembersOf<Members>::type...> {};

/// A stable insertion sort, which is linear when priorities are equal.
template <std::size_t Size>
constexpr auto by_priority(const std::array<const Description*, Size>& patterns) {
  std::array<Index, Size> order{};
  for (std::size_t next = 0; next < Size; ++next) {
    std::size_t place = next;
    for (; place > 0 && patterns[order[place - 1]]->priority < patterns[next]->priority; --place) {
      order[place] = order[place - 1];
    }
    order[place] = static_cast<Index>(next);
  }
  return order;
}

template <class P>
inline constexpr Footprint footprint = footprint_of(description_of<P>);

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
    entry.tests = tests_of<typename P::match, G>.data();
  }
  if constexpr (Guarded<P>) entry.when = run_guard<P, G>;
  if constexpr (program_of<P>.kind != pattern::PatternKind::rule) {
    entry.match_step = GeneratedMatcher<P, G>::run_step;
  } else if constexpr (!outline_of<P>.exact) {
    entry.match = GeneratedMatcher<P, G>::run;
  }
  return entry;
}

template <class P, MatchableGraph G>
constexpr Entry<G> rewriting_entry() {
  Entry<G> entry = matching_entry<P, G>();
  constexpr const auto& program = program_of<P>;
  if constexpr (!EditableGraph<G> || outline_of<P>.count == 0) {
  } else if constexpr (RewrittenByFunction<P>) {
    entry.rewrite = run_rewrite<P, G>;
  } else if constexpr (only_rewires(program, program.terms.data(), program.captures.data())) {
    entry.rewrite = rewire<typename P::replace::OperatorType, G>;
  } else {
    entry.rewrite = GeneratedRewriter<P, G>::run;
  }
  return entry;
}

// These take the list apart. Their callers are keyed on the user's own short type.

template <class... Patterns>
constexpr std::array<const Description*, sizeof...(Patterns)> describe(List<Patterns...> /*list*/) {
  return {&description_of<Patterns>...};
}

template <class... Patterns>
constexpr std::array<const Outline*, sizeof...(Patterns)> outline(List<Patterns...> /*list*/) {
  return {&outline_of<Patterns>...};
}

template <MatchableGraph G, class... Patterns>
constexpr std::array<Entry<G>, sizeof...(Patterns)> matching_entries(List<Patterns...> /*list*/) {
  return {matching_entry<Patterns, G>()...};
}

template <MatchableGraph G, class... Patterns>
constexpr std::array<Entry<G>, sizeof...(Patterns)> rewriting_entries(List<Patterns...> /*list*/) {
  return {rewriting_entry<Patterns, G>()...};
}

template <class... Patterns>
constexpr Diagnosis first_conflict(List<Patterns...> list) {
  const auto patterns = describe(list);
  const auto order = by_priority(patterns);
  const std::array<Footprint, sizeof...(Patterns)> footprints{footprint<Patterns>...};
  for (std::size_t place = 1; place < patterns.size(); ++place) {
    const Diagnosis found = find_conflict(patterns.data(), footprints.data(), order.data(), place);
    if (found.mistake != Mistake::none) return found;
  }
  return {};
}

/// Stops the build at a mistake in any pattern, or in how they combine.
template <class... Patterns>
constexpr bool validate_set(List<Patterns...> /*list*/) {
  constexpr bool sound = all_true<sizeof...(Patterns)>({validate<Patterns>()...});
  constexpr Diagnosis found = sound ? first_conflict(List<Patterns...>{}) : Diagnosis{};
  if constexpr (found.mistake != Mistake::none) {
    return Report<found.mistake, void, Culprit<found.culprit.size()>(found.culprit)>::done;
  } else {
    return true;
  }
}

template <class T, std::size_t Size>
constexpr std::array<T, Size> permuted(const std::array<T, Size>& items,
                                       const std::array<Index, Size>& order) {
  std::array<T, Size> result{};
  for (std::size_t place = 0; place < Size; ++place) result[place] = items[order[place]];
  return result;
}

/// All that is known of a set at compile time. Patterns are numbered by priority.
template <class Set>
struct CompiledSet {
  static constexpr typename Set::Members members{};
  static constexpr auto order = by_priority(describe(members));
  static constexpr auto outlines = outline(members);
  static constexpr TreeSize bound = bound_tree(outlines.data(), outlines.size());
  static constexpr auto tree =
      merge_tree<bound.branches, bound.leaves>(outlines.data(), order.data(), order.size());

  static constexpr auto operators = [] {
    std::array<std::uint64_t, tree.operator_count> fingerprints{};
    for (std::size_t at = 0; at < fingerprints.size(); ++at) fingerprints[at] = tree.operators[at];
    return fingerprints;
  }();

  static constexpr const auto& leaves = tree.leaves;

  template <MatchableGraph G>
  static constexpr auto for_matching = permuted(matching_entries<G>(members), order);
  template <MatchableGraph G>
  static constexpr auto for_rewriting = permuted(rewriting_entries<G>(members), order);
};

}  // namespace fusile::detail::matching

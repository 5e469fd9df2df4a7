#pragma once

#include <benchmark/benchmark.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "fusile/testing/pattern_benchmark.hpp"

// What each contestant must do before it is timed, and how it is timed.
namespace fusile::bench {

/// For each node in order, 1 + the first rule that matches there, or 0.
using Matches = std::vector<std::size_t>;
/// How often each rule was applied.
using Counts = std::vector<std::size_t>;

/// What fusile does to a graph with a set of rules.
struct Expected {
  Matches matches;
  Counts applied;
  std::uint64_t digest = 0;  ///< Of the rewritten graph, for the real rules.
};

inline void require_agreement(bool agrees, const std::string& contestant) {
  if (!agrees) detail::fail(ErrorKind::bad_rule, contestant, " does not agree with fusile");
}

inline Counts counts_of(const pattern::Statistics& statistics) {
  Counts counts;
  for (const pattern::PatternCount& count : statistics) counts.push_back(count.applied);
  return counts;
}

// A contestant's `with_matcher(use)` sets a matcher up, on the clock, and calls `use(first)`, where
// `first(node)` gives an element of `Matches`.

template <pattern::SetOfPatterns Set, MatchableGraph G>
void with_matcher(const G& graph, const auto& use) {
  pattern::Matcher<Set, G> matcher(graph);
  use([&](typename G::Node node) { return matcher.first(node).value_or(-1) + 1; });
}

[[gnu::noinline]] void find_matches(const auto& nodes, const auto& matcher, Matches& found) {
  matcher([&](const auto& first) {
    std::size_t* next = found.data();
    for (const auto node : nodes) *next++ = first(node);
  });
}

Matches matches_of(const auto& nodes, const auto& matcher) {
  Matches found(nodes.size());
  find_matches(nodes, matcher, found);
  return found;
}

void add_matching(const std::string& name, const auto& nodes, const Matches& expected,
                  const auto& matcher) {
  require_agreement(matches_of(nodes, matcher) == expected, name);
  benchmark::RegisterBenchmark(name.c_str(), [nodes, matcher](benchmark::State& state) {
    Matches found(nodes.size());
    for ([[maybe_unused]] const auto iteration : state) find_matches(nodes, matcher, found);
    testing::report_per_node(state, found.size());
  });
}

/// Times `run(ir)` on what `make()` gives, which is neither made nor destroyed on the clock.
void add_rewriting(const std::string& name, std::size_t nodes, const auto& make, const auto& run) {
  const auto timed = [nodes, make, run](benchmark::State& state) {
    auto ir = make();
    for ([[maybe_unused]] const auto iteration : state) run(ir);
    testing::report_per_node(state, nodes);
  };
  benchmark::RegisterBenchmark(name.c_str(), timed)->Iterations(1);
}

}  // namespace fusile::bench

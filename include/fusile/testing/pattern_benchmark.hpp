#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "fusile/pattern/matcher.hpp"
#include "fusile/pattern/rewrite.hpp"
#include "fusile/pattern/scopes.hpp"

namespace fusile::detail {

template <template <class...> class List, class... Patterns>
constexpr bool has_kind(List<Patterns...> /*members*/, pattern::PatternKind kind) {
  const std::array<pattern::PatternKind, sizeof...(Patterns)> kinds{Patterns::kind...};
  return std::find(kinds.begin(), kinds.end(), kind) != kinds.end();
}

template <class Set, pattern::PatternKind Kind>
concept SetWith = has_kind(typename Set::Members{}, Kind);

}  // namespace fusile::detail

// Times a pattern set on a graph with Google Benchmark; see examples/benchmark_patterns.cpp. Each
// benchmark reports `per_node`, in seconds, and how many `matches` or `rewrites` there were.
namespace fusile::testing {

/// Sets the counter `per_node`, for a benchmark of your own.
inline void report_per_node(benchmark::State& state, std::size_t nodes) {
  state.counters["per_node"] = {
      static_cast<double>(nodes),
      benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}

/// Times `matches(node)` over all of `nodes`.
void time_matching(benchmark::State& state, const auto& nodes, const auto& matches) {
  std::size_t found = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    std::size_t count = 0;
    for (const auto node : nodes) count += matches(node) ? 1 : 0;
    found = count;
    benchmark::DoNotOptimize(found);
  }
  state.counters["matches"] = static_cast<double>(found);
  report_per_node(state, nodes.size());
}

/// Registers a benchmark that seeks the first rule of `Set` at each node. `graph` must outlive it.
template <pattern::SetOfPatterns Set, MatchableGraph G>
benchmark::internal::Benchmark* benchmark_matching(const std::string& name, const G& graph) {
  static_assert(detail::SetWith<Set, pattern::PatternKind::rule>,
                "fusile: the set has no rule to time; use benchmark_scopes or benchmark_strides");
  return benchmark::RegisterBenchmark(name.c_str(), [&graph](benchmark::State& state) {
    pattern::Matcher<Set, G> matcher(graph);
    time_matching(state, graph.sorted_nodes(), [&](typename G::Node node) {
      const auto rule = matcher.first(node);
      benchmark::DoNotOptimize(rule.value_or(0));
      return rule.has_value();
    });
  });
}

/// Registers one that rewrites to a fixed point. Each run has a fresh graph from `make()`, which is
/// neither made nor destroyed on the clock.
template <std::invocable Make, EditableGraph G = std::invoke_result_t<Make>>
benchmark::internal::Benchmark* benchmark_rewriting(const std::string& name,
                                                    detail::matching::ListFor<G> patterns,
                                                    Make make) {
  const auto is_rule = [](const auto& info) { return info.kind == pattern::PatternKind::rule; };
  if (std::none_of(patterns.patterns().begin(), patterns.patterns().end(), is_rule)) {
    detail::fail(ErrorKind::bad_argument, "benchmark ", name, " has no rule to rewrite with");
  }
  const auto run = [patterns = std::move(patterns), make](benchmark::State& state) {
    std::size_t nodes = 0;
    std::size_t rewrites = 0;
    for ([[maybe_unused]] const auto iteration : state) {
      state.PauseTiming();
      {
        G graph = make();
        nodes = graph.sorted_nodes().size();
        state.ResumeTiming();
        const pattern::Statistics counts = pattern::rewrite(graph, patterns);
        state.PauseTiming();
        rewrites = 0;
        for (const pattern::PatternCount& count : counts) rewrites += count.applied;
      }
      state.ResumeTiming();
    }
    state.counters["rewrites"] = static_cast<double>(rewrites);
    report_per_node(state, nodes);
  };
  return benchmark::RegisterBenchmark(name.c_str(), run);
}

/// Registers one that seeks the longest scope of `Set` at each node, with every node free.
template <pattern::SetOfPatterns Set, MatchableGraph G>
benchmark::internal::Benchmark* benchmark_scopes(const std::string& name, const G& graph) {
  static_assert(detail::SetWith<Set, pattern::PatternKind::scope>,
                "fusile: the set has no scope to time");
  return benchmark::RegisterBenchmark(name.c_str(), [&graph](benchmark::State& state) {
    pattern::ScopeFinder<G> finder(graph, Set{});
    const auto always = [](const auto&...) { return true; };
    time_matching(state, graph.sorted_nodes(),
                  [&](typename G::Node node) { return finder.offer(node, always, always); });
  });
}

/// Registers one that finds the runs of each stride of `Set`, with the nodes in their sorted order.
template <pattern::SetOfPatterns Set, MatchableGraph G>
benchmark::internal::Benchmark* benchmark_strides(const std::string& name, const G& graph) {
  static_assert(detail::SetWith<Set, pattern::PatternKind::stride>,
                "fusile: the set has no stride to time");
  return benchmark::RegisterBenchmark(name.c_str(), [&graph](benchmark::State& state) {
    const pattern::PatternList<G> patterns = Set{};
    pattern::ScopeFinder<G> finder(graph, patterns);
    const auto sorted = graph.sorted_nodes();
    const std::vector<typename G::Node> schedule(sorted.begin(), sorted.end());
    std::size_t runs = 0;
    for ([[maybe_unused]] const auto iteration : state) {
      runs = 0;
      for (const pattern::PatternInfo& info : patterns.patterns()) {
        if (info.kind == pattern::PatternKind::stride) runs += finder.runs(info, schedule).size();
      }
    }
    state.counters["matches"] = static_cast<double>(runs);
    report_per_node(state, schedule.size());
  });
}

/// All that the set has, for a graph that can be copied: `name/match` and `name/rewrite` for its
/// rules, `name/scopes` and `name/strides`.
template <pattern::SetOfPatterns Set, EditableGraph G>
  requires std::copyable<G>
void benchmark_patterns(const std::string& name, const G& graph) {
  using Kind = pattern::PatternKind;
  if constexpr (detail::SetWith<Set, Kind::rule>) {
    benchmark_matching<Set>(name + "/match", graph);
    benchmark_rewriting(name + "/rewrite", Set{}, [&graph] { return graph; });
  }
  if constexpr (detail::SetWith<Set, Kind::scope>) benchmark_scopes<Set>(name + "/scopes", graph);
  if constexpr (detail::SetWith<Set, Kind::stride>)
    benchmark_strides<Set>(name + "/strides", graph);
}

}  // namespace fusile::testing

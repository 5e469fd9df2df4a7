#pragma once

#include <benchmark/benchmark.h>

#include <concepts>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "fusile/pattern/matcher.hpp"
#include "fusile/pattern/rewrite.hpp"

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

/// Both, as `name/match` and `name/rewrite`, for a graph that can be copied.
template <pattern::SetOfPatterns Set, EditableGraph G>
  requires std::copyable<G>
void benchmark_patterns(const std::string& name, const G& graph) {
  benchmark_matching<Set>(name + "/match", graph);
  benchmark_rewriting(name + "/rewrite", Set{}, [&graph] { return graph; });
}

}  // namespace fusile::testing

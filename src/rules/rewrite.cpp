#include "fusile/rules/rewrite.hpp"

#include "fusile/graph/fold.hpp"
#include "fusile/pattern/rewrite.hpp"

namespace fusile {
namespace {

/// A pass that is no pattern, with its switch and its count.
struct Pass {
  pattern::PatternCount count;
  std::size_t (*work)(Graph&);
  bool enabled = true;

  /// Whether it changed the graph.
  bool run(Graph& graph) {
    const std::size_t removed = enabled ? work(graph) : 0;
    count.matched = count.applied += removed;
    return removed != 0;
  }
};

void add_counts(pattern::Statistics& total, const pattern::Statistics& more) {
  for (std::size_t rule = 0; rule < total.size(); ++rule) {
    total[rule].matched += more[rule].matched;
    total[rule].applied += more[rule].applied;
  }
}

}  // namespace

pattern::PatternList<Graph> builtin_rules() {
  static const pattern::PatternList<Graph> all =
      rules::simplification_rules() + rules::attention_rules() + rules::normalization_rules() +
      rules::elementwise_rules() + rules::layer_rules() + rules::quantized_rules() +
      rules::packed_rules() + rules::spelling_rules();
  return all;
}

pattern::PatternList<Graph> builtin_training_rules() {
  static const pattern::PatternList<Graph> all = builtin_rules() + rules::training_rules();
  return all;
}

Optimized optimize(Graph graph, pattern::PatternList<Graph> patterns,
                   const OptimizeOptions& settings) {
  Pass repeats{{std::string(common_subexpressions_pass)}, merge_common_subexpressions};
  Pass dead_code{{std::string(dead_code_pass)}, erase_dead_nodes};
  for (const std::string& name : settings.disabled) {
    if (name == repeats.count.name) {
      repeats.enabled = false;
    } else if (name == dead_code.count.name) {
      dead_code.enabled = false;
    } else {
      patterns.disable(name);
    }
  }

  dead_code.run(graph);
  const std::size_t unfolded = graph.node_count();
  detail::fold_all(graph);
  if (graph.node_count() != unfolded) dead_code.run(graph);
  repeats.run(graph);
  const pattern::RewriteOptions options{.on_applied = settings.on_applied};
  pattern::Statistics statistics = pattern::rewrite(graph, patterns, options);
  while (repeats.run(graph)) add_counts(statistics, pattern::rewrite(graph, patterns, options));
  statistics.insert(statistics.end(), {repeats.count, dead_code.count});
  return {std::move(graph), std::move(statistics)};
}

}  // namespace fusile

#include "fusile/rules/rewrite.hpp"

#include <optional>
#include <range/v3/algorithm/any_of.hpp>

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

/// The node's attributes with each nested graph rewritten, if that changes any.
std::optional<Attributes> with_rewritten_bodies(const Attributes& given,
                                                const pattern::PatternList<Graph>& patterns,
                                                const OptimizeOptions& settings,
                                                pattern::Statistics& statistics) {
  std::optional<Attributes> changed;
  for (const auto& [name, value] : given) {
    if (value.kind() != AttributeKind::graph) continue;
    try {
      Optimized body = optimize(given.graph(name), patterns, settings);
      add_counts(statistics, body.statistics);
      if (body.graph.node_count() == given.graph(name).node_count() &&
          body.graph.node_limit() == given.graph(name).node_limit())
        continue;
      if (!changed) changed = given;
      changed->set(name, std::make_shared<const Graph>(std::move(body.graph)));
    } catch (const Error& error) {
      // A body may never run, so its fault counts only if it does.
      if (error.kind() != ErrorKind::bad_graph && error.kind() != ErrorKind::bad_argument) throw;
    }
  }
  return changed;
}

void rewrite_bodies(Graph& graph, const pattern::PatternList<Graph>& patterns,
                    const OptimizeOptions& settings, pattern::Statistics& statistics) {
  bool any = false;
  for (const NodeId node : graph.sorted_nodes()) {
    if (graph.op(node).op_class != OpClass::control) continue;
    auto changed = with_rewritten_bodies(graph.attributes(node), patterns, settings, statistics);
    if (!changed) continue;
    const NodeId heir = graph.add_node(graph.op(node), graph.operands(node), std::move(*changed),
                                       graph.result_count(node));
    graph.inherit(heir, node);
    for (std::size_t index = 0; index < graph.result_count(node); ++index)
      graph.replace_all_uses(graph.result(node, index), graph.result(heir, index));
    graph.erase(node);
    any = true;
  }
  // Sizes that the data decides have new symbols.
  if (any) detail::fold_all(graph);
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
  const auto nests = [](const OpInfo* op) { return op->op_class == OpClass::control; };
  if (ranges::any_of(graph.operators(), nests))
    rewrite_bodies(graph, patterns, settings, statistics);
  return {std::move(graph), std::move(statistics)};
}

}  // namespace fusile

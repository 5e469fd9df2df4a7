// Where each pattern applied, and where it nearly did.
#include <algorithm>
#include <optional>
#include <unordered_set>
#include <utility>

#include "../compile/misses.hpp"
#include "findings.hpp"
#include "fusile/legalize/legalize.hpp"

#include "fusile/rules/rewrite.hpp"

namespace fusile::detail::reporting {
namespace {

/// The graph as a rule finds it at the end of its turn. Rules come by falling priority.
class RuleTurns {
 public:
  RuleTurns(const Graph& source, const Compilation& compilation)
      : source_(source), compilation_(compilation) {}

  const Graph& graph_for(const pattern::PatternInfo& rule) {
    if (priority_ == rule.priority) return graph_;
    OptimizeOptions settings{compilation_.options.disabled};
    for (const pattern::PatternInfo& later : compilation_.patterns.patterns()) {
      if (later.priority < rule.priority) settings.disabled.emplace_back(later.name);
    }
    priority_ = rule.priority;
    return graph_ = optimize(source_, compilation_.patterns, settings).graph;
  }

 private:
  const Graph& source_;
  const Compilation& compilation_;
  std::optional<int> priority_;
  Graph graph_;
};

std::vector<Site> kernels_made_by(const pattern::PatternInfo& info, const PatternCount& count,
                                  const Findings& findings) {
  std::vector<Site> hits;
  for (std::size_t kernel = 0; kernel < findings.kernels.size(); ++kernel) {
    const Task& task = findings.task_of(kernel);
    const bool made = info.kind == pattern::PatternKind::scope
                          ? task.pattern == info.name
                          : count.applied > 0 && task.slices > 1;
    if (made) hits.push_back({task.name, findings.after[kernel].twins});
  }
  return hits;
}

void add_misses(const Graph& graph, const pattern::PatternList<Graph>& patterns,
                std::span<const RefusedScope> refused, const Findings& findings,
                PatternStory& story) {
  constexpr std::size_t most_misses = 200;
  std::unordered_set<std::size_t> taken;
  for (const Site& hit : story.hits) taken.insert(hit.nodes.begin(), hit.nodes.end());
  for (auto& miss : misses_of(graph, patterns, story.count.name, refused)) {
    const std::string name =
        graph.name(miss.node).empty() ? graph.label(miss.node) : std::string(graph.name(miss.node));
    Indices nodes = findings.find_nodes({name});
    if (nodes.empty()) nodes = findings.find_nodes(graph.origins(miss.node));
    if (!nodes.empty() && taken.contains(nodes.front())) continue;
    if (story.miss_count++ < most_misses)
      story.misses.push_back({name, std::move(nodes), std::move(miss.reason)});
  }
}

}  // namespace

void follow_patterns(const Graph& graph, const Compilation& compilation, const Observed& observed,
                     Findings& findings) {
  const Grouping& grouping = observed.groupings().back();
  const Graph& legal = grouping.draft->graph;
  for (const NodeId node : legal.sorted_nodes()) {
    if (!is_virtual(legal, node)) continue;
    for (const std::size_t origin : findings.find_nodes(legal.origins(node)))
      findings.before[origin].is_view = true;
  }

  RuleTurns turns(graph, compilation);
  for (const pattern::PatternInfo& info : compilation.patterns.patterns()) {
    PatternStory story{
        {std::string(info.name)}, std::string(to_string(info.kind)), to_string(info), info.enabled};
    for (const PatternCount& count : findings.program.summary().patterns) {
      if (count.name == info.name) story.count = count;
    }
    const bool is_rule = info.kind == pattern::PatternKind::rule;
    const bool rewrites = is_rule || info.kind == pattern::PatternKind::legal_rule;
    if (!rewrites) story.hits = kernels_made_by(info, story.count, findings);
    for (const std::string& root : observed.roots_of(info.name))
      story.hits.push_back({root, findings.find_nodes({root})});
    if (info.enabled)
      add_misses(is_rule ? turns.graph_for(info) : legal, compilation.patterns, grouping.refused,
                 findings, story);
    findings.patterns.push_back(std::move(story));
  }
  const std::vector<std::string>& disabled = compilation.options.disabled;
  for (const PatternCount& count : findings.program.summary().patterns) {
    if (compilation.patterns.find(count.name) != nullptr) continue;
    const bool enabled = std::find(disabled.begin(), disabled.end(), count.name) == disabled.end();
    findings.patterns.push_back({count, "pass", "It counts the nodes that it removes.", enabled});
  }
}

}  // namespace fusile::detail::reporting

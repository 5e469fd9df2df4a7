#include "explain.hpp"

#include <algorithm>
#include <set>

#include "../compile/misses.hpp"
#include "../compile/pipeline.hpp"
#include "fusile/compile/detail/spelling.hpp"
#include "fusile/rules/rewrite.hpp"

namespace fusile::driver {
namespace {

using detail::join_text;
using detail::Json;
using Table = std::vector<std::vector<std::string>>;
using Patterns = pattern::PatternList<Graph>;

/// What became of one pattern.
struct Story {
  /// The graph that the pattern was tried on, after the rewrites that come before it.
  Graph graph;
  /// For each application, the nodes that it is known by.
  std::vector<std::vector<std::string>> applied;
  /// Why a node that matches may still be left out.
  std::string_view refusal;
  std::vector<RefusedScope> refused_scopes;
  /// The shapes that were made up, for inputs that had none.
  std::vector<std::string> assumed;
};

Story story_of_rule(const Compilation& chosen, const Graph& graph,
                    const pattern::PatternInfo& rule) {
  const Patterns& patterns = chosen.patterns;
  Story story{.refusal = "the rule matches, but is turned off"};
  OptimizeOptions settings{chosen.options.disabled};
  OptimizeOptions observed = settings;
  observed.on_applied = [&](std::string_view name, std::string_view root) {
    if (name == rule.name) story.applied.push_back({std::string(root)});
  };
  (void)optimize(graph, patterns, observed);
  // The driver goes from the outputs back.
  std::reverse(story.applied.begin(), story.applied.end());
  for (const pattern::PatternInfo& later : patterns.patterns()) {
    if (later.priority < rule.priority) settings.disabled.emplace_back(later.name);
  }
  story.graph = optimize(graph, patterns, settings).graph;
  return story;
}

/// The model at its own sizes, or else at usual ones.
struct SizedModel {
  SizedModel(const LoadedModel& model, Compilation& chosen) {
    std::optional<Graph> sized = detail::at_usual_sizes(model.graph);
    if (!sized) require_static_shapes(model.graph);
    graph = std::move(sized).value_or(model.graph);
    for (const ValueId input : graph.inputs()) {
      if (!is_static(model.graph.type(input).shape))
        assumed.push_back(join_text(graph.name(input), " as ", graph.type(input).shape));
    }
    // The graph's symbols are bound already.
    chosen.options.bindings = {.shapes = model.bindings.shapes, .inputs = model.bindings.inputs};
  }

  Graph graph;
  std::vector<std::string> assumed;  ///< The shapes that were made up.
};

Story story_of_plan(Compilation chosen, const LoadedModel& model,
                    const pattern::PatternInfo& info) {
  const SizedModel sized(model, chosen);
  Story story{.assumed = sized.assumed};
  chosen.options.passes.on_rule = [&](std::string_view name, std::string_view root) {
    if (name == info.name) story.applied.insert(story.applied.begin(), {std::string(root)});
  };
  const Grouping grouping =
      stage::group(stage::legalize(stage::rewrite(sized.graph, chosen), chosen), chosen);
  story.graph = grouping.draft->graph;
  story.refusal = "the rule matches, but is turned off";
  if (info.kind == pattern::PatternKind::scope) {
    story.refusal = "it matches, but another scope took the nodes, or they are not on the cores";
    story.refused_scopes = grouping.refused;
    for (const FusedScope& scope : grouping.scopes) {
      if (scope.pattern != info.name) continue;
      std::vector<std::string>& names = story.applied.emplace_back();
      for (const NodeId node : scope.nodes) names.push_back(story.graph.label(node));
    }
  } else if (info.kind == pattern::PatternKind::stride) {
    story.refusal = "it could be sliced, but at these sizes that saves no traffic";
    const Program program =
        stage::place(stage::tile(stage::order(grouping, chosen), chosen), chosen);
    const auto count =
        std::ranges::find(program.summary().patterns, info.name, &PatternCount::name);
    if (count == program.summary().patterns.end() || count->applied == 0) return story;
    for (const Task& task : program.tasks()) {
      if (task.slices == 1 || task.slice != 0) continue;
      std::vector<std::string>& names = story.applied.emplace_back(1, task.name);
      std::remove_copy(task.origins.begin(), task.origins.end(), back_inserter(names), task.name);
    }
  }
  return story;
}

/// The node of that name, or else the last that stands for it.
NodeId find_node(const Graph& graph, const std::string& name) {
  const std::vector<NodeId> nodes = graph.sorted_nodes();
  NodeId heir = NodeId::none;
  for (const NodeId node : nodes) {
    if (graph.name(node) == name) heir = node;
  }
  for (auto node = nodes.rbegin(); node != nodes.rend() && heir == NodeId::none; ++node) {
    const std::vector<std::string> origins = graph.origins(*node);
    if (std::find(origins.begin(), origins.end(), name) != origins.end()) heir = *node;
  }
  return heir;
}

/// Keeps of `story.applied` what concerns the one node, and returns its miss if that is nothing.
Table narrow_to_node(Story& story, const Patterns& patterns, std::string_view pattern,
                     const std::string& name) {
  const NodeId node = find_node(story.graph, name);
  const std::string heir = node == NodeId::none ? name : story.graph.label(node);
  // A rule is listed under its root, whose name the heir need not bear.
  std::vector<std::string> aliases{name, heir};
  if (node != NodeId::none &&
      patterns.find(pattern)->description->program->kind == pattern::PatternKind::rule) {
    for (std::string& origin : story.graph.origins(node)) aliases.push_back(std::move(origin));
  }
  std::erase_if(story.applied, [&](const std::vector<std::string>& names) {
    return std::find_first_of(names.begin(), names.end(), aliases.begin(), aliases.end()) ==
           names.end();
  });
  if (!story.applied.empty()) return {};
  if (node == NodeId::none) return {{name, "it was folded or dropped before the pattern's turn"}};
  auto found = pattern::explain(story.graph, patterns, pattern, node);
  if (found.matched) found.reason = story.refusal;
  for (const RefusedScope& scope : story.refused_scopes) {
    if (scope.pattern == pattern && scope.anchor == node) found = detail::miss_of(scope);
  }
  return {{name, join_text(heir == name ? "" : join_text("it became part of ", heir, "; "),
                           found.reason)}};
}

/// Rows of a node and its reason, the nearest first.
Table misses_of(const Story& story, const Patterns& patterns, std::string_view pattern) {
  std::set<std::string_view> taken;
  for (const auto& names : story.applied) taken.insert(names.begin(), names.end());
  Table misses;
  for (const auto& miss : detail::misses_of(story.graph, patterns, pattern, story.refused_scopes)) {
    const std::string name = story.graph.label(miss.node);
    if (!taken.contains(name)) misses.push_back({name, miss.reason});
  }
  return misses;
}

}  // namespace

PlanStory explain_whole_plan(const Settings& settings, const LoadedModel& model,
                             const std::optional<std::string>& node) {
  Compilation chosen = settings.compilation();
  const SizedModel sized(model, chosen);
  PlanExplanation why = explain_plan(sized.graph, chosen);
  if (node) {
    std::erase_if(why.refusals, [&](const auto& refusal) { return refusal.node != node; });
    std::erase_if(why.kernels, [&](const auto& kernel) { return kernel.task != node; });
    if (why.refusals.empty() && why.kernels.empty())
      detail::fail(ErrorKind::bad_argument, "no kernel on the cores is named ", *node);
  }
  return {sized.assumed, std::move(why)};
}

const pattern::PatternInfo& find_pattern(const Settings& settings, std::string_view name) {
  const Patterns& patterns = settings.nearest_compilation().patterns;
  if (const pattern::PatternInfo* info = patterns.find(name)) return *info;
  std::vector<std::string_view> names;
  for (const pattern::PatternInfo& known : patterns.patterns()) names.push_back(known.name);
  detail::fail(ErrorKind::bad_argument, "there is no pattern ", name, "; the nearest is ",
               detail::nearest_name(name, names), ", and `fusile patterns` lists them");
}

PatternStory explain_pattern(const Settings& settings, LoadedModel model,
                             const pattern::PatternInfo& info,
                             const std::optional<std::string>& node) {
  // Rules are the same on every target, so they are explained on `reference` too.
  const Compilation& chosen = settings.nearest_compilation();
  if (auto parts = detail::side_by_side(model.graph, chosen)) model = {std::move(*parts)};
  if (node && find_node(model.graph, *node) == NodeId::none) {
    detail::fail(ErrorKind::bad_argument, "there is no node ", *node,
                 ", or it was a constant or shape arithmetic");
  }
  Story story = info.kind == pattern::PatternKind::rule
                    ? story_of_rule(chosen, model.graph, info)
                    : story_of_plan(settings.compilation(), model, info);
  Table misses = node ? narrow_to_node(story, chosen.patterns, info.name, *node)
                      : misses_of(story, chosen.patterns, info.name);
  return {info, std::move(story.assumed), std::move(story.applied), std::move(misses)};
}

Json::Object to_json(const PlanStory& story) {
  Json::Array refusals;
  Json::Array kernels;
  for (const auto& [pattern, node, reason] : story.why.refusals)
    refusals.emplace_back(Json::Object{{"pattern", pattern}, {"node", node}, {"reason", reason}});
  for (const auto& [task, bound, tiles] : story.why.kernels)
    kernels.emplace_back(Json::Object{{"task", task}, {"bound", bound}, {"tiles", tiles}});
  return {{"assumed", Json::list_of(story.assumed)},
          {"refusals", std::move(refusals)},
          {"kernels", std::move(kernels)}};
}

Json::Object to_json(const PatternStory& story) {
  Json::Array applied;
  Json::Array missed;
  for (const auto& names : story.applied) applied.emplace_back(names.front());
  for (const auto& row : story.misses)
    missed.emplace_back(Json::Object{{"node", row[0]}, {"reason", row[1]}});
  return {{"pattern", story.pattern.name},
          {"kind", to_string(story.pattern.kind)},
          {"assumed", Json::list_of(story.assumed)},
          {"applied", std::move(applied)},
          {"misses", std::move(missed)}};
}

}  // namespace fusile::driver

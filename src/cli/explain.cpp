

#include <algorithm>
#include <set>

#include "../compile/misses.hpp"
#include "../compile/pipeline.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/compile/detail/spelling.hpp"
#include "fusile/compile/explain.hpp"
#include "fusile/compile/generic.hpp"
#include "fusile/rules/rewrite.hpp"
#include "inputs.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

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

Exit explain_whole_plan(const Arguments& arguments, const Settings& settings) {
  Compilation chosen = settings.compilation();
  const SizedModel sized(load_model(arguments, settings), chosen);
  PlanExplanation why = explain_plan(sized.graph, chosen);
  if (arguments.node) {
    std::erase_if(why.refusals,
                  [&](const auto& refusal) { return refusal.node != arguments.node; });
    std::erase_if(why.kernels, [&](const auto& kernel) { return kernel.task != arguments.node; });
    if (why.refusals.empty() && why.kernels.empty())
      detail::fail(ErrorKind::bad_argument, "no kernel on the cores is named ", *arguments.node);
  }
  if (!arguments.json) {
    if (!sized.assumed.empty())
      print("taking ", with_commas(sized.assumed), "; --dim changes that");
    for (const auto& [pattern, node, reason] : why.refusals)
      print(pattern, " is refused at ", node, ": ", reason);
    for (const auto& [task, bound, tiles] : why.kernels) {
      print(task, " is bound by ", bound);
      print("  ", tiles);
    }
    return Exit::done;
  }
  Json::Array refusals;
  Json::Array kernels;
  for (const auto& [pattern, node, reason] : why.refusals)
    refusals.emplace_back(Json::Object{{"pattern", pattern}, {"node", node}, {"reason", reason}});
  for (const auto& [task, bound, tiles] : why.kernels)
    kernels.emplace_back(Json::Object{{"task", task}, {"bound", bound}, {"tiles", tiles}});
  print(to_text(Json::Object{{"assumed", Json::list_of(sized.assumed)},
                             {"refusals", std::move(refusals)},
                             {"kernels", std::move(kernels)}}));
  return Exit::done;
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

void print_story(const pattern::PatternInfo& info, const Story& story, Table misses) {
  constexpr std::size_t most_misses = 10;
  print(info.name, ": ", to_string(info));
  print();
  if (!story.assumed.empty()) print("taking ", with_commas(story.assumed), "; --dim changes that");
  print("applied ", counted(story.applied.size(), "time"));
  for (const auto& names : story.applied) print("  ", with_commas(names));
  if (misses.empty()) return;
  const std::size_t count = misses.size();
  misses.resize(std::min(count, most_misses));
  for (auto& row : misses) row.front().insert(0, "  ");
  print();
  print("missed at ", counted(count, "node"), count > most_misses ? "; the nearest are" : "");
  print_table(misses);
}

}  // namespace

Exit explain_verb(const Arguments& arguments) {
  const Settings settings(arguments);
  if (arguments.pattern.empty()) return explain_whole_plan(arguments, settings);
  // Rules are the same on every target, so they are explained on `reference` too.
  const Compilation& chosen = settings.nearest_compilation();
  const Patterns& patterns = chosen.patterns;
  const pattern::PatternInfo* info = patterns.find(arguments.pattern);
  if (info == nullptr) {
    std::vector<std::string_view> names;
    for (const pattern::PatternInfo& known : patterns.patterns()) names.push_back(known.name);
    detail::fail(ErrorKind::bad_argument, "there is no pattern ", arguments.pattern,
                 "; the nearest is ", detail::nearest_name(arguments.pattern, names),
                 ", and `fusile patterns` lists them");
  }
  LoadedModel model = load_model(arguments, settings);
  if (auto parts = detail::side_by_side(model.graph, chosen)) model = {std::move(*parts)};
  if (arguments.node && find_node(model.graph, *arguments.node) == NodeId::none) {
    detail::fail(ErrorKind::bad_argument, "there is no node ", *arguments.node,
                 ", or it was a constant or shape arithmetic");
  }
  Story story = info->kind == pattern::PatternKind::rule
                    ? story_of_rule(chosen, model.graph, *info)
                    : story_of_plan(settings.compilation(), model, *info);
  const Table misses = arguments.node ? narrow_to_node(story, patterns, info->name, *arguments.node)
                                      : misses_of(story, patterns, info->name);
  if (!arguments.json) {
    print_story(*info, story, misses);
    return Exit::done;
  }
  Json::Array applied;
  Json::Array missed;
  for (const auto& names : story.applied) applied.emplace_back(names.front());
  for (const auto& row : misses)
    missed.emplace_back(Json::Object{{"node", row[0]}, {"reason", row[1]}});
  print(to_text(Json::Object{{"pattern", info->name},
                             {"kind", to_string(info->kind)},
                             {"assumed", Json::list_of(story.assumed)},
                             {"applied", std::move(applied)},
                             {"misses", std::move(missed)}}));
  return Exit::done;
}

}  // namespace fusile::cli

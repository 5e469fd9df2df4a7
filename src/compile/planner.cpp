#include "fusile/compile/planner.hpp"
#include "fusile/backend/cpu/machine.hpp"
#include "fusile/runtime/session.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "flow/plan_flow.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/compile/detail/tile_schedule.hpp"
#include "fusile/emit/tasks.hpp"
#include "fusile/legalize/legalize.hpp"
#include "fusile/memory/placement.hpp"
#include "fusile/tiling/body_cache.hpp"
#include "stages.hpp"
#include "tuner.hpp"

namespace fusile {
namespace detail {
namespace {

/// The target as the stages see it: without its L2, if that is switched off. A cache cannot be
/// switched off, only left unplanned.
Target planned_target(const Compilation& compilation) {
  Target target = compilation.target;
  if (!compilation.options.l2 && !target.cached) {
    target.l2_size = 0;
    target.outer_levels = {};
  }
  return target;
}

Schedule order_stage(const Graph& graph, std::span<const Layout> layouts, std::vector<Group> groups,
                     const Target& target, bool training) {
  KernelMaker maker(target);
  std::vector<std::vector<std::size_t>> dependencies;
  Schedule schedule = assign_storage(graph, layouts, std::move(groups), maker, dependencies);
  order_kernels(schedule, dependencies, training, maker);
  return schedule;
}

Program emit_stage(const Draft& draft, detail::ProgramParts parts) {
  if (draft.origins != nullptr) {
    for (Task& task : parts.tasks) restore_origins(task, *draft.origins);
  }
  assign_streams(parts);
  parts.fixed_inputs = draft.fixed_inputs;
  parts.summary.nodes = draft.source_nodes;
  return Program(std::move(parts));
}

/// On a chip, a high-precision kernel adds in a fixed order, and its key tells the backend's code.
/// A chip's own precise tilers have had their say already.
TilerRegistry tilers_for(const Graph& graph, const Compilation& compilation) {
  const CompileOptions& options = compilation.options;
  TilerRegistry tilers = compilation.tilers;
  if (options.implementation != Implementation::high_precision ||
      compilation.target.precise_tilers != nullptr)
    return tilers;
  for (const OpInfo* op : graph.operators()) {
    const auto& types = options.implementation_operators;
    if (tilers.find(*op) != nullptr || !(types.empty() || is_listed(*op, types))) continue;
    tilers.add(op->key.name, [](const TilingRequest& request) {
      TilingProblem ordered = request.problem;
      ordered.summable = false;
      std::optional<TilingResult> result = default_tiler(changed(request, ordered, request.target));
      if (result) result->key |= cpu::detail::high_precision_key;
      return result;
    });
  }
  return tilers;
}

/// What the stages that tile share.
struct Tiles {
  Tiles(const Graph& graph, const Compilation& compilation)
      : target(planned_target(compilation)),
        layouts(preferred_layouts(graph)),
        tilers(tilers_for(graph, compilation)),
        tiler(graph, layouts, target, tilers, compilation.options.objective) {}

  Target target;
  std::vector<Layout> layouts;
  TilerRegistry tilers;
  KernelTiler tiler;
};

/// The nodes and their edges, without shapes.
std::vector<std::size_t> structure_of(const Graph& graph) {
  std::vector<std::size_t> structure;
  for (const NodeId node : graph.sorted_nodes()) {
    structure.insert(structure.end(),
                     {index_of(node), index_of(graph.op_id(node)),
                      is_virtual(graph, node) ? 1U : 0U, graph.operand_count(node)});
    for (const ValueId operand : graph.operands(node))
      structure.push_back(
          index_of(operand == ValueId::none ? NodeId::none : graph.producer(operand)));
  }
  return structure;
}

Grouping group_anew(const Graph& graph, const Compilation& compilation, KernelTiler& tiler) {
  Grouping grouping;
  grouping.groups = group_nodes(graph, compilation.patterns, tiler, grouping.counts);
  return grouping;
}

/// The earlier kernels at this graph's shapes, or nothing if one of them cannot be made.
std::optional<Grouping> regroup(const Graph& graph, const Grouping& earlier, KernelTiler& tiler) {
  if (structure_of(graph) != earlier.structure) return std::nullopt;
  std::vector<FusedScope> scopes;
  for (const Group& group : earlier.groups) {
    if (group.members.size() > 1 || !group.pattern.empty())
      scopes.push_back({group.pattern, group.members});
  }
  AdoptedGroups adopted = adopt_scopes(graph, scopes, tiler);
  if (adopted.refused != nullptr) return std::nullopt;
  return Grouping{.groups = std::move(adopted.groups), .counts = earlier.counts};
}

/// From groups to a program.
Program schedule_stages(const Draft& draft, Grouping grouping, std::span<const Layout> layouts,
                        KernelTiler& tiler, const Compilation& compilation) {
  const CompileOptions& options = compilation.options;
  const Graph& graph = draft.graph;
  const bool thorough = options.planning == Planning::thorough;
  std::vector<PatternCount> counts = draft.counts;
  counts.insert(counts.end(), grouping.counts.begin(), grouping.counts.end());

  Schedule schedule =
      order_stage(graph, layouts, std::move(grouping.groups), tiler.target(), options.training);
  const TrafficFigures traffic =
      tile_schedule(schedule, graph, compilation.patterns, tiler, thorough, counts);
  detail::ProgramParts parts{.target = compilation.target,
                             .summary = describe_tasks(schedule, graph, compilation.target)};
  place_storage(std::move(schedule), thorough ? PackingOptions{} : PackingOptions{.steps = 0},
                parts);
  parts.summary.dram_floor_bytes = traffic.floor;
  parts.summary.least_l2_bytes = traffic.least_l2;
  parts.summary.patterns = std::move(counts);
  return emit_stage(draft, std::move(parts));
}

}  // namespace

Grouping group_stage(const Graph& graph, const Compilation& compilation) {
  Tiles tiles(graph, compilation);
  Grouping grouping = group_anew(graph, compilation, tiles.tiler);
  grouping.structure = structure_of(graph);
  return grouping;
}

std::vector<RefusedScope> refused_scopes(const Graph& graph, const Compilation& compilation) {
  Tiles tiles(graph, compilation);
  std::vector<PatternCount> counts;
  std::vector<RefusedScope> refused;
  (void)group_nodes(graph, compilation.patterns, tiles.tiler, counts, &refused);
  return refused;
}

Program plan_shapes(Draft draft, const Compilation& compilation, const DebugFiles& debug,
                    const Grouping* earlier) {
  const StandardFloatMode mode;
  draft.graph = legalize_stage(std::move(draft.graph), compilation, &draft.counts);
  const Graph& graph = draft.graph;
  debug.write_graph("3_legal", graph);

  Tiles tiles(graph, compilation);
  std::optional<Grouping> grouping;
  if (earlier != nullptr) grouping = regroup(graph, *earlier, tiles.tiler);
  if (!grouping) grouping = group_anew(graph, compilation, tiles.tiler);
  debug.write_groups(graph, grouping->groups);

  const auto plan_with = [&](const TilerRegistry& tilers) {
    KernelTiler tiler(graph, tiles.layouts, tiles.target, tilers, compilation.options.objective);
    return schedule_stages(draft, *grouping, tiles.layouts, tiler, compilation);
  };
  Program program =
      compilation.options.auto_tune
          ? tuned_program(graph, compilation, tiles.tilers, plan_with)
          : schedule_stages(draft, std::move(*grouping), tiles.layouts, tiles.tiler, compilation);
  debug.write_plan(program);
  return program;
}

Program plan(const Graph& graph, const Compilation& compilation) {
  const CompileOptions& options = compilation.options;
  if (!options.cache_dir.empty() && options.cache_mode != CacheMode::off && !options.auto_tune)
    warn(options, "nothing is kept in the cache folder: only compile_cached keeps programs");
  const DebugFiles debug(compilation);
  return plan_rewritten(rewrite_stage(graph, compilation, debug), compilation, debug);
}

Program plan_rewritten(Draft draft, const Compilation& compilation, const DebugFiles& debug) {
  require_static_inputs(draft.graph);
  if (needs_flow(draft.graph)) return plan_flow(draft, compilation);
  if (compilation.options.precision != Precision::keep)
    draft.graph = precision_stage(std::move(draft.graph), compilation, {});
  debug.write_graph("2_precision", draft.graph);
  return plan_shapes(std::move(draft), compilation, debug);
}

}  // namespace detail

Program compile(const Target& target, const Graph& graph,
                const pattern::PatternList<Graph>& patterns, const CompileOptions& options) {
  return detail::plan(
      graph, {detail::overridden(target, options), detail::tilers_in(target), patterns, options});
}

std::vector<FusedScope> find_scopes(const Graph& given, const pattern::PatternList<Graph>& patterns,
                                    const Target& target) {
  require_static_shapes(given);
  const Graph graph = detail::planned_for(given, target);
  const std::vector<Layout> layouts = detail::preferred_layouts(graph);
  const TilerRegistry tilers = detail::tilers_in(target);
  detail::KernelTiler tiler(graph, layouts, target, tilers);
  std::vector<PatternCount> counts;
  std::vector<FusedScope> scopes;
  for (detail::Group& group : detail::group_nodes(graph, patterns, tiler, counts)) {
    if (!group.pattern.empty())
      scopes.push_back({std::move(group.pattern), std::move(group.members)});
  }
  return scopes;
}

}  // namespace fusile

#include "fusile/compile/planner.hpp"

#include <optional>
#include <utility>

#include "fusile/compile/compile.hpp"
#include "fusile/emit/tasks.hpp"
#include "fusile/fusion/stride.hpp"
#include "fusile/graph/fold.hpp"
#include "fusile/legalize/legalize.hpp"
#include "fusile/memory/placement.hpp"
#include "fusile/rules/rewrite.hpp"
#include "stages.hpp"

namespace fusile {
namespace detail {
namespace {

/// The target as the stages see it: without its L2, if that is switched off. A cache cannot be
/// switched off, only left unplanned.
Target planned_target(const Compilation& compilation) {
  Target target = compilation.target;
  if (!compilation.options.l2 && !target.cached) target.l2_size = 0;
  return target;
}

Schedule order_stage(const Graph& graph, std::span<const Layout> layouts, std::vector<Group> groups,
                     bool training) {
  std::vector<std::vector<std::size_t>> dependencies;
  Schedule schedule = assign_storage(graph, layouts, std::move(groups), dependencies);
  order_kernels(schedule, dependencies, training);
  return schedule;
}

/// Makes and tiles the launches, and gives their off-chip traffic.
Bytes tile_stage(Schedule& schedule, const Graph& graph, KernelTiler& tiler,
                 std::span<const SlicedRun> runs = {}) {
  make_launches(schedule, runs, tiler.target());
  tile_launches(schedule, graph, tiler);
  // Where transfers are views, a result in place could overwrite what a later step reads.
  if (!tiler.target().cached) reuse_in_place(schedule);
  return plan_l2(schedule, tiler.target());
}

/// Slices runs of kernels and tiles them again, if that takes their traffic below `unsliced`.
void stride_stage(Schedule& schedule, Draft& draft, const pattern::PatternList<Graph>& patterns,
                  KernelTiler& tiler, Bytes unsliced) {
  const std::size_t first_count = draft.counts.size();
  const std::vector<StrideRegion> regions =
      find_stride_regions(schedule, draft.graph, patterns, draft.counts);
  const std::vector<SlicedRun> runs = choose_slices(schedule, regions, tiler.target());
  if (runs.empty()) return;
  std::vector<Launch> launches = std::move(schedule.launches);
  // The runs were chosen on an estimate; this is the real figure.
  if (tile_stage(schedule, draft.graph, tiler, runs) >= unsliced) {
    schedule.launches = std::move(launches);
    return;
  }
  for (const SlicedRun& run : runs)
    ++draft.counts[first_count + regions[run.first].pattern].applied;
}

Program emit_stage(Schedule schedule, Draft draft, Program::Parts parts) {
  emit_tasks(schedule, draft.graph, parts);
  assign_streams(parts);
  parts.fixed_inputs = std::move(draft.fixed_inputs);
  parts.summary.patterns = std::move(draft.counts);
  parts.summary.nodes = draft.source_nodes;
  return Program(std::move(parts));
}

}  // namespace

Draft rewrite_stage(const Graph& source, const Compilation& compilation) {
  const CompileOptions& options = compilation.options;
  Rewritten rewritten =
      rewrite(bind_inputs(source, options.bindings), compilation.patterns, {options.disabled});
  Draft draft{std::move(rewritten.graph)};
  // No kernel can be planned for a result that nothing reads, even with that pass off.
  erase_dead_nodes(draft.graph);
  for (const auto& [name, tensor] : options.bindings.inputs) {
    if (!draft.graph.is_input(find_input(source, name)))
      draft.fixed_inputs.push_back({name, tensor});
  }
  for (const auto& [name, matched, applied] : rewritten.statistics)
    draft.counts.push_back({std::string(name), matched, applied});
  const Attributes& metadata = source.metadata();
  draft.source_nodes = metadata.contains("nodes")
                           ? static_cast<std::size_t>(metadata.integer("nodes"))
                           : source.node_count();
  return draft;
}

Graph legalize_stage(Graph graph, const Compilation& compilation) {
  const Target target = planned_target(compilation);
  graph = decompose_for(std::move(graph), [&](const Graph& changed, NodeId node) {
    if (is_virtual(changed, node)) return true;
    if (target.cached) return is_supported(changed, node, target);
    const std::optional<KernelBody> body = fused_body(changed, {&node, 1}, target);
    return body && can_fit(*body, target);
  });
  if (compilation.options.fusion) graph = sink_transposes(std::move(graph));
  return graph;
}

Program schedule_stages(Draft draft, const Compilation& compilation) {
  const CompileOptions& options = compilation.options;
  const Graph& graph = draft.graph;
  const Target target = planned_target(compilation);
  const std::vector<Layout> layouts = preferred_layouts(graph);
  KernelTiler tiler(graph, layouts, target, compilation.tilers);

  std::vector<Group> groups = group_nodes(graph, compilation.patterns, tiler, draft.counts);
  Schedule schedule = order_stage(graph, layouts, std::move(groups), options.training);
  const Bytes traffic = tile_stage(schedule, graph, tiler);
  const Bytes floor = traffic_floor(schedule);
  if (target.l2_size > 0 && options.planning == Planning::thorough)
    stride_stage(schedule, draft, compilation.patterns, tiler, traffic);
  Program::Parts parts = place_storage(schedule, compilation.target);
  parts.summary.dram_floor_bytes = floor;
  return emit_stage(std::move(schedule), std::move(draft), std::move(parts));
}

Program plan(const Graph& graph, const Compilation& compilation) {
  Draft draft = rewrite_stage(graph, compilation);
  require_static_shapes(draft.graph);
  draft.graph = legalize_stage(std::move(draft.graph), compilation);
  return schedule_stages(std::move(draft), compilation);
}

}  // namespace detail

std::vector<FusedScope> find_scopes(const Graph& graph, const pattern::PatternList<Graph>& patterns,
                                    const Target& target) {
  require_static_shapes(graph);
  const std::vector<Layout> layouts = detail::preferred_layouts(graph);
  const TilerRegistry tilers;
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

#include "fusile/compile/planner.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "fusile/compile/compile.hpp"
#include "fusile/emit/tasks.hpp"
#include "fusile/fusion/stride.hpp"
#include "fusile/graph/fold.hpp"
#include "fusile/legalize/legalize.hpp"
#include "fusile/memory/placement.hpp"
#include "fusile/rules/rewrite.hpp"

namespace fusile {
namespace detail {

struct Planner::State {
  const Graph& source;
  pattern::PatternList<Graph> patterns;
  const CompileOptions& options;
  Target target;
  /// The target as the stages see it: without its L2, if that is switched off.
  Target planned;
  TilerRegistry tilers;

  Graph graph;
  std::vector<FixedInput> fixed_inputs;
  std::vector<PatternCount> counts;
  std::vector<Layout> layouts;
  std::optional<KernelTiler> tiler;
  Schedule schedule;
  Bytes traffic = 0;
  Bytes floor = 0;
  Program::Parts parts;

  /// Makes and tiles the launches, and gives their off-chip traffic.
  Bytes launch(std::span<const SlicedRun> runs) {
    make_launches(schedule, runs, planned);
    tile_launches(schedule, graph, *tiler);
    // Where transfers are views, a result in place could overwrite what a later step reads.
    if (!planned.cached) reuse_in_place(schedule);
    return plan_l2(schedule, planned);
  }
};

Planner::Planner(const Graph& graph, const pattern::PatternList<Graph>& patterns,
                 const CompileOptions& options, const Target& target, TilerRegistry tilers)
    : state_(std::make_unique<State>(
          State{graph, patterns, options, target, target, std::move(tilers)})) {
  // A cache cannot be switched off, only left unplanned.
  if (!options.l2 && !target.cached) state_->planned.l2_size = 0;
  for (const pattern::PatternInfo& info : patterns.patterns()) {
    const bool wanted = info.kind == pattern::PatternKind::stride ? options.l2 : options.fusion;
    if (!wanted || std::count(options.disabled.begin(), options.disabled.end(), info.name) != 0)
      state_->patterns.disable(info.name);
  }
}

Planner::~Planner() = default;

void Planner::rewrite() {
  State& state = *state_;
  Graph bound = fold_constants(bind_inputs(state.source, state.options.bindings));
  require_static_shapes(bound);
  for (const auto& [name, tensor] : state.options.bindings.inputs) {
    if (!bound.is_input(find_input(state.source, name)))
      state.fixed_inputs.push_back({name, tensor});
  }
  RewriteSettings settings{state.options.disabled};
  if (!state.options.fusion) settings.disabled.emplace_back(common_subexpressions_pass);
  Rewritten rewritten = fusile::rewrite(std::move(bound), state.patterns, settings);
  state.graph = std::move(rewritten.graph);
  for (const auto& [name, matched, applied] : rewritten.statistics)
    state.counts.push_back({std::string(name), matched, applied});
}

void Planner::legalize() {
  State& state = *state_;
  state.graph = decompose_for(std::move(state.graph), [&](const Graph& graph, NodeId node) {
    if (is_virtual(graph, node)) return true;
    if (state.planned.cached) return is_supported(graph, node, state.planned);
    const std::optional<KernelBody> body = fused_body(graph, {&node, 1}, state.planned);
    return body && can_fit(*body, state.planned);
  });
  if (state.options.fusion) state.graph = sink_transposes(std::move(state.graph));
  state.layouts = preferred_layouts(state.graph);
  state.tiler.emplace(state.graph, state.layouts, state.planned, state.tilers);
}

void Planner::group() {
  State& state = *state_;
  std::vector<std::vector<std::size_t>> dependencies;
  state.schedule = assign_storage(
      state.graph, state.layouts,
      group_nodes(state.graph, state.patterns, *state.tiler, state.counts), dependencies);
  order_kernels(state.schedule, dependencies, state.options.training);
}

void Planner::tile() {
  State& state = *state_;
  state.traffic = state.launch({});
  state.floor = traffic_floor(state.schedule);
}

void Planner::stride() {
  State& state = *state_;
  Schedule& schedule = state.schedule;
  const std::size_t first_count = state.counts.size();
  const std::vector<StrideRegion> regions =
      find_stride_regions(schedule, state.graph, state.patterns, state.counts);
  const std::vector<SlicedRun> runs = state.planned.l2_size > 0
                                          ? choose_slices(schedule, regions, state.planned)
                                          : std::vector<SlicedRun>();
  if (runs.empty()) return;
  std::vector<Launch> unsliced = std::move(schedule.launches);
  // The runs were chosen on an estimate; this is the real figure.
  if (state.launch(runs) >= state.traffic) {
    schedule.launches = std::move(unsliced);
    return;
  }
  for (const SlicedRun& run : runs)
    ++state.counts[first_count + regions[run.first].pattern].applied;
}

void Planner::place() { state_->parts = place_storage(state_->schedule, state_->target); }

Program Planner::emit() {
  State& state = *state_;
  Program::Parts& parts = state.parts;
  emit_tasks(state.schedule, state.graph, parts);
  assign_streams(parts);
  parts.fixed_inputs = std::move(state.fixed_inputs);
  parts.summary.dram_floor_bytes = state.floor;
  parts.summary.patterns = std::move(state.counts);
  const Attributes& metadata = state.source.metadata();
  parts.summary.nodes = metadata.contains("nodes")
                            ? static_cast<std::size_t>(metadata.integer("nodes"))
                            : state.source.node_count();
  return Program(std::move(parts));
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

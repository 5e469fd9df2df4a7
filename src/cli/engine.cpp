#include "engine.hpp"

#include <utility>

#include "console.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/rules/rewrite.hpp"

namespace fusile::cli {

Target chosen_target(const Arguments& arguments) {
  std::string names;
  for (Target target : builtin_targets()) {
    names += join_text(target.name, ", ");
    if (target.name != arguments.target) continue;
    target.cores = arguments.cores.value_or(target.cores);
    target.ub_size = arguments.ub_size.value_or(target.ub_size);
    target.l2_size = arguments.l2_size.value_or(target.l2_size);
    detail::check_target(target);
    return target;
  }
  if (arguments.target == reference_target) {
    detail::fail(ErrorKind::bad_argument, "the reference target has no plan and fuses nothing");
  }
  detail::fail(ErrorKind::bad_argument, "there is no target ", arguments.target,
               "; the targets are ", names, reference_target);
}

void check_planning_flags(const Arguments& arguments) {
  if (arguments.target != reference_target) {
    chosen_target(arguments);
  } else if (arguments.cores || arguments.ub_size || arguments.l2_size) {
    detail::fail(ErrorKind::bad_argument,
                 "--cores, --ub and --l2 change a plan, and the reference target has none");
  }
  if (!arguments.isa.empty() && arguments.target != "cpu") {
    detail::fail(ErrorKind::bad_argument, "--isa is only for the cpu target");
  }
  for (const std::string& name : arguments.disabled) {
    if (name == common_subexpressions_pass || name == dead_code_pass) continue;
    builtin_patterns(arguments.training).disable(name);
  }
}

Program plan(const Arguments& arguments, const Graph& graph, const Bindings& bindings) {
  const bool on_host = arguments.target == "cpu";
  return compile(arguments.target, graph,
                 // The graph's symbols are bound already.
                 {.bindings = {.shapes = bindings.shapes, .inputs = bindings.inputs},
                  .fusion = !arguments.no_fusion,
                  .l2 = !arguments.no_l2,
                  .training = arguments.training,
                  .disabled = arguments.disabled,
                  .cores = on_host && !arguments.cores ? arguments.threads : arguments.cores,
                  .ub_size = arguments.ub_size,
                  .l2_size = arguments.l2_size});
}

Engine::Engine(const Arguments& arguments, const LoadedModel& model) {
  const Stopwatch stopwatch;
  if (arguments.target != reference_target) program_ = plan(arguments, model.graph, model.bindings);
  plan_ms_ = model.milliseconds + stopwatch.milliseconds();
  if (!program_) {
    backend_ = model.graph;
  } else if (arguments.target == "cpu") {
    backend_.emplace<cpu::Executor>(*program_,
                                    cpu::ExecutorOptions{.threads = arguments.threads.value_or(0),
                                                         .instruction_set = arguments.isa,
                                                         .profile = arguments.profile});
  } else {
    backend_.emplace<Simulator>(*program_);
  }
  ready_ms_ = model.milliseconds + stopwatch.milliseconds();
}

std::vector<NamedTensor> Engine::run(std::span<const NamedTensor> inputs) {
  if (auto* on_cpu = std::get_if<cpu::Executor>(&backend_)) return on_cpu->run(inputs);
  if (auto* simulated = std::get_if<Simulator>(&backend_)) return simulated->run(inputs);
  return reference::run(std::get<Graph>(backend_), inputs);
}

Json::Object Engine::figures() const {
  Json::Object figures;
  Json::Object patterns;
  if (const Graph* graph = std::get_if<Graph>(&backend_)) {
    figures = {{"target", reference_target},
               {"nodes", graph->metadata().integer("nodes")},
               {"kernels", graph->node_count()},
               {"tasks", graph->node_count()},
               {"host_kernels", graph->node_count()}};
  } else {
    const Summary& summary = program_->summary();
    figures = {{"target", program_->target().name},
               {"nodes", summary.nodes},
               {"kernels", summary.kernels},
               {"tasks", summary.tasks},
               {"host_kernels", summary.host_kernels},
               {"scalar_kernels", summary.scalar_kernels},
               {"sliced_kernels", summary.sliced_kernels},
               {"ub_bytes", program_->target().ub_size},
               {"ub_peak_bytes", summary.ub_peak_bytes},
               {"arena_bytes", summary.arena_bytes},
               {"arena_bound_bytes", summary.arena_bound_bytes},
               {"dram_bytes", summary.dram_bytes},
               {"dram_floor_bytes", summary.dram_floor_bytes},
               {"estimated_cycles", summary.estimated_cycles}};
    for (const auto& [name, matched, applied] : summary.patterns) {
      patterns.emplace_back(name, Json::Object{{"matched", matched}, {"applied", applied}});
    }
  }
  figures.insert(figures.end(), {{"patterns", std::move(patterns)},
                                 {"plan_ms", plan_ms_},
                                 {"ready_ms", ready_ms_},
                                 {"cache", "off"}});
  return figures;
}

}  // namespace fusile::cli

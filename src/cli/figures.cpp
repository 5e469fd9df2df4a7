#include "figures.hpp"

#include <algorithm>
#include <utility>

#include "console.hpp"

namespace fusile::cli {
namespace {

std::vector<Task> fallbacks_of(const Program& program) {
  std::vector<Task> tasks;
  for (const Program& region : regions_of(program)) {
    for (const Task& task : region.tasks()) {
      if (!task.fallback_reason.empty()) tasks.push_back(task);
    }
  }
  return tasks;
}

Json::Object plan_figures(const Program& program) {
  const Summary& summary = program.summary();
  Json::Object patterns;
  for (const auto& [name, matched, applied] : summary.patterns)
    patterns.emplace_back(name, Json::Object{{"matched", matched}, {"applied", applied}});
  Json::Array fallbacks;
  for (const Task& task : fallbacks_of(program)) {
    fallbacks.emplace_back(Json::Object{{"node", task.name},
                                        {"kind", to_string(task.kernel->kind)},
                                        {"reason", task.fallback_reason}});
  }
  Json::Object figures{{"target", program.target().name},
                       {"nodes", summary.nodes},
                       {"kernels", summary.kernels},
                       {"tasks", summary.tasks},
                       {"host_kernels", summary.host_kernels},
                       {"scalar_kernels", summary.scalar_kernels},
                       {"sliced_kernels", summary.sliced_kernels},
                       {"ub_bytes", program.target().ub_size},
                       {"ub_peak_bytes", summary.ub_peak_bytes},
                       {"arena_bytes", summary.arena_bytes},
                       {"arena_bound_bytes", summary.arena_bound_bytes},
                       {"dram_bytes", summary.dram_bytes},
                       {"dram_floor_bytes", summary.dram_floor_bytes},
                       {"estimated_cycles", summary.estimated_cycles},
                       {"fallbacks", std::move(fallbacks)},
                       {"patterns", std::move(patterns)}};
  if (summary.least_l2_bytes) figures.emplace_back("least_l2_bytes", *summary.least_l2_bytes);
  return figures;
}

Json::Object reference_figures(const Graph& graph) {
  return {{"target", reference_target},         {"nodes", graph.metadata().integer("nodes")},
          {"kernels", graph.node_count()},      {"tasks", graph.node_count()},
          {"host_kernels", graph.node_count()}, {"patterns", Json::Object{}}};
}

}  // namespace

Json::Object figures_of(const Engine& engine) {
  Json::Object figures = engine.graph() != nullptr ? reference_figures(*engine.graph())
                                                   : plan_figures(*engine.program());
  figures.insert(figures.end(), {{"plan_ms", engine.plan_ms()},
                                 {"ready_ms", engine.ready_ms()},
                                 {"cache", to_string(engine.cache())}});
  return figures;
}

void print_fallbacks(const Engine& engine) {
  if (engine.program() == nullptr || engine.program()->target().cached) return;
  // The first task of each kind and reason, and how many share them.
  std::vector<std::pair<const Task*, std::size_t>> causes;
  const std::vector<Task> fallbacks = fallbacks_of(*engine.program());
  for (const Task& task : fallbacks) {
    auto cause = std::find_if(causes.begin(), causes.end(), [&](const auto& known) {
      return known.first->fallback_reason == task.fallback_reason &&
             known.first->kernel->kind == task.kernel->kind;
    });
    if (cause == causes.end()) cause = causes.insert(cause, {&task, 0});
    ++cause->second;
  }
  if (causes.empty()) return;
  Table rows{{"falls back to", "kernels", "because", "first at"}};
  for (const auto& [task, count] : causes)
    rows.push_back(
        {join_text(task->kernel->kind), join_text(count), task->fallback_reason, task->name});
  print();
  print_table(rows, " >");
}

}  // namespace fusile::cli

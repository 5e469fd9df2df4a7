#include "figures.hpp"

#include <algorithm>
#include <utility>

#include "../driver/figures.hpp"
#include "console.hpp"
#include "fusile/backend/cpu/machine.hpp"

namespace fusile::cli {
namespace {

Json::Object reference_figures(const Graph& graph) {
  return {{"target", reference_target},         {"nodes", graph.metadata().integer("nodes")},
          {"kernels", graph.node_count()},      {"tasks", graph.node_count()},
          {"host_kernels", graph.node_count()}, {"patterns", Json::Object{}}};
}

}  // namespace

Json::Object figures_of(const Engine& engine) {
  Json::Object figures = engine.graph() != nullptr ? reference_figures(*engine.graph())
                                                   : driver::plan_figures(*engine.program());
  figures.insert(figures.end(), {{"plan_ms", engine.plan_ms()},
                                 {"ready_ms", engine.ready_ms()},
                                 {"cache", to_string(engine.cache())}});
  return figures;
}

void print_fallbacks(const Engine& engine) {
  if (engine.program() == nullptr || engine.program()->target().runner == &cpu::runner) return;
  // The first task of each kind and reason, and how many share them.
  std::vector<std::pair<const Task*, std::size_t>> causes;
  const std::vector<Task> fallbacks = driver::fallbacks_of(*engine.program());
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

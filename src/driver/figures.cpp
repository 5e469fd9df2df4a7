#include "figures.hpp"

#include <utility>

#include "fusile/program/flow.hpp"

namespace fusile::driver {
namespace {

Json point_json(const Sweep& found, const SweepPoint& point) {
  Json::Object traits;
  for (auto value = point.values.begin(); const std::string& trait : found.traits)
    traits.emplace_back(trait, *value++);
  if (!point.plan) return Json::Object{{"traits", traits}, {"failure", point.failure}};
  return Json::Object{{"traits", traits},
                      {"sram_bytes", point.sram_bytes},
                      {"dram_bytes", point.plan->dram_bytes},
                      {"estimated_cycles", point.plan->estimated_cycles},
                      {"estimated_ms", point.seconds * 1e3},
                      {"host_kernels", point.plan->host_kernels},
                      {"pareto", point.pareto}};
}

Json argument_json(const Argument& argument) {
  return Json::Object{{"tensor", argument.tensor},
                      {"region", to_string(argument.address.region)},
                      {"index", argument.address.index},
                      {"offset", argument.address.offset},
                      {"type", to_string(argument.dtype)},
                      {"origin", Json::list_of(argument.box.origin)},
                      {"shape", Json::list_of(argument.box.extents)},
                      {"strides", Json::list_of(argument.strides)},
                      {"written", argument.written}};
}

Json port_json(std::string_view name, const TensorType& type) {
  Json::Array shape;
  for (const Dim& dim : type.shape)
    shape.push_back(dim.is_static() ? Json(dim.value()) : Json(detail::join_text(dim)));
  return Json::Object{{"name", name}, {"type", to_string(type.dtype)}, {"shape", std::move(shape)}};
}

}  // namespace

std::vector<Task> tasks_of(const Program& program) {
  std::vector<Task> tasks;
  for (const Program& region : regions_of(program))
    tasks.insert(tasks.end(), region.tasks().begin(), region.tasks().end());
  return tasks;
}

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

Json::Object task_figures(const Task& task) {
  Json::Array arguments;
  for (const Argument& argument : task.arguments) arguments.push_back(argument_json(argument));
  return {{"name", task.name},
          {"kind", to_string(task.kernel->kind)},
          {"kernel", task.kernel->signature},
          {"pattern", task.pattern},
          {"nodes", Json::list_of(task.origins)},
          {"slice", task.slice},
          {"slices", task.slices},
          {"blocks", task.block_count()},
          {"stream", task.stream},
          {"waits", Json::list_of(task.waits)},
          {"signal", task.signal ? Json(*task.signal) : Json(nullptr)},
          {"dram_bytes", task.dram_bytes},
          {"estimated_cycles", task.estimated_cycles},
          {"fallback_reason", task.fallback_reason},
          {"arguments", std::move(arguments)},
          {"listing", to_string(task.kernel->program)}};
}

Json::Array points_of(const Sweep& found) {
  Json::Array points;
  for (const SweepPoint& point : found.points) points.push_back(point_json(found, point));
  return points;
}

Json::Object ports_of(const Program& program) {
  const auto listed = [&](std::span<const Port> ports, std::vector<TensorType> Flow::* types) {
    Json::Array list;
    for (const Port& port : ports) {
      list.push_back(port_json(port.name, program.flow() != nullptr
                                              ? (program.flow()->*types)[list.size()]
                                              : TensorType{port.dtype, to_shape(port.extents)}));
    }
    return list;
  };
  return {{"inputs", listed(program.inputs(), &Flow::input_types)},
          {"outputs", listed(program.outputs(), &Flow::output_types)}};
}

Json::Object ports_of(const Graph& graph) {
  Json::Array inputs;
  Json::Array outputs;
  for (const ValueId input : graph.inputs())
    inputs.push_back(port_json(graph.name(input), graph.type(input)));
  for (std::size_t index = 0; index < graph.output_count(); ++index)
    outputs.push_back(port_json(graph.output_name(index), graph.type(graph.output(index))));
  return {{"inputs", std::move(inputs)}, {"outputs", std::move(outputs)}};
}

}  // namespace fusile::driver

#include "fusile/emit/tasks.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <unordered_map>
#include <utility>

namespace fusile::detail {
namespace {

/// Operator names that are safe in an identifier, then a hash of all that the kernel does.
std::string signature_of(const Kernel& kernel, const KernelBody& body, std::size_t ordinal) {
  constexpr std::size_t most_names = 4;
  std::string content = join_text(kernel.kind, ' ', kernel.tiling_key, ' ', kernel.program);
  for (const std::byte byte : kernel.tiling_data.bytes()) content += static_cast<char>(byte);
  std::string signature = body.steps.empty() ? "Copy_" : "";
  for (std::size_t index = 0; index < body.steps.size(); ++index) {
    const Step& step = body.steps[index];
    content += join_text(step.op->key.domain, ' ', step.op->key.version, ' ');
    for (const auto& [name, value] : step.attributes) {
      // The listing abridges tensors and graphs, so it cannot tell two such kernels apart.
      if (value.kind() == AttributeKind::tensor || value.kind() == AttributeKind::graph)
        content += join_text('#', ordinal);
    }
    if (index >= most_names) continue;
    for (const char letter : step.op->key.name)
      signature += std::isalnum(static_cast<unsigned char>(letter)) != 0 ? letter : '_';
    signature += '_';
  }
  const std::uint64_t hash = XXH64(content.data(), content.size(), 0);
  for (unsigned shift = 64; shift > 0; shift -= 4)
    signature += "0123456789abcdef"[(hash >> (shift - 4)) & 15U];
  return signature;
}

std::string name_of(const ScheduledKernel& kernel, const Graph& graph) {
  return kernel.node == NodeId::none       ? "copy"
         : graph.name(kernel.node).empty() ? graph.label(kernel.node)
                                           : std::string(graph.name(kernel.node));
}

/// In a cache, what is loaded or stored streams through, and a step looks after its own scratch.
/// Only the tiles that steps hand to each other have to stay.
Bytes temporary_bytes(const TileProgram& program) {
  std::map<Bytes, Bytes> rooms;  // By offset.
  for (const Instruction& instruction : program.body) {
    const auto* step = std::get_if<Step>(&instruction);
    for (std::size_t index = 0; step != nullptr && index < step->outputs.size(); ++index) {
      const Buffer& made = program.buffers[step->outputs[index]];
      if (made.memory == Memory::ub) rooms[made.offset] = std::max(rooms[made.offset], made.size);
    }
  }
  for (const Instruction& instruction : program.body) {
    if (const auto* store = std::get_if<Store>(&instruction))
      rooms.erase(program.buffers[store->buffer].offset);
  }
  Bytes sum = 0;
  for (const auto& [offset, size] : rooms) sum += size;
  return sum;
}

/// Streamed tiles take what room a cache has, so only temporaries can overflow it.
Bytes ub_bytes(const TileProgram& program, const Target& target) {
  const Bytes planned = program.bytes_used(Memory::ub);
  return target.cached ? std::max(temporary_bytes(program), std::min(planned, target.ub_size))
                       : planned;
}

/// Blames the kernel that needs most UB, so that the size in the message does for all of them.
[[noreturn]] void refuse(const Schedule& schedule, const ScheduledKernel& failed,
                         const Graph& graph, const KernelTiler& tiler) {
  const ScheduledKernel* worst = &failed;
  Bytes most = tiler.target().ub_size;
  for (const ScheduledKernel& kernel : schedule.kernels) {
    const Bytes needed =
        runs_on_cores(kernel.group.body.kind) ? least_ub(kernel.group.body, tiler.target()) : 0;
    if (needed > most) worst = &kernel;
    most = std::max(most, needed);
  }
  throw Error(ErrorKind::does_not_fit, tiler.explain_misfit(worst->group.body),
              printable(name_of(*worst, graph)));
}

}  // namespace

void tile_launches(Schedule& schedule, const Graph& graph, KernelTiler& tiler) {
  const Target& target = tiler.target();
  std::unordered_map<std::string, std::shared_ptr<const Kernel>> kernels;
  for (ScheduledKernel& scheduled : schedule.kernels) {
    // Copies are made without regard to the chip, and any chip has a way through UB.
    if (scheduled.group.body.steps.empty()) fit_to_chip(scheduled.group.body, target);
  }
  for (Launch& launch : schedule.launches) {
    const ScheduledKernel& scheduled = schedule.kernels[launch.kernel];
    const KernelBody& body = scheduled.group.body;
    Kernel kernel;
    if (runs_on_cores(body.kind)) {
      std::vector<Layout> layouts;
      layouts.reserve(scheduled.arguments.size());
      for (const Argument& argument : scheduled.arguments)
        layouts.push_back(layout_of(argument.box.extents, argument.strides));
      const auto answer = tiler.tile(body, launch.range.extents, layouts);
      if (!answer) refuse(schedule, scheduled, graph, tiler);
      const TilingResult& result = answer->result;
      kernel = {body.kind,
                {},
                lower(body, answer->problem, result.tiling, layouts, target),
                result.key,
                result.data};
      limit_descriptors(kernel.program, launch.task, target.dma);
      if (target.double_buffering && !target.cached) add_waits(kernel.program);
      launch.task.estimated_cycles = answer->cycles;
      for (Argument& argument : launch.task.arguments)
        argument.zeroed = argument.written && result.zero_outputs;
      for (const Bytes size : result.workspaces) {
        launch.workspaces.push_back(schedule.storages.size());
        schedule.storages.push_back({.size = size});
      }
    } else {
      // With no axes there is nothing to tile, and lowering gives the loads, the step and the
      // stores.
      kernel = {body.kind, {}, lower(body, {}, {}, {}, target)};
    }
    launch.traffic = transfer_bytes(kernel.program, launch.range.origin);
    for (std::size_t index = 0; index < launch.traffic.size(); ++index) {
      const Argument& argument = launch.task.arguments[index];
      if (argument.zeroed)
        launch.traffic[index] += element_count(argument.box.extents) * size_of(argument.dtype);
    }
    kernel.signature = signature_of(kernel, body, launch.kernel);
    std::shared_ptr<const Kernel>& shared = kernels[kernel.signature];
    if (shared == nullptr) shared = std::make_shared<const Kernel>(std::move(kernel));
    launch.task.kernel = shared;
  }
}

Bytes traffic_floor(const Schedule& schedule) {
  std::vector<Bytes> moved(schedule.storages.size());
  for (const Launch& launch : schedule.launches) {
    for (std::size_t index = 0; index < launch.traffic.size(); ++index)
      moved[launch.task.arguments[index].tensor] += launch.traffic[index];
  }
  Bytes floor = 0;
  for (std::size_t tensor = 0; tensor < moved.size(); ++tensor) {
    const Storage& storage = schedule.storages[tensor];
    if (storage.region != Region::data) floor += std::min(storage.size, moved[tensor]);
  }
  return floor;
}

void emit_tasks(Schedule& schedule, const Graph& graph, Program::Parts& parts) {
  const Target& target = parts.target;
  Summary& summary = parts.summary;
  std::size_t table_size = 0;
  parts.tasks.reserve(schedule.launches.size());
  for (Launch& launch : schedule.launches) {
    const ScheduledKernel& kernel = schedule.kernels[launch.kernel];
    Task& task = parts.tasks.emplace_back(std::move(launch.task));
    task.name = name_of(kernel, graph);
    task.pattern = kernel.group.pattern;
    task.fallback_reason = kernel.group.body.fallback_reason;
    if (kernel.group.members.empty() && kernel.node != NodeId::none)
      task.origins = graph.origins(kernel.node);
    for (const NodeId member : kernel.group.members) {
      for (std::string& origin : graph.origins(member)) {
        if (std::find(task.origins.begin(), task.origins.end(), origin) == task.origins.end())
          task.origins.push_back(std::move(origin));
      }
    }
    if (const std::size_t count = task.arguments.size() + task.workspaces.size();
        std::cmp_greater(count, target.inline_arguments)) {
      task.argument_table_index = std::exchange(table_size, table_size + count);
    }
    // The tiler reckons with L2's speed; what goes off chip cannot be quicker than DRAM allows.
    const int movers = task.fallback_reason.empty() ? target.cores : 1;
    task.estimated_cycles =
        std::max(task.estimated_cycles, target.task_cycles + (static_cast<double>(task.dram_bytes) /
                                                              (target.rates.dram_bytes * movers)));
    summary.estimated_cycles += task.estimated_cycles;
    summary.dram_bytes += task.dram_bytes;
    summary.ub_peak_bytes = std::max(summary.ub_peak_bytes, ub_bytes(task.kernel->program, target));
    if (task.slice > 0 || kernel.lays_out_port) continue;
    ++summary.kernels;
    summary.host_kernels += task.kernel->kind == KernelKind::host ? 1 : 0;
    summary.scalar_kernels += task.kernel->kind == KernelKind::scalar ? 1 : 0;
    summary.sliced_kernels += task.slices > 1 ? 1 : 0;
  }
  summary.tasks = parts.tasks.size();
}

}  // namespace fusile::detail

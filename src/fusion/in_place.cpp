#include <algorithm>
#include <numeric>
#include <optional>
#include <range/v3/iterator/operations.hpp>

#include "fusile/fusion/stride.hpp"
#include "fusile/program/views.hpp"

namespace fusile::detail {
namespace {

/// One tensor lies in one place, so only two that lie alike can become one.
bool lie_alike(const Launch& launch, std::size_t out, std::size_t in) {
  if (launch.residences.empty()) return true;
  const auto place = [&](std::size_t index) {
    return std::min(launch.residences[index], Residence::kept);
  };
  return place(out) == place(in);
}

/// Whether the task has read whatever it needs of `operand` before it writes that of `result`.
bool allows(const Task& task, const KernelBody& body, std::size_t out, std::size_t operand) {
  for (std::size_t in = 0; in < task.arguments.size(); ++in) {
    if (task.arguments[in].tensor != operand || can_write_over(body, task.arguments, out, in))
      continue;
    if (task.arguments[out].zeroed ||
        (loaded_before_storing(task.kernel->program) & argument_bit(in)) == 0)
      return false;
  }
  return true;
}

void take_over(Schedule& schedule, std::span<const Takeover> takeovers) {
  std::vector<std::optional<std::size_t>> operands(schedule.storages.size());
  for (const auto& [result, operand] : takeovers) operands[result] = operand;
  for (std::size_t now = 0; now < schedule.tasks.size(); ++now) {
    const Task& task = schedule.tasks[now];
    const KernelBody& body = schedule.kernels[schedule.launches[now].kernel].body();
    for (std::size_t out = 0; out < task.arguments.size(); ++out) {
      std::optional<std::size_t>& operand = operands[task.arguments[out].tensor];
      if (operand && task.arguments[out].written && !allows(task, body, out, *operand))
        operand.reset();
    }
  }
  std::vector<std::size_t> homes(operands.size());
  std::iota(homes.begin(), homes.end(), 0);
  for (const auto& [result, operand] : takeovers)
    homes[result] = operands[result] ? homes[operand] : result;
  for (Task& task : schedule.tasks) {
    for (Argument& argument : task.arguments) argument.tensor = homes[argument.tensor];
  }
}

}  // namespace

bool can_write_over(const KernelBody& body, std::span<const Argument> arguments, std::size_t out,
                    std::size_t in) {
  const Argument& from = arguments[in];
  const Argument& to = arguments[out];
  const auto shares_tensor = [&](const Argument& other) {
    return other.tensor == from.tensor || other.tensor == to.tensor;
  };
  const Buffer& read = body.buffers[body.transfers[in].buffer];
  const Buffer& made = body.buffers[body.transfers[out].buffer];
  // A result that does not follow every axis is stored more than once, or by several cores.
  const auto divisible = std::count_if(body.axes.begin(), body.axes.end(), [](const auto& axis) {
    return axis.divisible && !axis.reduction;
  });
  return runs_on_cores(body.kind) && to.written && !from.written && !to.zeroed &&
         from.dtype == to.dtype && from.address.offset == to.address.offset && from.box == to.box &&
         from.strides == to.strides && from.blocks == to.blocks && from.ring == Ring() &&
         to.ring == Ring() && read.access == made.access &&
         std::count_if(made.access.begin(), made.access.end(), is_window) == divisible &&
         std::count_if(arguments.begin(), arguments.end(), shares_tensor) == 2;
}

std::uint64_t loaded_before_storing(const TileProgram& program) {
  if (program.block_count() != 1 || ranges::distance(instructions<Store>(program)) != 1) return 0;
  std::uint64_t loaded = 0;
  for (const Instruction& instruction : program.body) {
    if (std::holds_alternative<For>(instruction) || std::holds_alternative<Store>(instruction))
      break;
    const auto* load = std::get_if<Load>(&instruction);
    if (load != nullptr && program.buffers[load->buffer].memory != Memory::global)
      loaded |= argument_bit(load->argument);
  }
  return loaded;
}

void reuse_in_place(Schedule& schedule, std::span<const Takeover> takeovers) {
  if (!takeovers.empty()) take_over(schedule, takeovers);
  const std::size_t count = schedule.storages.size();
  std::vector<std::size_t> first(count, schedule.launches.size());
  std::vector<std::size_t> last(count);
  for (std::size_t now = 0; now < schedule.launches.size(); ++now) {
    for (const Argument& argument : schedule.tasks[now].arguments) {
      first[argument.tensor] = std::min(first[argument.tensor], now);
      last[argument.tensor] = now;
    }
  }
  std::vector<std::size_t> renamed(count);
  std::iota(renamed.begin(), renamed.end(), 0);
  for (std::size_t now = 0; now < schedule.launches.size(); ++now) {
    std::vector<Argument>& arguments = schedule.tasks[now].arguments;
    const KernelBody& body = schedule.kernels[schedule.launches[now].kernel].body();
    for (Argument& argument : arguments) argument.tensor = renamed[argument.tensor];
    for (std::size_t out = 0; out < arguments.size(); ++out) {
      if (!arguments[out].written) continue;
      const std::size_t made = arguments[out].tensor;
      for (std::size_t in = 0; in < out && first[made] == now && renamed[made] == made; ++in) {
        const std::size_t dying = arguments[in].tensor;
        const Storage& old = schedule.storages[dying];
        const Storage& fresh = schedule.storages[made];
        if (last[dying] != now || old.region != MemoryRegion::data ||
            fresh.region != MemoryRegion::data || old.size != fresh.size ||
            !lie_alike(schedule.launches[now], out, in) ||
            !can_write_over(body, arguments, out, in)) {
          continue;
        }
        arguments[out].tensor = renamed[made] = dying;
        last[dying] = last[made];
      }
    }
  }
}

}  // namespace fusile::detail

#include "fusile/memory/placement.hpp"

#include <algorithm>
#include <utility>

#include "fusile/memory/packing.hpp"

namespace fusile::detail {
namespace {

/// For each storage, the launches from its first user to its last; empty if it has none.
std::vector<Allocation> lifetimes(const Schedule& schedule, const Target& target) {
  std::vector<Allocation> lives(schedule.storages.size(), {0, 0, 0});
  for (std::int64_t now = 0; const Launch& launch : schedule.launches) {
    const auto touch = [&](std::size_t tensor) {
      Allocation& life = lives[tensor];
      life = {life.upper == 0 ? now : life.lower, now + 1,
              round_up(schedule.storages[tensor].size, target.dram_alignment)};
    };
    for (const Argument& argument : schedule.tasks[now].arguments) touch(argument.tensor);
    for (const std::size_t workspace : launch.workspaces) touch(workspace);
    ++now;
  }
  return lives;
}

std::vector<Bytes> choose_offsets(const Schedule& schedule, const Target& target,
                                  const PackingOptions& options, ProgramParts& parts) {
  const std::vector<Allocation> lives = lifetimes(schedule, target);
  std::vector<Bytes> offsets(lives.size());
  std::vector<Allocation> arena;
  std::vector<std::size_t> arena_tensors;
  for (std::size_t tensor = 0; tensor < lives.size(); ++tensor) {
    const Storage& storage = schedule.storages[tensor];
    if (storage.region == MemoryRegion::data && lives[tensor].upper > 0) {
      arena.push_back(lives[tensor]);
      arena_tensors.push_back(tensor);
    } else if (storage.region == MemoryRegion::weight && lives[tensor].upper > 0) {
      offsets[tensor] =
          std::exchange(parts.weight_size, checked_add(parts.weight_size, lives[tensor].size));
      parts.weights.push_back({*storage.constant, offsets[tensor], tensor});
    } else if (storage.overwrites) {
      offsets[tensor] = offsets[*storage.overwrites];
    } else if (storage.region == MemoryRegion::variable) {
      offsets[tensor] = std::exchange(
          parts.variable_size, parts.variable_size + round_up(storage.size, target.dram_alignment));
    }
  }
  const Packing packing = pack(arena, options);
  for (std::size_t index = 0; index < arena.size(); ++index)
    offsets[arena_tensors[index]] = packing.offsets[index];
  parts.summary.arena_bytes = parts.data_size = packing.size;
  parts.summary.arena_bound_bytes = live_bytes_bound(arena);
  return offsets;
}

}  // namespace

void place_storage(Schedule schedule, const PackingOptions& packing, ProgramParts& parts) {
  // Packing can use their memory.
  schedule.kernels = std::vector<ScheduledKernel>();
  const std::vector<Bytes> offsets = choose_offsets(schedule, parts.target, packing, parts);
  parts.inputs = std::move(schedule.inputs);
  parts.outputs = std::move(schedule.outputs);
  parts.tasks = std::move(schedule.tasks);
  const auto relocate = [&](Address& address, std::size_t tensor) {
    address = {schedule.storages[tensor].region, schedule.storages[tensor].index,
               address.offset + offsets[tensor]};
  };
  for (auto* ports : {&parts.inputs, &parts.outputs}) {
    for (Port& port : *ports) relocate(port.address, port.tensor);
  }
  for (std::size_t index = 0; const Launch& launch : schedule.launches) {
    Task& task = parts.tasks[index++];
    for (Argument& argument : task.arguments) relocate(argument.address, argument.tensor);
    for (L2Entry& entry : task.l2) relocate(entry.mirror.start, entry.tensor);
    for (const std::size_t workspace : launch.workspaces) {
      task.workspaces.push_back(
          {{MemoryRegion::data, 0, offsets[workspace]}, schedule.storages[workspace].size});
    }
  }
}

}  // namespace fusile::detail

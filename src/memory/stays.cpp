// From where each launch wants its arguments, to what the shared levels hold and where.
#include <algorithm>
#include <numeric>
#include <range/v3/algorithm/stable_sort.hpp>
#include <utility>

#include "fusile/fusion/level_room.hpp"
#include "fusile/memory/placement.hpp"

namespace fusile::detail {
namespace {

/// Launches `first` to `last`, throughout which a level holds some bytes of a tensor.
struct Stay {
  L2Entry entry;
  std::size_t first = 0;
  std::size_t last = 0;
  std::optional<std::size_t> last_writer;
  Bytes served = 0;  ///< The traffic that it takes.
};

/// Drops the staging of what the tiles read only once anyway.
void stream_what_is_read_once(Launch& launch, const Task& task) {
  for (std::size_t index = 0; index < task.arguments.size(); ++index) {
    if (launch.residences[index] != Residence::staged) continue;
    const Argument& argument = task.arguments[index];
    Bytes traffic = 0;
    for (std::size_t other = 0; other < task.arguments.size(); ++other)
      traffic += task.arguments[other].tensor == argument.tensor ? launch.traffic[other] : 0;
    if (traffic <= argument.span().size) launch.residences[index] = Residence::streamed;
  }
}

/// Also counts what the tiles move off chip, and the preloads.
std::vector<Stay> find_stays(Schedule& schedule) {
  constexpr std::size_t none = SIZE_MAX;
  std::vector<Stay> stays;
  std::vector<std::size_t> open(schedule.storages.size(), none);
  std::vector<std::size_t> first_written(schedule.storages.size(), none);
  for (std::size_t now = 0; now < schedule.tasks.size(); ++now) {
    Task& task = schedule.tasks[now];
    Launch& launch = schedule.launches[now];
    stream_what_is_read_once(launch, task);
    task.dram_bytes = 0;
    task.l2.clear();
    for (std::size_t index = 0; index < task.arguments.size(); ++index) {
      const Argument& argument = task.arguments[index];
      if (element_count(argument.box.extents) == 0) continue;
      const Residence residence = launch.residences[index];
      const Storage& storage = schedule.storages[argument.tensor];
      std::size_t& latest = open[argument.tensor];
      const bool filled =
          storage.region != MemoryRegion::data || first_written[argument.tensor] < now;
      if (argument.written)
        first_written[argument.tensor] = std::min(first_written[argument.tensor], now);
      if (residence != Residence::kept && latest != none && stays[latest].last != now)
        latest = none;
      if (residence == Residence::streamed) {
        task.dram_bytes += launch.traffic[index];
        continue;
      }
      if (latest == none) {
        const ByteSpan span =
            residence == Residence::staged ? argument.span() : ByteSpan{{}, storage.size};
        latest = stays.size();
        stays.push_back({{.tensor = argument.tensor, .mirror = span, .preload = filled}, now});
        task.dram_bytes += filled ? span.size : 0;
      }
      Stay& stay = stays[latest];
      stay.last = now;
      stay.served += launch.traffic[index];
      if (argument.written) stay.last_writer = now;
    }
    for (std::size_t index = 0; index < task.arguments.size(); ++index) {
      if (launch.residences[index] == Residence::staged) open[task.arguments[index].tensor] = none;
    }
  }
  return stays;
}

/// Takes out of `waiting` those that the level has room for, the busiest first.
std::vector<Stay*> take_what_fits(std::vector<Stay*>& waiting, const LevelRoom& room,
                                  std::size_t launches, bool busiest_first) {
  std::vector<Stay*> order = std::exchange(waiting, {});
  if (busiest_first) {
    ranges::stable_sort(order, std::greater(), [](const Stay* stay) {
      return static_cast<double>(stay->served) / static_cast<double>(stay->entry.mirror.size) /
             static_cast<double>(stay->last + 1 - stay->first);
    });
  }
  std::vector<std::pair<std::int64_t, int>> loads(launches);
  std::vector<Stay*> taken;
  for (Stay* stay : order) {
    const std::int64_t units = room.units_for(stay->entry.mirror.size);
    const auto during = std::span(loads).subspan(stay->first, stay->last + 1 - stay->first);
    const bool fits = std::all_of(during.begin(), during.end(), [&](const auto& load) {
      return load.first + units <= room.units && load.second < room.slots;
    });
    (fits ? taken : waiting).push_back(stay);
    for (auto& load : during.first(fits ? during.size() : 0))
      load = {load.first + units, load.second + 1};
  }
  return taken;
}

void give_pages(std::vector<Stay*> stays, const LevelRoom& room) {
  ranges::stable_sort(stays, std::less(), &Stay::first);
  std::vector<int> free(room.units);
  std::iota(free.rbegin(), free.rend(), 0);
  std::vector<const Stay*> tenants;
  for (Stay* stay : stays) {
    std::erase_if(tenants, [&](const Stay* tenant) {
      if (tenant->last >= stay->first) return false;
      free.insert(free.end(), tenant->entry.pages.rbegin(), tenant->entry.pages.rend());
      return true;
    });
    stay->entry.pages.assign(free.rbegin(),
                             free.rbegin() + room.units_for(stay->entry.mirror.size));
    free.resize(free.size() - stay->entry.pages.size());
    tenants.push_back(stay);
  }
}

/// Gives how far beyond the level's end the packing reaches. Those that do go back to `waiting`.
Bytes give_offsets(const std::vector<Stay*>& stays, const LevelRoom& room,
                   std::vector<Stay*>& waiting) {
  std::vector<Allocation> lives;
  lives.reserve(stays.size());
  for (const Stay* stay : stays) {
    lives.push_back({static_cast<std::int64_t>(stay->first),
                     static_cast<std::int64_t>(stay->last + 1),
                     round_up(stay->entry.mirror.size, room.unit)});
  }
  const auto bound = static_cast<double>(std::max<Bytes>(live_bytes_bound(lives), 1));
  const Packing packing =
      pack(lives, {.tolerance = std::max(0.0, (static_cast<double>(room.size()) / bound) - 1)});
  for (std::size_t index = 0; index < stays.size(); ++index) {
    if (packing.offsets[index] + lives[index].size > room.size()) {
      waiting.push_back(stays[index]);
    } else {
      stays[index]->entry.offset = packing.offsets[index];
    }
  }
  return std::max<Bytes>(0, packing.size - room.size());
}

void write_entries(Schedule& schedule, std::span<const Stay> stays) {
  const auto for_each_tensor_read = [&](const Task& task, const auto& visit) {
    for (auto argument = task.arguments.begin(); argument != task.arguments.end(); ++argument) {
      const auto reads_it = [&](const Argument& other) {
        return other.tensor == argument->tensor && !other.written &&
               element_count(other.box.extents) != 0;
      };
      if (std::find_if(task.arguments.begin(), task.arguments.end(), reads_it) == argument)
        visit(argument->tensor);
    }
  };
  std::vector<int> reads_left(schedule.storages.size());
  std::vector<std::size_t> last_read(schedule.storages.size());
  for (std::size_t now = 0; now < schedule.tasks.size(); ++now) {
    for_each_tensor_read(schedule.tasks[now], [&](std::size_t tensor) {
      ++reads_left[tensor];
      last_read[tensor] = now;
    });
  }
  std::vector<const Stay*> present;
  for (std::size_t now = 0; now < schedule.tasks.size(); ++now) {
    Task& task = schedule.tasks[now];
    for_each_tensor_read(task, [&](std::size_t tensor) { --reads_left[tensor]; });
    std::erase_if(present, [&](const Stay* stay) { return stay->last < now; });
    for (; !stays.empty() && stays.front().first == now; stays = stays.subspan(1))
      present.push_back(&stays.front());
    if (!runs_on_cores(task.kernel->kind)) continue;
    task.l2.reserve(present.size());
    for (const Stay* stay : present) {
      L2Entry& entry = task.l2.emplace_back(stay->entry);
      entry.preload = entry.preload && stay->first == now;
      entry.write_back = stay->last_writer == now && last_read[entry.tensor] > stay->last;
      entry.reads_left = reads_left[entry.tensor];
      task.dram_bytes += entry.write_back ? entry.mirror.size : 0;
    }
  }
}

}  // namespace

Bytes place_residences(Schedule& schedule, std::span<const LevelRoom> rooms) {
  std::vector<Stay> stays = find_stays(schedule);
  std::vector<Stay*> waiting;
  waiting.reserve(stays.size());
  for (Stay& stay : stays) waiting.push_back(&stay);
  Bytes excess = 0;
  for (const LevelRoom& room : rooms) {
    const std::vector<Stay*> taken =
        take_what_fits(waiting, room, schedule.tasks.size(), &room != &rooms.back());
    for (Stay* stay : taken) stay->entry.level = room.level;
    if (room.flat) {
      excess = give_offsets(taken, room, waiting);
    } else {
      give_pages(taken, room);
    }
  }
  if (!waiting.empty()) return std::max(excess, rooms.back().unit);
  write_entries(schedule, stays);
  return 0;
}

}  // namespace fusile::detail

#include <algorithm>
#include <map>

#include "off_core.hpp"

namespace fusile::detail {

void check_events(const Program& program) {
  // For each stream, one past the last of its tasks that has certainly finished.
  using Clock = std::map<int, std::size_t>;
  const auto tasks = program.tasks();
  std::map<int, Clock> streams;
  std::map<int, Clock> events;
  std::map<int, std::vector<std::pair<std::size_t, std::vector<MemoryAccess>>>> history;
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    const Task& task = tasks[index];
    const auto fault = [&](const auto&... parts) {
      throw Error(ErrorKind::fault, join_text(parts...), printable(task.name));
    };
    Clock& clock = streams[task.stream];
    for (const int event : task.waits) {
      if (!events.contains(event))
        fault("it waits for event ", event, ", which no earlier task signals");
      for (const auto& [stream, finished] : events[event])
        clock[stream] = std::max(clock[stream], finished);
    }
    clock[task.stream] = index + 1;
    std::vector<MemoryAccess> accesses = task.off_chip_accesses();
    // What L2 holds is one state, which any task on the cores may change.
    if (runs_on_cores(task.kernel->kind))
      accesses.push_back({{{MemoryRegion::data, any_number, 0}, 1}, true});
    for (const auto& [stream, earlier] : history) {
      for (auto other = earlier.rbegin(); other != earlier.rend() && other->first >= clock[stream];
           ++other) {
        for (const MemoryAccess& access : accesses) {
          const auto conflicts = [&](const MemoryAccess& theirs) {
            return access.conflicts_with(theirs);
          };
          if (std::none_of(other->second.begin(), other->second.end(), conflicts)) continue;
          fault("an event is missing: it may run at the same time as ",
                printable(tasks[other->first].name), ", which uses the same bytes");
        }
      }
    }
    history[task.stream].emplace_back(index, std::move(accesses));
    if (task.signal) events[*task.signal] = clock;
  }
}

}  // namespace fusile::detail

#include <algorithm>
#include <array>
#include <functional>

#include "fusile/emit/tasks.hpp"

namespace fusile::detail {
namespace {

constexpr std::size_t most_streams = 3;
/// A task waits for what lies this far back on another stream in any case, since comparing it with
/// all of that would be quadratic.
constexpr std::ptrdiff_t longest_lead = 1024;

/// For each stream, one past the last task known to have finished.
using Clock = std::array<std::size_t, most_streams>;

bool conflicts(const std::vector<MemoryAccess>& a, const std::vector<MemoryAccess>& b) {
  return std::any_of(a.begin(), a.end(), [&](const MemoryAccess& one) {
    return std::any_of(b.begin(), b.end(),
                       [&](const MemoryAccess& other) { return one.conflicts_with(other); });
  });
}

int number_streams(std::vector<Task>& tasks) {
  std::vector<KernelKind> engines;
  for (Task& task : tasks) {
    const KernelKind engine =
        task.kernel->kind == KernelKind::host || task.kernel->kind == KernelKind::scalar
            ? task.kernel->kind
            : KernelKind::vector;
    auto found = std::find(engines.begin(), engines.end(), engine);
    if (found == engines.end()) found = engines.insert(found, engine);
    task.stream = static_cast<int>(found - engines.begin());
  }
  return std::max(1, static_cast<int>(engines.size()));
}

}  // namespace

void assign_streams(ProgramParts& parts) {
  std::vector<Task>& tasks = parts.tasks;
  parts.stream_count = number_streams(tasks);
  if (parts.stream_count == 1) return;
  std::vector<std::vector<MemoryAccess>> accesses;
  std::vector<Clock> finished(tasks.size());
  std::array<Clock, most_streams> known{};
  std::array<std::vector<std::size_t>, most_streams> queues;
  std::vector<std::size_t> running;
  std::vector<std::size_t> merged;
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    accesses.push_back(tasks[index].off_chip_accesses());
    Clock& clock = known[tasks[index].stream];
    clock[tasks[index].stream] = index + 1;
    // Latest first: waiting for a task also covers all that it waited for.
    running.clear();
    for (std::size_t stream = 0; stream < most_streams; ++stream) {
      const std::vector<std::size_t>& queue = queues[stream];
      const std::ptrdiff_t before = std::ssize(running);
      for (auto task = queue.rbegin(); task != queue.rend() && *task >= clock[stream] &&
                                       std::ssize(running) - before < longest_lead;
           ++task)
        running.push_back(*task);
      merged.resize(running.size());
      const auto middle = running.begin() + before;
      std::merge(running.begin(), middle, middle, running.end(), merged.begin(), std::greater());
      running.swap(merged);
    }
    queues[tasks[index].stream].push_back(index);
    for (const std::size_t earlier : running) {
      const std::vector<std::size_t>& queue = queues[tasks[earlier].stream];
      const bool too_old =
          std::ssize(queue) >= longest_lead && earlier == queue.end()[-longest_lead];
      if (earlier < clock[tasks[earlier].stream] ||
          !(too_old || conflicts(accesses[earlier], accesses[index])))
        continue;
      if (!tasks[earlier].signal) tasks[earlier].signal = parts.event_count++;
      tasks[index].waits.push_back(*tasks[earlier].signal);
      for (std::size_t stream = 0; stream < most_streams; ++stream)
        clock[stream] = std::max(clock[stream], finished[earlier][stream]);
    }
    finished[index] = clock;
  }
}

}  // namespace fusile::detail

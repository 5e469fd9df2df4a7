#include "fusile/fusion/rematerialize.hpp"

#include <algorithm>
#include <map>
#include <range/v3/algorithm/all_of.hpp>
#include <range/v3/algorithm/any_of.hpp>
#include <set>

namespace fusile::detail {
namespace {

constexpr std::size_t longest_detour = 12;
constexpr std::size_t most_remade = 8;
/// A summary is at least this many times smaller than its tensor.
constexpr Bytes summary_ratio = 16;

Bytes bytes_written(const Schedule& schedule, const ScheduledKernel& kernel) {
  Bytes size = 0;
  for (std::size_t place = 0; place < kernel.places.size(); ++place)
    size +=
        (*kernel.views)[place].written ? schedule.storages[kernel.places[place].tensor].size : 0;
  return size;
}

/// The first reader after those kernels that follow the writer and make only summaries.
std::optional<std::size_t> reader_after_detour(const CutTable& table, std::size_t tensor) {
  const Schedule& schedule = table.schedule();
  const Users& users = table.users(tensor);
  std::size_t next = users.first + 1;
  while (next < users.last && next <= users.first + longest_detour &&
         bytes_written(schedule, schedule.kernels[next]) <=
             schedule.storages[tensor].size / summary_ratio)
    ++next;
  const auto reads = [&](std::size_t kernel) {
    return ranges::any_of(schedule.kernels[kernel].places,
                          [&](const auto& place) { return place.tensor == tensor; });
  };
  if (next <= users.first + 1 || !reads(users.first + 1) || !reads(next)) return std::nullopt;
  return next;
}

/// Goes back from the writer, no further than `start`, to where the least has to be kept instead.
std::optional<LongWait> cheapest_source(const CutTable& table, LongWait wait, std::size_t start) {
  const Schedule& schedule = table.schedule();
  const Bytes size = schedule.storages[wait.tensor].size;
  std::optional<LongWait> best;
  std::set<std::size_t> sources;
  for (std::size_t before = 0; before < most_remade && start + before <= wait.last; ++before) {
    wait.first = wait.last - before;
    const ScheduledKernel& kernel = schedule.kernels[wait.first];
    if (!runs_on_cores(kernel.body().kind) ||
        !ranges::all_of(kernel.body().steps, [](const Step& step) { return step.op->foldable; }))
      break;
    for (std::size_t place = 0; place < kernel.places.size(); ++place) {
      const std::size_t tensor = kernel.places[place].tensor;
      const MemoryRegion region = schedule.storages[tensor].region;
      if (region == MemoryRegion::variable) return best;
      if (!(*kernel.views)[place].written) {
        if (region != MemoryRegion::weight) sources.insert(tensor);
      } else if (tensor == wait.tensor || table.is_inside(tensor, wait.first, wait.last)) {
        sources.erase(tensor);
      } else {
        return best;
      }
    }
    wait.room = size;
    for (const std::size_t source : sources) wait.room += schedule.storages[source].size;
    if (wait.room < (best ? best->room : 2 * size)) best = wait;
  }
  return best;
}

}  // namespace

std::vector<LongWait> find_long_waits(const CutTable& table) {
  const Schedule& schedule = table.schedule();
  std::vector<LongWait> waits;
  for (std::size_t index = 0, start = 0; index < schedule.kernels.size(); ++index) {
    const std::size_t tensor = schedule.kernels[index].places.back().tensor;
    const Users& users = table.users(tensor);
    if (index < start || !table.is_inside(tensor, index, SIZE_MAX) || users.last_writer != index)
      continue;
    const std::optional<std::size_t> reader = reader_after_detour(table, tensor);
    const auto wait =
        reader ? cheapest_source(table, {tensor, index, index, *reader}, start) : std::nullopt;
    if (wait) start = waits.emplace_back(*wait).reader;
  }
  return waits;
}

std::vector<std::size_t> remaking_order(std::size_t count, std::span<const LongWait> waits,
                                        Bytes room) {
  std::vector<std::size_t> order;
  for (std::size_t index = 0; index < count; ++index) {
    if (!waits.empty() && waits.front().reader == index) {
      const LongWait& wait = waits.front();
      for (std::size_t again = wait.first; wait.room > room && again <= wait.last; ++again)
        order.push_back(again);
      waits = waits.subspan(1);
    }
    order.push_back(index);
  }
  return order;
}

Schedule rearranged(const Schedule& schedule, std::span<const std::size_t> order,
                    std::span<StrideRegions> strides) {
  Schedule other{
      .storages = schedule.storages, .inputs = schedule.inputs, .outputs = schedule.outputs};
  std::vector<bool> has_run(schedule.kernels.size());
  std::map<std::size_t, std::size_t> remade;
  for (const std::size_t index : order) {
    ScheduledKernel& kernel = other.kernels.emplace_back(schedule.kernels[index]);
    for (std::size_t place = 0; place < kernel.places.size(); ++place) {
      std::size_t& tensor = kernel.places[place].tensor;
      if (has_run[index] && (*kernel.views)[place].written) {
        remade[tensor] = other.storages.size();
        other.storages.push_back(schedule.storages[tensor]);
      }
      if (const auto found = remade.find(tensor); found != remade.end()) tensor = found->second;
    }
    has_run[index] = true;
  }
  for (StrideRegions& regions : strides) {
    std::vector<std::size_t> match_of;
    match_of.reserve(order.size());
    for (const std::size_t index : order) match_of.push_back(regions.match_of[index]);
    regions.match_of = std::move(match_of);
  }
  return other;
}

}  // namespace fusile::detail

#include "timeline.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "fusile/support/error.hpp"

namespace fusile::detail {
namespace {

/// A time, and the index of the buffer that starts or ends then.
using Event = std::pair<std::int64_t, std::size_t>;

void check_allocations(std::span<const Allocation> allocations) {
  constexpr auto most = std::numeric_limits<std::int32_t>::max();
  if (allocations.size() > most) fail(ErrorKind::bad_argument, "more than ", most, " buffers");
  // Half the range, so that the packers may add any two offsets.
  Bytes room = std::numeric_limits<Bytes>::max() / 2;
  for (std::size_t index = 0; index < allocations.size(); ++index) {
    const auto& [lower, upper, size] = allocations[index];
    if (size < 0) fail(ErrorKind::bad_argument, "buffer ", index, " has the negative size ", size);
    if (upper < lower) {
      fail(ErrorKind::bad_argument, "buffer ", index, " ends at ", upper, ", before it starts at ",
           lower);
    }
    if (size > room) fail(ErrorKind::bad_argument, "the buffers' sizes add up to 2^62 or more");
    room -= size;
  }
}

void sort_events(std::vector<Event>& events) {
  if (!std::is_sorted(events.begin(), events.end())) std::sort(events.begin(), events.end());
}

}  // namespace

Timeline::Timeline(std::span<const Allocation> allocations) {
  check_allocations(allocations);
  std::vector<Event> starts;
  for (std::size_t index = 0; index < allocations.size(); ++index) {
    const auto& [lower, upper, size] = allocations[index];
    if (size > 0 && lower < upper) starts.emplace_back(lower, index);
  }
  sort_events(starts);
  std::vector<Event> ends;
  for (const auto& [time, origin] : starts) {
    ends.emplace_back(allocations[origin].upper, origins.size());
    origins.push_back(origin);
  }
  sort_events(ends);

  Bytes live = 0;
  for (const auto& [time, buffer] : ends) {
    const std::size_t started = buffers.size();
    const auto section = static_cast<std::int32_t>(live_bytes.size());
    while (buffers.size() < starts.size() && starts[buffers.size()].first < time) {
      buffers.push_back({.first = section, .size = allocations[origins[buffers.size()]].size});
      live += buffers.back().size;
    }
    if (buffers.size() > started) live_bytes.push_back(live);
    if (live > bound) {
      bound = live;
      peak_time = starts[buffers.size() - 1].first;
    }
    buffers[buffer].last = static_cast<std::int32_t>(live_bytes.size());
    live -= buffers[buffer].size;
  }
}

}  // namespace fusile::detail

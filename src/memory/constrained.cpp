#include "constrained.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

#include "arena.hpp"
#include "fusile/support/error.hpp"
#include "greedy.hpp"

namespace fusile::detail {

LiveStretches::LiveStretches(std::span<const Allocation> allocations,
                             std::span<const LifetimeGap> gaps) {
  std::vector<std::tuple<std::size_t, std::int64_t, std::int64_t>> sorted;
  for (const auto& [buffer, lower, upper] : gaps) {
    if (buffer >= allocations.size() || lower > upper || lower < allocations[buffer].lower ||
        upper > allocations[buffer].upper) {
      fail(ErrorKind::bad_argument, "the gap from ", lower, " to ", upper,
           " is not within the life of buffer ", buffer);
    }
    sorted.emplace_back(buffer, lower, upper);
  }
  std::sort(sorted.begin(), sorted.end());
  auto gap = sorted.begin();
  for (std::size_t buffer = 0; buffer < allocations.size(); ++buffer) {
    Allocation rest = allocations[buffer];
    for (; gap != sorted.end() && std::get<0>(*gap) == buffer; ++gap) {
      stretches.push_back({rest.lower, std::max(rest.lower, std::get<1>(*gap)), rest.size});
      rest.lower = std::max(rest.lower, std::get<2>(*gap));
    }
    stretches.push_back(rest);
    owners.resize(stretches.size(), buffer);
  }
}

std::string buffer_name(const PackingOptions& options, std::size_t index) {
  return options.name ? printable(options.name(index)) : join_text("buffer ", index);
}

ConstrainedArena::ConstrainedArena(std::span<const Allocation> allocations,
                                   const LiveStretches& live, const Timeline& timeline,
                                   const PackingOptions& options)
    : allocations_(allocations),
      rivals_(allocations.size()),
      offsets_(allocations.size(), unplaced),
      best_{{}, std::numeric_limits<Bytes>::max()},
      least_(timeline.bound) {
  find_rivals(live, timeline);
  pin(options);
  std::vector<bool> takes_room(allocations.size());
  for (const std::size_t stretch : timeline.origins) takes_room[live.owners[stretch]] = true;
  for (std::size_t buffer = 0; buffer < allocations.size(); ++buffer) {
    if (offsets_[buffer] != unplaced) {
      if (takes_room[buffer]) least_ = std::max(least_, end_of(buffer));
    } else if (takes_room[buffer]) {
      order_.push_back(buffer);
    } else {
      offsets_[buffer] = 0;
    }
  }
  std::sort(order_.begin(), order_.end(), [&](std::size_t a, std::size_t b) {
    return std::pair(-allocations[a].size, a) < std::pair(-allocations[b].size, b);
  });
  std::int64_t steps = 0;
  place_in_order(steps);
}

void ConstrainedArena::find_rivals(const LiveStretches& live, const Timeline& timeline) {
  constexpr std::int64_t most_conflicts = std::int64_t{1} << 26U;
  const std::vector<Lifetime>& lives = timeline.buffers;
  if (count_conflicts(lives) > most_conflicts) {
    fail(ErrorKind::unsupported, "with pinned offsets or gaps, at most ", most_conflicts,
         " pairs of buffers may be live together");
  }
  const auto owner = [&](std::size_t life) {
    return static_cast<std::uint32_t>(live.owners[timeline.origins[life]]);
  };
  for (std::size_t a = 0; a < lives.size(); ++a) {
    for (std::size_t b = a + 1; b < lives.size() && lives[b].first < lives[a].last; ++b) {
      rivals_[owner(a)].push_back(owner(b));
      rivals_[owner(b)].push_back(owner(a));
    }
  }
}

void ConstrainedArena::pin(const PackingOptions& options) {
  // With the sizes, which add up to less than 2^62, no sum overflows.
  constexpr Bytes highest = Bytes{1} << 61U;
  for (const auto& [buffer, offset] : options.pins) {
    if (buffer >= offsets_.size())
      fail(ErrorKind::bad_argument, "there is no buffer ", buffer, " to pin");
    if (offset < 0 || offset > highest || offsets_[buffer] != unplaced)
      fail(ErrorKind::bad_argument, buffer_name(options, buffer), " cannot be pinned at ", offset);
    offsets_[buffer] = offset;
    for (const std::size_t rival : rivals_[buffer]) {
      if (offsets_[rival] == unplaced || end_of(rival) <= offset ||
          end_of(buffer) <= offsets_[rival])
        continue;
      fail(ErrorKind::bad_argument, buffer_name(options, rival), " and ",
           buffer_name(options, buffer), " are live together, but their offsets, ", offsets_[rival],
           " and ", offset, ", make them overlap; clear an offset to let it move");
    }
  }
}

Bytes ConstrainedArena::lowest_offset(std::size_t buffer, std::int64_t& steps) {
  // Sorting costs about so many steps for each rival.
  constexpr std::int64_t steps_per_rival = 4;
  steps -= steps_per_rival * (std::ssize(rivals_[buffer]) + 1);
  taken_.clear();
  for (const std::size_t rival : rivals_[buffer]) {
    if (offsets_[rival] != unplaced) taken_.emplace_back(offsets_[rival], end_of(rival));
  }
  std::sort(taken_.begin(), taken_.end());
  Bytes offset = 0;
  for (const auto& [start, end] : taken_) {
    if (offset + allocations_[buffer].size <= start) break;
    offset = std::max(offset, end);
  }
  return offset;
}

void ConstrainedArena::place_in_order(std::int64_t& steps) {
  for (const std::size_t buffer : order_) offsets_[buffer] = unplaced;
  for (const std::size_t buffer : order_) offsets_[buffer] = lowest_offset(buffer, steps);
  adopt_if_smaller();
}

void ConstrainedArena::adopt_if_smaller() {
  Bytes top = least_;
  for (const std::size_t buffer : order_) top = std::max(top, end_of(buffer));
  if (top < best_.size) best_ = {offsets_, top};
}

/// Without pins, that is at least as good as ignoring the gaps.
void ConstrainedArena::order_as_if_unconstrained(Bytes capacity, std::int64_t& steps) {
  const Timeline timeline(allocations_);
  const Bytes goal = std::max(capacity, timeline.bound);
  Arena arena(timeline, goal);
  std::int64_t share = steps / 2;
  steps -= share;
  arena.fit(goal, share);
  steps += share;
  const std::vector<Bytes> plain = arena.packing(allocations_.size()).offsets;
  std::sort(order_.begin(), order_.end(), [&](std::size_t a, std::size_t b) {
    return std::pair(plain[a], a) < std::pair(plain[b], b);
  });
}

/// Those that stick out come earlier next time, and so lower.
void ConstrainedArena::promote_those_above(Bytes capacity) {
  std::vector<std::pair<Bytes, std::size_t>> ranks;
  for (const std::size_t buffer : order_) {
    const Bytes offset = offsets_[buffer];
    ranks.emplace_back(end_of(buffer) > capacity ? random_.integer(-1, offset) : offset, buffer);
  }
  std::sort(ranks.begin(), ranks.end());
  for (std::size_t place = 0; place < ranks.size(); ++place) order_[place] = ranks[place].second;
}

/// Only orders by rising offset and index need be tried, so the next buffer is from `least` on.
bool ConstrainedArena::try_all_orders(Bytes capacity, std::pair<Bytes, std::size_t> least,
                                      std::int64_t& steps) {
  std::vector<std::pair<Bytes, std::size_t>> choices;
  for (const std::size_t buffer : order_) {
    if (offsets_[buffer] != unplaced) continue;
    const Bytes offset = lowest_offset(buffer, steps);
    const Bytes size = allocations_[buffer].size;
    // What fits wholly below the others to come will never be pushed up among them.
    if (std::max(offset, least.first) + size > capacity || offset + size <= least.first)
      return false;
    choices.emplace_back(offset, buffer);
  }
  std::sort(choices.begin(), choices.end());
  for (const auto& choice : choices) {
    if (choice < least || steps <= 0) continue;
    offsets_[choice.second] = choice.first;
    if (try_all_orders(capacity, choice, steps)) return true;
    offsets_[choice.second] = unplaced;
  }
  return choices.empty();
}

Verdict ConstrainedArena::fit(Bytes capacity, std::int64_t& steps) {
  constexpr std::size_t few_buffers = 32;
  if (capacity < least_) return Verdict::impossible;
  if (size() > capacity && order_.size() <= few_buffers && steps > 1) {
    for (const std::size_t buffer : order_) offsets_[buffer] = unplaced;
    std::int64_t share = steps / 2;
    steps -= share;
    const bool fits = try_all_orders(capacity, {0, 0}, share);
    steps += share;
    if (fits) adopt_if_smaller();
    if (!fits && share > 0) return Verdict::impossible;
  }
  if (size() > capacity && steps > 0) order_as_if_unconstrained(capacity, steps);
  while (size() > capacity && steps > 0) {
    place_in_order(steps);
    promote_those_above(capacity);
  }
  return size() <= capacity ? Verdict::fits : Verdict::gave_up;
}

void ConstrainedArena::shrink(Bytes goal, std::int64_t steps) {
  shrink_by_halving(*this, std::max(goal, least_), steps, [](Bytes failed) { return failed + 1; });
}

}  // namespace fusile::detail

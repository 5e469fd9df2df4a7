#include "fusile/memory/packing.hpp"

#include <algorithm>

#include "arena.hpp"
#include "constrained.hpp"
#include "fusile/support/error.hpp"
#include "timeline.hpp"

namespace fusile {
namespace {

using detail::join_text;

constexpr std::int64_t steps_to_fit = 500'000'000;

/// Enough for a few descents of the search, each of which takes some hundred steps a buffer.
std::int64_t steps_to_shrink(const detail::Timeline& timeline) {
  return 400'000 + (1000 * std::ssize(timeline.buffers));
}

/// Exact, since a rounded size may not tell what is needed from what is there.
std::string exact_size(Bytes size) {
  const bool round = size % (size < 1_MiB ? 1_KiB : size < 1_GiB ? 1_MiB : 1_GiB) == 0;
  return round ? detail::size_text(size) : join_text(size, " B");
}

/// "3 buffers are live at time 4: a 8 KiB, ...", largest first.
std::string itemise_peak(std::span<const Allocation> allocations, const detail::Timeline& timeline,
                         const std::function<std::string(std::size_t)>& name) {
  constexpr std::size_t most_listed = 12;
  std::vector<std::size_t> live;
  for (const std::size_t index : timeline.origins) {
    const Allocation& buffer = allocations[index];
    if (buffer.lower <= timeline.peak_time && timeline.peak_time < buffer.upper) {
      live.push_back(index);
    }
  }
  std::string text =
      join_text("the peak is ", exact_size(timeline.bound), " at time ", timeline.peak_time, ": ");
  Bytes unlisted = timeline.bound;
  for (std::size_t listed = 0; listed < most_listed && !live.empty(); ++listed) {
    const auto largest = std::max_element(live.begin(), live.end(), [&](auto a, auto b) {
      return allocations[a].size < allocations[b].size;
    });
    const Bytes size = allocations[*largest].size;
    text += join_text(listed > 0 ? ", " : "", name(*largest), " (", exact_size(size), ')');
    unlisted -= size;
    live.erase(largest);
  }
  if (!live.empty()) text += join_text(" and ", live.size(), " more (", exact_size(unlisted), ')');
  return text;
}

/// Calls `work(arena, timeline, peak)` with the arena that suits the options. `peak()` itemises it.
Packing with_arena(std::span<const Allocation> allocations, const PackingOptions& options,
                   const auto& good_enough, const auto& work) {
  const auto name = [&](std::size_t index) { return detail::buffer_name(options, index); };
  const detail::Timeline plain(allocations);
  if (options.pins.empty() && options.gaps.empty()) {
    detail::Arena arena(plain, good_enough(plain));
    work(arena, plain, [&] { return itemise_peak(allocations, plain, name); });
    return arena.packing(allocations.size());
  }
  const detail::LiveStretches live(allocations, options.gaps);
  const detail::Timeline timeline(live.stretches);
  detail::ConstrainedArena arena(allocations, live, timeline, options);
  work(arena, timeline, [&] {
    return itemise_peak(live.stretches, timeline,
                        [&](std::size_t stretch) { return name(live.owners[stretch]); });
  });
  return arena.packing();
}

std::string why_too_large(Bytes capacity, Bytes bound, detail::Verdict verdict, std::int64_t steps,
                          bool pinned) {
  const std::string room = exact_size(capacity);
  if (verdict == detail::Verdict::gave_up) {
    return join_text("gave up fitting the buffers in ", room, " after ", steps,
                     " steps, though more steps might succeed");
  }
  return join_text("the buffers cannot fit in ", room,
                   capacity < bound ? ", as more is live at once"
                   : pinned         ? " around the pinned offsets"
                                    : ", as every arrangement leaves gaps");
}

}  // namespace

Bytes live_bytes_bound(std::span<const Allocation> allocations, std::span<const LifetimeGap> gaps) {
  if (gaps.empty()) return detail::Timeline(allocations).bound;
  return detail::Timeline(detail::LiveStretches(allocations, gaps).stretches).bound;
}

Packing pack(std::span<const Allocation> allocations, const PackingOptions& options) {
  if (!(options.tolerance >= 0)) {
    detail::fail(ErrorKind::bad_argument, "the tolerance must be 0 or more, not ",
                 options.tolerance);
  }
  const auto goal = [&](const detail::Timeline& timeline) {
    // The bound is below 2^62, so the sum cannot overflow.
    const double excess = std::min(0x1p62, static_cast<double>(timeline.bound) * options.tolerance);
    return timeline.bound + static_cast<Bytes>(excess);
  };
  const auto shrink = [&](auto& arena, const detail::Timeline& timeline, const auto& /*peak*/) {
    arena.shrink(goal(timeline), options.steps.value_or(steps_to_shrink(timeline)));
  };
  return with_arena(allocations, options, goal, shrink);
}

Packing pack_within(std::span<const Allocation> allocations, Bytes capacity,
                    const PackingOptions& options) {
  if (capacity < 0)
    detail::fail(ErrorKind::bad_argument, "the capacity ", capacity, " is negative");
  const std::int64_t steps = options.steps.value_or(steps_to_fit);
  const auto fit = [&](auto& arena, const detail::Timeline& timeline, const auto& peak) {
    // An eighth is kept back, to find what size would do.
    std::int64_t steps_left = steps - (steps / 8);
    const detail::Verdict verdict = arena.fit(capacity, steps_left);
    if (verdict == detail::Verdict::fits) return;
    arena.shrink(verdict == detail::Verdict::gave_up ? capacity + 1 : capacity,
                 std::min(steps / 8, 32 * steps_to_shrink(timeline)));
    if (arena.size() <= capacity) return;
    detail::fail(ErrorKind::does_not_fit,
                 why_too_large(capacity, timeline.bound, verdict, steps, !options.pins.empty()),
                 "; ", exact_size(arena.size()), " would do; ", peak());
  };
  return with_arena(allocations, options, [&](const detail::Timeline&) { return capacity; }, fit);
}

}  // namespace fusile

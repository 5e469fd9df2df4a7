#include <doctest/doctest.h>

#include <algorithm>

#include "failure.hpp"
#include "fusile/memory/packing.hpp"
#include "fusile/support/random.hpp"

namespace fusile {
namespace {

struct Constrained {
  std::vector<Allocation> buffers;
  std::vector<PinnedOffset> pins;
  std::vector<LifetimeGap> gaps;

  [[nodiscard]] PackingOptions options() const { return {.pins = pins, .gaps = gaps}; }

  [[nodiscard]] bool is_live(std::size_t index, std::int64_t time) const {
    return buffers[index].lower <= time && time < buffers[index].upper &&
           std::ranges::none_of(
               gaps,
               [&](const LifetimeGap& gap) {
                 return gap.buffer == index && gap.lower <= time && time < gap.upper;
               });
  }

  /// Whether buffer `index` suits its pin, and those before it.
  [[nodiscard]] bool suits(std::size_t index, const std::vector<Bytes>& offsets) const {
    for (const auto& [buffer, offset] : pins) {
      if (buffer == index && offsets[index] != offset) return false;
    }
    for (std::size_t other = 0; other < index; ++other) {
      if (offsets[other] + buffers[other].size <= offsets[index] ||
          offsets[index] + buffers[index].size <= offsets[other])
        continue;
      for (std::int64_t time = buffers[index].lower; time < buffers[index].upper; ++time) {
        if (is_live(index, time) && is_live(other, time)) return false;
      }
    }
    return true;
  }

  [[nodiscard]] bool accepts(const Packing& packing, Bytes capacity) const {
    for (std::size_t index = 0; index < buffers.size(); ++index) {
      if (!suits(index, packing.offsets) || packing.offsets[index] + buffers[index].size > capacity)
        return false;
    }
    return true;
  }

  /// By trying every offset for every buffer.
  [[nodiscard]] bool can_fit(Bytes capacity, std::vector<Bytes> offsets = {}) const {
    const std::size_t next = offsets.size();
    if (next == buffers.size()) return true;
    for (offsets.push_back(0); offsets[next] + buffers[next].size <= capacity; ++offsets[next]) {
      if (suits(next, offsets) && can_fit(capacity, offsets)) return true;
    }
    return false;
  }
};

Constrained with_random_gaps(Random& random, std::size_t count, std::int64_t last_start) {
  Constrained problem;
  for (std::size_t index = 0; index < count; ++index) {
    const std::int64_t lower = random.integer(0, last_start);
    const std::int64_t upper = lower + random.integer(1, 6);
    problem.buffers.push_back({lower, upper, random.integer(1, 3)});
    if (upper - lower > 2 && random.integer(0, 1) == 0)
      problem.gaps.push_back({index, lower + 1, random.integer(lower + 2, upper - 1)});
  }
  return problem;
}

TEST_CASE("pinned buffers stay, and others use the gaps") {
  const Constrained pinned{{{0, 10, 4}, {0, 5, 8}, {5, 10, 4}}, {{0, 4}, {2, 12}}, {}};
  CHECK(pack_within(pinned.buffers, 16, pinned.options()).offsets == std::vector<Bytes>{4, 8, 12});
  CHECK(test::failure(ErrorKind::does_not_fit, [&] {
          return pack_within(pinned.buffers, 15, pinned.options());
        }).starts_with("the buffers cannot fit in 15 B around the pinned offsets; 16 B would do"));

  const Constrained gapped{{{0, 10, 8}, {3, 7, 8}, {0, 10, 4}}, {}, {{0, 3, 7}}};
  CHECK(live_bytes_bound(gapped.buffers, gapped.gaps) == 12);
  CHECK(gapped.accepts(pack(gapped.buffers, gapped.options()), 12));

  const Constrained clashing{{{0, 2, 4}, {1, 3, 4}}, {{0, 0}, {1, 3}}, {}};
  CHECK(test::failure(ErrorKind::bad_argument, [&] {
          return pack(clashing.buffers, clashing.options());
        }).starts_with("buffer 0 and buffer 1 are live together"));
}

TEST_CASE("with pins and gaps, few buffers fit exactly when brute force says so") {
  Random random(5);
  for (int round = 0; round < 150; ++round) {
    Constrained problem = with_random_gaps(random, 5, 4);
    if (round % 3 != 0) problem.pins.push_back({0, random.integer(0, 4)});
    Bytes least = live_bytes_bound(problem.buffers, problem.gaps);
    while (!problem.can_fit(least)) ++least;
    CAPTURE(round);
    CHECK(problem.accepts(pack_within(problem.buffers, least, problem.options()), least));
    CHECK(test::failure(ErrorKind::does_not_fit, [&] {
            return pack_within(problem.buffers, least - 1, problem.options());
          }).starts_with("the buffers cannot fit"));
  }
}

TEST_CASE("many buffers fit again around some of the offsets that they were given") {
  Random random(6);
  Constrained problem = with_random_gaps(random, 200, 80);
  const Packing plain = pack(problem.buffers);
  for (std::size_t index = 0; index < 200; index += 20)
    problem.pins.push_back({index, plain.offsets[index]});
  CHECK(problem.accepts(pack_within(problem.buffers, plain.size, problem.options()), plain.size));
}

}  // namespace
}  // namespace fusile

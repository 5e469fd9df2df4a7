#include "fusile/memory/packing.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>

#include "failure.hpp"
#include "fusile/support/random.hpp"

namespace fusile {
namespace {

using Buffers = std::vector<Allocation>;
using test::failure;

constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max();

bool live_together(const Allocation& a, const Allocation& b) {
  return std::max(a.lower, b.lower) < std::min(a.upper, b.upper);
}

bool is_valid(const Buffers& buffers, const Packing& packing) {
  if (packing.offsets.size() != buffers.size()) return false;
  std::vector<std::size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t index) { return buffers[index].lower; });
  Bytes highest = 0;
  for (auto a = order.begin(); a != order.end(); ++a) {
    const Bytes end = packing.offsets[*a] + buffers[*a].size;
    if (packing.offsets[*a] < 0) return false;
    if (buffers[*a].lower < buffers[*a].upper) highest = std::max(highest, end);
    for (auto b = a + 1; b != order.end() && buffers[*b].lower < buffers[*a].upper; ++b) {
      if (live_together(buffers[*a], buffers[*b]) &&
          std::max(packing.offsets[*a], packing.offsets[*b]) <
              std::min(end, packing.offsets[*b] + buffers[*b].size)) {
        return false;
      }
    }
  }
  return highest == packing.size;
}

/// Tries every offset for every buffer, in order of time, and remembers what led nowhere.
struct BruteForce {
  const Buffers& buffers;
  Bytes capacity;
  std::vector<Bytes> offsets;
  std::set<std::pair<std::size_t, std::string>> seen;

  bool fits() {
    if (offsets.size() == buffers.size()) return true;
    const Allocation& next = buffers[offsets.size()];
    // For each byte, how much longer it is taken.
    std::string taken(capacity, 0);
    for (std::size_t other = 0; other < offsets.size(); ++other) {
      const auto left = static_cast<char>(buffers[other].upper - next.lower);
      if (left > 0) taken.replace(offsets[other], buffers[other].size, buffers[other].size, left);
    }
    if (!seen.emplace(offsets.size(), taken).second) return false;
    const std::string hole(next.size, 0);
    for (auto at = taken.find(hole); at != std::string::npos; at = taken.find(hole, at + 1)) {
      offsets.push_back(static_cast<Bytes>(at));
      if (fits()) return true;
      offsets.pop_back();
    }
    return false;
  }
};

Bytes least_by_brute_force(const Buffers& buffers) {
  Bytes capacity = 0;
  while (!BruteForce{buffers, capacity}.fits()) ++capacity;
  return capacity;
}

/// Keeps exactly `load` bytes live at all times, which is what makes packing hard.
Buffers saturated(Random& random, Bytes load, Bytes largest, std::int64_t duration) {
  Buffers buffers;
  std::vector<Bytes> freed(duration + 1);
  freed[0] = load;
  for (std::int64_t time = 0; time < duration; ++time) {
    for (Bytes room = freed[time]; room > 0; room -= buffers.back().size) {
      const std::int64_t upper = std::min(duration, time + random.integer(1, 5));
      buffers.push_back({time, upper, std::min(room, random.integer(2, largest))});
      freed[upper] += buffers.back().size;
    }
  }
  return buffers;
}

/// Cuts a rectangle into pinwheels, and those into more: the pieces fit, with no byte to spare.
void cut(Random& random, Allocation piece, int depth, Buffers& pieces) {
  const auto [lower, upper, size] = piece;
  if (depth == 0 || upper - lower < 3 || size < 3) return pieces.push_back(piece);
  const std::int64_t early = random.integer(lower + 1, upper - 2);
  const std::int64_t late = random.integer(early + 1, upper - 1);
  const Bytes low = random.integer(1, size - 2);
  const Bytes high = random.integer(low + 1, size - 1);
  for (const Allocation& part : Buffers{{lower, late, low},
                                        {late, upper, high},
                                        {early, upper, size - high},
                                        {lower, early, size - low},
                                        {early, late, high - low}}) {
    cut(random, part, depth - 1, pieces);
  }
}

Buffers jigsaw(std::uint64_t seed, Bytes capacity) {
  Random random(seed);
  Buffers pieces;
  cut(random, {0, 1000, capacity}, 3, pieces);
  return pieces;
}

/// Never more than 4 bytes are live, yet it takes 5.
const Buffers awkward{{0, 3, 2}, {0, 2, 2}, {2, 4, 1}, {2, 5, 1},
                      {3, 4, 1}, {3, 5, 1}, {4, 6, 2}, {5, 6, 2}};

TEST_CASE("buffers that are not live together share bytes") {
  const Buffers buffers{{0, 2, 6}, {2, 5, 6}, {-1, 5, 3}, {5, 9, 9}};
  CHECK(live_bytes_bound(buffers) == 9);
  CHECK(pack(buffers).offsets == std::vector<Bytes>{3, 3, 0, 0});
  CHECK(pack_within(buffers, 9).size == 9);
}

TEST_CASE("a buffer with no size or no lifetime takes no room") {
  CHECK(pack({}).size == 0);
  CHECK(pack_within({}, 0).offsets.empty());
  const Buffers buffers{{0, 9, 0}, {4, 4, 100}, {0, 9, 8}};
  CHECK(live_bytes_bound(buffers) == 8);
  CHECK(pack_within(buffers, 8).offsets == std::vector<Bytes>{0, 0, 0});
}

TEST_CASE("extreme times and sizes do not overflow") {
  using Limits = std::numeric_limits<std::int64_t>;
  Buffers buffers = awkward;
  for (Allocation& buffer : buffers) buffer.size <<= 56;
  buffers.push_back({Limits::min(), Limits::max(), 1});
  CHECK(pack_within(buffers, (Bytes{5} << 56) + 1).size == (Bytes{5} << 56) + 1);
  CHECK(is_valid(buffers, pack_within(buffers, Limits::max())));
  CHECK(is_valid(buffers, pack(buffers, {.tolerance = 1e300})));
}

TEST_CASE("bad allocations and options are refused") {
  const auto refusal = [](const Buffers& buffers, double tolerance = 0) {
    return failure(ErrorKind::bad_argument,
                   [&] { return pack(buffers, {.tolerance = tolerance}); });
  };
  CHECK(refusal({{0, 1, 1}, {0, 1, -4}}) == "buffer 1 has the negative size -4");
  CHECK(refusal({{3, 2, 1}}) == "buffer 0 ends at 2, before it starts at 3");
  CHECK(refusal(Buffers(2, {0, 1, Bytes{1} << 61})) == "the buffers' sizes add up to 2^62 or more");
  CHECK(refusal({}, -1) == "the tolerance must be 0 or more, not -1");
  CHECK(failure(ErrorKind::bad_argument, [] { return pack_within({}, -1); }) ==
        "the capacity -1 is negative");
}

TEST_CASE("the search agrees with brute force") {
  int above_bound = 0;
  int beyond_greedy = 0;
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    Buffers buffers = saturated(random, random.integer(5, 10), 4, random.integer(4, 60));
    if (random.chance(0.3)) std::erase_if(buffers, [&](auto) { return random.chance(0.1); });
    const Bytes least = least_by_brute_force(buffers);
    const Packing smallest = pack(buffers, {.steps = unlimited, .tolerance = 0});
    REQUIRE(smallest.size == least);
    REQUIRE(is_valid(buffers, smallest));
    REQUIRE(is_valid(buffers, pack_within(buffers, least)));
    REQUIRE(failure(ErrorKind::does_not_fit, [&] {
              return pack_within(buffers, least - 1);
            }).starts_with("the buffers cannot fit"));
    above_bound += least > live_bytes_bound(buffers) ? 1 : 0;
    beyond_greedy += least < pack(buffers, {.steps = 0}).size ? 1 : 0;
  }
  CHECK(above_bound >= 10);
  CHECK(beyond_greedy >= 100);
}

TEST_CASE("jigsaws that defeat greedy packing fit exactly, and the same way each time") {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    CAPTURE(seed);
    const Buffers pieces = jigsaw(seed, 1_MiB);
    CHECK(pack(pieces, {.steps = 0}).size > 1_MiB);
    const Packing packing = pack_within(pieces, 1_MiB);
    CHECK(is_valid(pieces, packing));
    CHECK(packing.size == 1_MiB);
    CHECK(pack_within(pieces, 1_MiB).offsets == packing.offsets);
  }
}

TEST_CASE("long networks come within the tolerance, at aligned offsets") {
  for (const double skips : {0.0, 0.2}) {
    Random random(1);
    Buffers buffers;
    for (std::int64_t time = 0; time < 20'000; ++time) {
      const std::int64_t reach = random.chance(skips) ? random.integer(3, 9) : 2;
      buffers.push_back({time, time + reach, 64 * random.integer(1, 1000)});
    }
    const Bytes goal = live_bytes_bound(buffers) * 101 / 100;
    CHECK(pack(buffers, {.steps = 0}).size > goal);
    const Packing packing = pack(buffers);
    CHECK(packing.size <= goal);
    CHECK(is_valid(buffers, packing));
    CHECK(std::ranges::all_of(packing.offsets, [](Bytes offset) { return offset % 64 == 0; }));
  }
}

TEST_CASE("lifetimes with too many conflicts to list are packed too") {
  // Activations kept for a backward pass: each conflicts with all the others.
  constexpr std::int64_t depth = 100'000;
  Buffers nested;
  for (std::int64_t time = 0; time < depth; ++time) {
    nested.push_back({time, (3 * depth) - (2 * time), 1 + (time % 7)});
    nested.push_back({(3 * depth) - (2 * time) - 1, (3 * depth) - (2 * time), 1});
  }
  CHECK(pack(nested).size == live_bytes_bound(nested));

  Random random(2);
  Buffers sliding;
  for (std::int64_t time = 0; time < 5000; ++time) {
    sliding.push_back({time, time + random.integer(1, 3000), random.integer(1, 100)});
  }
  CHECK(is_valid(sliding, pack(sliding, {.steps = 0})));
}

TEST_CASE("a refusal gives its cause, a size that would do, and the buffers at the peak") {
  const auto refusal = [](const Buffers& buffers, Bytes capacity, const PackingOptions& options) {
    return failure(ErrorKind::does_not_fit,
                   [&] { return pack_within(buffers, capacity, options); });
  };
  const auto letter = [](std::size_t index) { return std::string(1, "abc"[index]); };
  CHECK(refusal({{0, 4, 1_KiB}, {0, 2, 5}, {3, 6, 2_KiB}}, 3000, {.name = letter}) ==
        "the buffers cannot fit in 3000 B, as more is live at once; 3 KiB would do; "
        "the peak is 3 KiB at time 3: c (2 KiB), a (1 KiB)");
  CHECK(refusal(awkward, 4, {})
            .starts_with(
                "the buffers cannot fit in 4 B, as every arrangement leaves gaps; 5 B would do; "
                "the peak is 4 B at time 0: buffer 0 ("));
  CHECK(refusal(jigsaw(0, 1_MiB), 1_MiB, {.steps = 100})
            .starts_with("gave up fitting the buffers in 1 MiB after 100 steps"));
  CHECK(refusal(Buffers(20, {0, 1, 2}), 1, {}).ends_with("buffer 11 (2 B) and 8 more (16 B)"));
}

}  // namespace
}  // namespace fusile

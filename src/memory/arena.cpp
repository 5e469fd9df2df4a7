#include "arena.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "fusile/support/arithmetic.hpp"
#include "greedy.hpp"

namespace fusile::detail {

Arena::Arena(const Timeline& timeline, Bytes good_enough)
    : buffers_(timeline.buffers),
      origins_(timeline.origins),
      offsets_(buffers_.size()),
      least_(timeline.bound) {
  for (const Lifetime& buffer : buffers_) granule_ = std::gcd(granule_, buffer.size);
  split();
  for (Part& part : parts_) pack_greedily(part, good_enough);
}

/// Cuts wherever no buffer is live across, and stacks at the bottom whatever lives throughout a
/// piece, which may allow more cuts. Neither rules out the smallest packing.
void Arena::split() {
  // Each level of nesting costs a pass, so only so many are taken apart.
  std::int64_t budget = (16 * std::ssize(buffers_)) + (1 << 16);
  std::vector<Part> pending{{.end = buffers_.size()}};
  while (!pending.empty()) {
    const Part whole = pending.back();
    pending.pop_back();
    budget -= std::ssize(buffers_of(whole));
    for (std::size_t begin = whole.begin, end = begin; begin < whole.end; begin = end) {
      std::int32_t last = buffers_[begin].last;
      for (; end < whole.end && buffers_[end].first < last; ++end) {
        last = std::max(last, buffers_[end].last);
      }
      const Part rest = stack_spanning({begin, end, whole.base}, last);
      if (rest.begin < end) (rest.begin > begin && budget > 0 ? pending : parts_).push_back(rest);
    }
  }
}

/// Returns what remains of `part`, whose buffers end by section `last`.
Arena::Part Arena::stack_spanning(Part part, std::int32_t last) {
  const std::int32_t first = buffers_[part.begin].first;
  for (std::size_t at = part.begin; at < part.end && buffers_[at].first == first; ++at) {
    if (buffers_[at].last < last) continue;
    std::swap(buffers_[at], buffers_[part.begin]);
    std::swap(origins_[at], origins_[part.begin]);
    offsets_[part.begin] = part.base;
    part.base += buffers_[part.begin++].size;
  }
  return part;
}

void Arena::pack_greedily(Part& part, Bytes good_enough) {
  const std::span<const Lifetime> buffers = buffers_of(part);
  part.top = std::numeric_limits<Bytes>::max();
  const bool few_conflicts = count_conflicts(buffers) <= (16 * std::ssize(buffers)) + (1 << 22);
  if (few_conflicts) adopt_if_smaller(part, pack_by_size(buffers));
  if (!few_conflicts || part.top > good_enough) adopt_if_smaller(part, pack_by_time(buffers));
}

Verdict Arena::fit(Bytes capacity, std::int64_t& steps) {
  if (capacity < least_) return Verdict::impossible;
  for (Part& part : parts_) {
    const Verdict verdict = part.top <= capacity ? Verdict::fits : fit_part(part, capacity, steps);
    if (verdict == Verdict::impossible) least_ = round_up(capacity + 1, granule_);
    if (verdict != Verdict::fits) return verdict;
  }
  return Verdict::fits;
}

Verdict Arena::fit_part(Part& part, Bytes capacity, std::int64_t& steps) {
  if (steps <= 0) return Verdict::gave_up;
  const SearchResult result = search_packing(buffers_of(part), capacity - part.base, steps);
  steps -= result.steps;
  if (result.verdict == Verdict::fits) adopt_if_smaller(part, result.offsets);
  return result.verdict;
}

void Arena::shrink(Bytes goal, std::int64_t steps) {
  shrink_by_halving(*this, std::max(goal, least_), steps,
                    [&](Bytes failed) { return round_up(failed + 1, granule_); });
}

Bytes Arena::size() const {
  Bytes highest = 0;
  for (std::size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
    highest = std::max(highest, offsets_[buffer] + buffers_[buffer].size);
  }
  return highest;
}

Packing Arena::packing(std::size_t count) const {
  Packing result{std::vector<Bytes>(count), size()};
  for (std::size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
    result.offsets[origins_[buffer]] = offsets_[buffer];
  }
  return result;
}

void Arena::adopt_if_smaller(Part& part, std::span<const Bytes> offsets) {
  Bytes top = 0;
  for (std::size_t at = 0; at < offsets.size(); ++at) {
    top = std::max(top, part.base + offsets[at] + buffers_[part.begin + at].size);
  }
  if (top >= part.top) return;
  part.top = top;
  for (std::size_t at = 0; at < offsets.size(); ++at) {
    offsets_[part.begin + at] = part.base + offsets[at];
  }
}

std::span<const Lifetime> Arena::buffers_of(const Part& part) const {
  return std::span(buffers_).subspan(part.begin, part.end - part.begin);
}

}  // namespace fusile::detail

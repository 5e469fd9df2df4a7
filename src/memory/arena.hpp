#pragma once

#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "search.hpp"
#include "timeline.hpp"

namespace fusile::detail {

/// Gets `arena` as near to `goal` as `steps` allow. `next_hope(size)` follows a size that failed.
void shrink_by_halving(auto& arena, Bytes goal, std::int64_t steps, const auto& next_hope) {
  // Sizes below `low` are ruled out, or were too hard. The first try is for the goal itself.
  Bytes low = goal;
  for (bool first = true; steps > 0; first = false) {
    const Bytes high = arena.size();
    if (low >= high) return;
    const Bytes target = first ? low : std::midpoint(low, high);
    // Half is kept for the easier targets that follow a failure.
    std::int64_t share = steps - (steps / 2);
    steps -= share;
    if (arena.fit(target, share) != Verdict::fits) low = next_hope(target);
    steps += share;
  }
}

/// A packing that is valid from the start, and only ever gets smaller.
class Arena {
 public:
  /// Packs greedily, in a second way too where the first exceeds `good_enough`.
  Arena(const Timeline& timeline, Bytes good_enough);

  /// Tries to get within `capacity`. Takes what it spends from `steps`.
  Verdict fit(Bytes capacity, std::int64_t& steps);
  /// Gets as near to `goal` as `steps` allow.
  void shrink(Bytes goal, std::int64_t steps);

  [[nodiscard]] Bytes size() const;
  /// With offsets for all `count` allocations that the timeline was made from.
  [[nodiscard]] Packing packing(std::size_t count) const;

 private:
  /// The buffers [begin, end), which are packed from `base` up, whatever happens to the others.
  struct Part {
    std::size_t begin = 0;
    std::size_t end = 0;
    Bytes base = 0;
    Bytes top = 0;
  };

  void split();
  Part stack_spanning(Part part, std::int32_t last);
  void pack_greedily(Part& part, Bytes good_enough);
  Verdict fit_part(Part& part, Bytes capacity, std::int64_t& steps);
  void adopt_if_smaller(Part& part, std::span<const Bytes> offsets);
  [[nodiscard]] std::span<const Lifetime> buffers_of(const Part& part) const;

  std::vector<Lifetime> buffers_;
  std::vector<std::size_t> origins_;
  std::vector<Bytes> offsets_;
  std::vector<Part> parts_;
  Bytes least_;        ///< No packing is smaller.
  Bytes granule_ = 0;  ///< Divides every size, and so every offset.
};

}  // namespace fusile::detail

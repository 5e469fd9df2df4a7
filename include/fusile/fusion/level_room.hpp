#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "fusile/program/target.hpp"

namespace fusile::detail {

/// A shared level as planning counts it: in pages, or if it is flat, in units of its alignment.
struct LevelRoom {
  std::size_t level = 0;  ///< Among the target's shared ones.
  bool cached = false;
  bool flat = false;
  Bytes unit = 1;
  std::int64_t units = 0;
  int slots = 0;

  [[nodiscard]] std::int64_t units_for(Bytes size) const { return ceil_div(size, unit); }
  [[nodiscard]] Bytes size() const { return unit * units; }
};

/// The addressed shared levels, nearest first; or if there are none, the cached ones.
[[nodiscard]] inline std::vector<LevelRoom> planned_levels(const Target& target) {
  // Each task lists all that a level holds, so even one without slots needs a bound.
  constexpr int most_in_flat_level = 64;
  const Levels levels = target.shared_levels();
  const bool cached =
      std::all_of(levels.begin(), levels.end(), [](const Level& level) { return level.cached; });
  std::vector<LevelRoom> rooms;
  for (std::size_t index = 0; index < levels.size(); ++index) {
    const Level& level = levels[index];
    if (level.cached != cached) continue;
    const Bytes unit =
        level.flat ? std::max({target.ub_alignment, target.dma.atom, Bytes{8}}) : level.page_size();
    rooms.push_back({index, cached, level.flat, unit, level.flat ? level.size / unit : level.pages,
                     level.flat ? most_in_flat_level : level.slots});
  }
  return rooms;
}

}  // namespace fusile::detail

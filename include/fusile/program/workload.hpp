#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "fusile/program/target.hpp"

namespace fusile {

/// What an estimate is made of: the cycles for which each part of the busiest core is at work.
struct Workload {
  // Places in `busy`.
  static constexpr std::size_t tiles = 0;  ///< Their fixed costs.
  static constexpr std::size_t dram = 1;
  static constexpr std::size_t l2 = 2;
  static constexpr std::size_t descriptors = 3;
  static constexpr std::size_t matrix = 4;
  static constexpr std::size_t vector = 5;
  static constexpr std::size_t engines = 6;  ///< And on, one for each of the target's.

  std::array<double, engines + max_engines> busy{};
  /// Of steps and transfers, the share of the shorter that does not hide behind the longer.
  double exposed = 1;

  /// A chip that lists engines runs all its units at once, and any other one at a time.
  [[nodiscard]] constexpr double cycles(const Target& target) const {
    double steps = busy[matrix] + busy[vector];
    if (!target.engines.empty()) steps = *std::max_element(busy.begin() + matrix, busy.end());
    steps += busy[tiles];
    const double transfers = busy[dram] + busy[l2] + busy[descriptors];
    return target.task_cycles + std::max(steps, transfers) + (exposed * std::min(steps, transfers));
  }
};

}  // namespace fusile

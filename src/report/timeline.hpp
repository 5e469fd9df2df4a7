#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fusile/program/program.hpp"

namespace fusile::detail::reporting {

/// In whole nanoseconds, so that no rounding lets a task overlap the next.
struct TaskTime {
  std::int64_t start = 0;
  std::int64_t duration = 0;

  [[nodiscard]] std::int64_t end() const { return start + duration; }
};

/// Measured tasks ran one after another. Estimated ones start as soon as their stream and their
/// events allow. Throws unless `measured_seconds` is empty or has a time for each task.
[[nodiscard]] std::vector<TaskTime> task_times(const Program& program,
                                               std::span<const double> measured_seconds);

}  // namespace fusile::detail::reporting

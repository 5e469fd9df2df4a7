#pragma once

#include <cstddef>
#include <span>

#include "fusile/program/program.hpp"

namespace fusile {

/// How long one task of a program took on the real chip.
struct MeasuredTask {
  std::size_t task = 0;
  double cycles = 0;
};

struct FittedChip {
  Target target;
  /// How far the estimates are from the measurements, as the root mean square of the logarithms of
  /// their ratios. A small one is nearly a share: 0.1 is about 10%.
  double error_before = 0;
  double error_after = 0;
};

/// The program's target, with the rates, engines and fixed costs that best explain the
/// measurements. One that they say nothing of stays as it is. The program must come from `compile`,
/// and not from a file.
[[nodiscard]] FittedChip fit_rates(const Program& program, std::span<const MeasuredTask> measured);

}  // namespace fusile

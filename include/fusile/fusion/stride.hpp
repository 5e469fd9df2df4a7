#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fusile/fusion/schedule.hpp"

namespace fusile::detail {

/// Kernels `first` to `last`, run a slice at a time: `parts` groups of samples or, where
/// `by_rows`, that many bands of rows of each sample.
struct SlicedRun {
  std::size_t first = 0;
  std::size_t last = 0;
  std::int64_t parts = 1;
  bool by_rows = false;
  /// The slices are small enough for the run's weights to stay in L2 throughout.
  bool holds_weights = false;
};

/// How one argument's storage divides into samples and rows. A count of 0 means that it does not.
struct Stripes {
  std::int64_t samples = 0;
  std::int64_t rows = 0;
  std::size_t row_axis = 0;
};

inline constexpr std::size_t batch_loop = 0;
inline constexpr std::size_t row_loop = 2;

[[nodiscard]] Stripes stripes_of(const Schedule& schedule, const ScheduledKernel& kernel,
                                 std::size_t argument);

/// Which match of which `Stride` pattern a kernel lies in.
struct StrideRegion {
  std::size_t match = 0;    ///< From 1; 0 for none.
  std::size_t pattern = 0;  ///< Counting only the enabled strides.
};

/// One for each kernel. Appends a count for each enabled stride.
[[nodiscard]] std::vector<StrideRegion> find_stride_regions(
    const Schedule& schedule, const Graph& graph, const pattern::PatternList<Graph>& patterns,
    std::vector<PatternCount>& counts);

/// The runs and slice counts of least estimated traffic. A run stays within one region.
[[nodiscard]] std::vector<SlicedRun> choose_slices(const Schedule& schedule,
                                                   std::span<const StrideRegion> regions,
                                                   const Target& target);

/// Makes the launches. What lives only inside a run gets a small storage for each slice; the
/// slices of anything else converge in place.
void make_launches(Schedule& schedule, std::span<const SlicedRun> runs, const Target& target);

}  // namespace fusile::detail

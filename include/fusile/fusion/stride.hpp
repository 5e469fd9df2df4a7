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

/// Where one `Stride` pattern matches.
struct StrideRegions {
  std::vector<std::size_t> match_of;  ///< For each kernel: from 1, or 0 for none.
  std::size_t matches = 0;
  bool only_rows = false;
};

[[nodiscard]] StrideRegions find_stride_regions(const Schedule& schedule, const Graph& graph,
                                                const pattern::PatternList<Graph>& patterns,
                                                const pattern::PatternInfo& stride);

/// Whether the pattern names rows and not the batch. Throws if it names only what cannot be cut.
bool cuts_only_rows(const pattern::PatternInfo& stride);

/// The runs and slice counts of least estimated traffic. A run stays within one match.
[[nodiscard]] std::vector<SlicedRun> choose_slices(const Schedule& schedule,
                                                   const StrideRegions& regions,
                                                   const Target& target);

/// Makes the launches. What lives only inside a run gets a small storage for each slice; the
/// slices of anything else converge in place.
void make_launches(Schedule& schedule, std::span<const SlicedRun> runs, const Target& target);

}  // namespace fusile::detail

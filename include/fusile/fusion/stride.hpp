#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fusile/fusion/cuts.hpp"
#include "fusile/fusion/level_room.hpp"

namespace fusile::detail {

/// Where one `Stride` pattern matches, and the axes that it names.
struct StrideRegions {
  std::vector<std::size_t> match_of;  ///< For each kernel: from 1, or 0 for none.
  std::size_t matches = 0;
  std::vector<pattern::Axis> axes;  ///< To name the batch, or none, is to name rows too.
};

[[nodiscard]] StrideRegions find_stride_regions(const Schedule& schedule, const Graph& graph,
                                                const pattern::PatternList<Graph>& patterns,
                                                const pattern::PatternInfo& stride);

/// Kernels `first` to `last`, run a slice at a time.
struct SlicedRun {
  std::size_t first = 0;
  std::size_t last = 0;
  pattern::Axis axis = pattern::Axis::batch;
  /// Each kernel makes this many positions at a turn, and the tensors between them are rings;
  std::int64_t band = 0;
  /// or else the results are made in this many parts, each with halos of its own.
  std::int64_t parts = 0;
};

/// A result that lies where an operand did, which is dead by the time that each part is written.
struct Takeover {
  std::size_t result = 0;
  std::size_t operand = 0;
};

struct SlicePlan {
  std::vector<SlicedRun> runs;  ///< In order.
  /// For each kernel, where each argument lies. Empty if that is left to `plan_l2`.
  std::vector<Residences> residences;
  std::vector<Takeover> takeovers;  ///< In order.
};

/// For a cache: the runs of least estimated traffic. A run stays within one match.
[[nodiscard]] std::vector<SlicedRun> choose_slices(CutTable& table, const StrideRegions& regions,
                                                   const LevelRoom& cache, const Target& target);

/// Makes the launches. What lives only inside a run gets a small storage; the slices of anything
/// else converge in place.
void make_launches(Schedule& schedule, const SlicePlan& plan, CutTable& table,
                   const Target& target);
/// One for each kernel.
void make_launches(Schedule& schedule);

/// How tensors are aligned where several are joined into one.
[[nodiscard]] inline Bytes bundle_alignment(const Target& target) {
  return std::max<Bytes>(target.dram_alignment, 8);
}

/// A bit for each argument that the program has loaded in full before it stores its only result.
[[nodiscard]] std::uint64_t loaded_before_storing(const TileProgram& program);

/// Lets each result take the storage of an operand that dies in the same launch, where it can, and
/// makes the takeovers that the tilings allow. @pre the launches are tiled
void reuse_in_place(Schedule& schedule, std::span<const Takeover> takeovers = {});

}  // namespace fusile::detail

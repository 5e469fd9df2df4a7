#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "fusile/fusion/axis.hpp"
#include "fusile/fusion/schedule.hpp"

// Where kernels can be cut along an axis, and what a cut does to the tensors between them. Tensors
// are compared in bytes, so that any views may lie between a writer and a reader.
namespace fusile::detail {

/// How an argument follows the loop that is cut. Its storage is a sequence of periods, through each
/// of which the loop goes once, a step at a time.
struct Track {
  std::size_t axis = 0;
  std::int64_t block = 1;  ///< The positions in a step.
  Bytes step = 0;
  Bytes period = 0;  ///< 0 if it does not follow the loop so.
};

struct KernelCut {
  std::size_t loop = 0;
  std::int64_t extent = 0;   ///< 0 if the kernel cannot be cut.
  std::int64_t granule = 1;  ///< Cuts at multiples of this split no block of a result.
  /// Rows are cut one sample at a time, and this many times. 1 along any other axis.
  std::int64_t samples = 1;
  std::size_t earliest = 0;      ///< The first kernel that can share a run with it.
  SmallVector<Track, 4> tracks;  ///< One for each argument.

  /// How many positions it makes at a turn, in a run with that band.
  [[nodiscard]] std::int64_t band_for(std::int64_t band) const {
    return std::min(extent, round_up(band, granule));
  }
};

/// The kernels that use a tensor.
struct Users {
  std::size_t first = SIZE_MAX;
  std::size_t last = 0;
  std::size_t last_writer = 0;
};

/// Works out each axis when it is first asked for.
class CutTable {
 public:
  /// The schedule's kernels must not change meanwhile. With `whole_rows`, a band of rows must be
  /// consecutive bytes.
  explicit CutTable(const Schedule& schedule, bool whole_rows = false);

  /// One for each kernel.
  [[nodiscard]] const std::vector<KernelCut>& along(pattern::Axis axis);
  [[nodiscard]] const Users& users(std::size_t tensor) const { return users_[tensor]; }

  /// Whether the tensor lives only while kernels `first` to `last` run.
  [[nodiscard]] bool is_inside(std::size_t tensor, std::size_t first, std::size_t last) const {
    return schedule_->storages[tensor].region == MemoryRegion::data &&
           users_[tensor].first >= first && users_[tensor].last <= last;
  }

  /// All of a kernel's loops, but for `count` positions of its cut from `begin`, in one sample.
  [[nodiscard]] Box slice(pattern::Axis axis, std::size_t kernel, std::int64_t begin,
                          std::int64_t count, std::int64_t sample = 0);

  [[nodiscard]] const Schedule& schedule() const { return *schedule_; }

 private:
  const Schedule* schedule_;
  bool whole_rows_;
  std::vector<Users> users_;
  std::array<std::optional<std::vector<KernelCut>>, separable_words.size()> cuts_;
};

/// Restates a whole argument for a storage whose periods are `period` bytes long.
void shorten_periods(Argument& argument, const Track& track, Bytes period);

}  // namespace fusile::detail

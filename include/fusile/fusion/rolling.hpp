#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "fusile/fusion/cuts.hpp"

namespace fusile::detail {

/// A half-open range that grows to hold others.
struct Hull {
  std::int64_t begin = INT64_MAX;
  std::int64_t end = 0;

  void cover(const Hull& other) {
    if (other.empty()) return;
    begin = std::min(begin, other.begin);
    end = std::max(end, other.end);
  }
  [[nodiscard]] bool empty() const { return end <= begin; }
};

/// Some positions of one kernel's cut.
struct Slice {
  std::size_t kernel = 0;
  Hull positions;
};

/// Kernels `first` to `last`, each of which makes only what later ones ask of it. Demand comes from
/// the back, so what is true of a tensor here is true in any shorter run that ends alike.
class Cascade {
 public:
  /// @pre they can share a run
  Cascade(CutTable& table, pattern::Axis axis, std::size_t first, std::size_t last);

  /// Each kernel makes `band` positions at a turn, and each just once. `slices` may be null.
  void roll(std::int64_t band, std::vector<Slice>* slices);
  /// The slices that make one of `parts` equal parts of the results, halos and all.
  [[nodiscard]] std::vector<Slice> recompute(std::int64_t part, std::int64_t parts);

  /// The bytes of each period of a tensor that the run writes which must be kept: after `roll` a
  /// ring from 0, and after `recompute` those that the part touches. Empty for one with no track.
  [[nodiscard]] Hull kept(std::size_t tensor) const;

 private:
  /// An argument whose tensor is written in the run.
  struct Link {
    std::size_t member;
    std::size_t tensor;  ///< Among `tensors_`.
    Track track;
    Reach reach;
    std::int64_t whole;
    bool written;

    /// The bytes of a period that those positions of the cut touch.
    [[nodiscard]] Hull bytes(const Hull& positions) const;
  };

  struct Member {
    const KernelCut* cut;
    SmallVector<std::size_t, 4> links;
    bool makes_result = false;  ///< It makes something that no later member asks for in full.
    std::int64_t made = 0;
  };

  struct Between {
    std::size_t tensor;
    Bytes period;
    Bytes step = 1;  ///< A multiple of every user's.
    SmallVector<std::size_t, 3> links;
    Hull kept;
  };

  void take_turn(std::size_t index, std::int64_t band, std::vector<Slice>* slices);

  std::size_t first_;
  std::vector<Member> members_;
  std::vector<Between> tensors_;
  std::vector<Link> links_;
};

}  // namespace fusile::detail

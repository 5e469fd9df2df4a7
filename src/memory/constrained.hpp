#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fusile/support/random.hpp"
#include "search.hpp"
#include "timeline.hpp"

namespace fusile::detail {

/// The stretches of time over which allocations with gaps are live.
struct LiveStretches {
  LiveStretches(std::span<const Allocation> allocations, std::span<const LifetimeGap> gaps);

  std::vector<Allocation> stretches;
  std::vector<std::size_t> owners;  ///< For each stretch, its index among the allocations.
};

/// What errors call an allocation.
[[nodiscard]] std::string buffer_name(const PackingOptions& options, std::size_t index);

/// As `Arena`, for buffers with pins or gaps, which a skyline cannot describe.
///
/// It puts each buffer at the lowest free offset, and searches over their order. That loses
/// nothing: taking the buffers of any packing from the bottom up puts none of them higher.
class ConstrainedArena {
 public:
  /// `timeline` is that of the stretches. Throws if the pins contradict each other.
  ConstrainedArena(std::span<const Allocation> allocations, const LiveStretches& live,
                   const Timeline& timeline, const PackingOptions& options);

  Verdict fit(Bytes capacity, std::int64_t& steps);
  void shrink(Bytes goal, std::int64_t steps);

  [[nodiscard]] Bytes size() const { return best_.size; }
  [[nodiscard]] Packing packing() const { return best_; }

 private:
  static constexpr Bytes unplaced = -1;

  void find_rivals(const LiveStretches& live, const Timeline& timeline);
  void pin(const PackingOptions& options);
  [[nodiscard]] Bytes end_of(std::size_t buffer) const {
    return offsets_[buffer] + allocations_[buffer].size;
  }
  Bytes lowest_offset(std::size_t buffer, std::int64_t& steps);
  void place_in_order(std::int64_t& steps);
  void adopt_if_smaller();
  void order_as_if_unconstrained(Bytes capacity, std::int64_t& steps);
  void promote_those_above(Bytes capacity);
  bool try_all_orders(Bytes capacity, std::pair<Bytes, std::size_t> least, std::int64_t& steps);

  std::span<const Allocation> allocations_;
  std::vector<std::vector<std::uint32_t>> rivals_;
  std::vector<std::size_t> order_;  ///< Of the buffers that take room and are not pinned.
  std::vector<Bytes> offsets_;
  std::vector<std::pair<Bytes, Bytes>> taken_;
  Packing best_;
  Bytes least_;  ///< No packing is smaller.
  Random random_{0};
};

}  // namespace fusile::detail

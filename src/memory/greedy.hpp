#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "timeline.hpp"

// Here, as in the search, `buffers` are in order of their first section.
namespace fusile::detail {

/// Pairs of buffers that are live together.
[[nodiscard]] std::int64_t count_conflicts(std::span<const Lifetime> buffers);

/// Allocates and frees in order of time, as a heap would. O(n log n), however many conflict.
[[nodiscard]] Packing pack_by_time(std::span<const Lifetime> buffers);

/// Puts one buffer after another at the lowest free offset. Linear in the number of conflicts.
class FirstFit {
 public:
  explicit FirstFit(std::span<const Lifetime> buffers);

  /// The first call takes the largest buffers first.
  [[nodiscard]] Packing pack();

 private:
  std::span<const Lifetime> buffers_;
  std::vector<std::size_t> rival_starts_;
  std::vector<std::int32_t> rivals_;
  std::vector<std::int32_t> order_;
};

}  // namespace fusile::detail

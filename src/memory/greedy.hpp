#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "timeline.hpp"

// Here `buffers` are in order of their first section.
namespace fusile::detail {

/// Counts the pairs of buffers that are live together.
[[nodiscard]] std::int64_t count_conflicts(std::span<const Lifetime> buffers);

/// Allocates and frees in order of time, as a heap would. O(n log n), however many conflict.
[[nodiscard]] std::vector<Bytes> pack_by_time(std::span<const Lifetime> buffers);

/// Puts each buffer at the lowest free offset, the largest first. Time and memory grow with the
/// number of conflicts.
[[nodiscard]] std::vector<Bytes> pack_by_size(std::span<const Lifetime> buffers);

}  // namespace fusile::detail

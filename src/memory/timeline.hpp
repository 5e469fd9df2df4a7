#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fusile/memory/packing.hpp"

namespace fusile::detail {

/// A buffer that takes room, live over the sections [first, last).
struct Lifetime {
  std::int32_t first = 0;
  std::int32_t last = 0;
  Bytes size = 0;
};

/// Allocations with time reduced to what matters: a section is a largest set of buffers that are
/// live together, and two buffers conflict exactly if they share a section.
struct Timeline {
  explicit Timeline(std::span<const Allocation> allocations);

  std::vector<Lifetime> buffers;     ///< In order of `first`.
  std::vector<std::size_t> origins;  ///< For each buffer, its index among the allocations.
  std::vector<Bytes> live_bytes;     ///< For each section.
  Bytes bound = 0;                   ///< The most live bytes.
  std::int64_t peak_time = 0;        ///< When that many are first live.
};

}  // namespace fusile::detail

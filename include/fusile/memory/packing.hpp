#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusile/support/bytes.hpp"

// Gives buffers offsets, so that those which are live together never share a byte. Every offset is
// a sum of sizes and pinned offsets, so it is as aligned as they are. The same input gives the same
// packing.
namespace fusile {

/// A buffer that is live over [lower, upper). With no size or no lifetime, it gets offset 0 and
/// takes no room.
struct Allocation {
  std::int64_t lower = 0;
  std::int64_t upper = 0;
  Bytes size = 0;
};

/// The allocation at index `buffer` must lie at `offset`.
struct PinnedOffset {
  std::size_t buffer = 0;
  Bytes offset = 0;
};

/// The allocation at index `buffer` is not live over [lower, upper).
struct LifetimeGap {
  std::size_t buffer = 0;
  std::int64_t lower = 0;
  std::int64_t upper = 0;
};

struct Packing {
  std::vector<Bytes> offsets;  ///< One for each allocation, in their order.
  Bytes size = 0;              ///< The highest end.
};

struct PackingOptions {
  /// The most work to do after the first greedy packing; 0 for none. A step takes a few
  /// nanoseconds. By default `pack` may take some microseconds a buffer, and `pack_within` some
  /// seconds in all.
  std::optional<std::int64_t> steps;
  /// `pack` stops once it is within this fraction of the live-bytes bound.
  double tolerance = 0.01;
  /// What errors call the allocation at an index; by default, "buffer 3".
  std::function<std::string(std::size_t)> name;
  std::span<const PinnedOffset> pins;
  std::span<const LifetimeGap> gaps;
};

/// The most bytes that are live at once. No packing is smaller.
/// @throws Error (bad_argument), as the functions below do, for a negative size, an `upper` below
///         its `lower`, or sizes whose sum overflows.
[[nodiscard]] Bytes live_bytes_bound(std::span<const Allocation> allocations,
                                     std::span<const LifetimeGap> gaps = {});

/// As small a packing as a little effort finds.
[[nodiscard]] Packing pack(std::span<const Allocation> allocations,
                           const PackingOptions& options = {});

/// A packing no larger than `capacity`.
/// @throws Error (does_not_fit), which tells whether none exists or the search gave up, itemises
///         the buffers at the peak, and names a capacity that would do.
[[nodiscard]] Packing pack_within(std::span<const Allocation> allocations, Bytes capacity,
                                  const PackingOptions& options = {});

}  // namespace fusile

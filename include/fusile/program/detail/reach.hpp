#pragma once

#include <cstdint>
#include <optional>

#include "fusile/program/buffer.hpp"

// The algebra of windows. The planner composes a scope's index maps with it, and the loader of
// program files checks them.
namespace fusile::detail {

/// Where an operand's axis of `extent` is read, if `own` is its window on a result's axis of
/// `result_extent`, and that is made at `result`. Nothing if no one window says so exactly.
[[nodiscard]] std::optional<Reach> composed(const AxisAccess& own, std::int64_t extent,
                                            const Reach& result, std::int64_t result_extent);

/// Without the bounds that no tile meets while its loop runs from `origin` for `length`.
[[nodiscard]] Reach loosened(Reach reach, std::int64_t extent, std::int64_t origin,
                             std::int64_t length);

/// The least that holds both, at every tile.
[[nodiscard]] Reach hull(const Reach& a, const Reach& b);

}  // namespace fusile::detail

#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "fusile/program/program.hpp"

// A plan for a bound serves every smaller size. Its tensors keep their strides and addresses, and
// its loops stop early.
namespace fusile {

using RunTimeExtents = std::span<const RunTimeExtent>;

/// `extents` with each room replaced by its length.
[[nodiscard]] Extents shortened(Extents extents, RunTimeExtents lengths);

/// The task that works on just those lengths, in no more blocks. Nothing if it has no such axis.
[[nodiscard]] std::optional<Task> shortened(const Task& task, RunTimeExtents lengths);

/// With all its tasks shortened. Its ports keep their rooms, since they give the strides.
[[nodiscard]] Program shortened(const Program& program, RunTimeExtents lengths);

namespace detail {

/// The first room above `length`: a prime times a power of two, which other extents seldom share.
[[nodiscard]] std::int64_t room_above(std::int64_t length);

/// Whether `extent` has the room's prime as a factor.
[[nodiscard]] bool is_akin(std::int64_t extent, std::int64_t room);

/// Whether every task has that axis, if at all, as a plain one: not merged with another, sliced,
/// or read through a window. Only then may the program be shortened.
[[nodiscard]] bool keeps_axis_apart(const Program& program, std::int64_t room);

}  // namespace detail
}  // namespace fusile

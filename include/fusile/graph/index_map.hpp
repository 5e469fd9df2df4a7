#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "fusile/graph/tensor_view.hpp"

namespace fusile {

/// Which part of one operand axis an operator reads to make a part of its first result.
struct AxisAccess {
  enum class Kind : std::uint8_t {
    /// Position `o` on result axis `axis` reads at most `extent` positions, starting from
    /// `floor((o + shift) / divisor) * stride + offset`. Those outside the operand are padding.
    window,
    /// Summed or otherwise folded away. Axes with the same `axis` run together, and the operator's
    /// `update` takes any part of them.
    reduced,
    /// All of it, for any result.
    whole,
    /// Wherever another operand's values point.
    indexed,
  };

  Kind kind = Kind::whole;
  int axis = 0;
  std::int64_t stride = 1;
  std::int64_t offset = 0;
  std::int64_t extent = 1;
  std::int64_t divisor = 1;
  std::int64_t shift = 0;

  /// Position `o` on result axis `axis` reads position `o`.
  static constexpr AxisAccess same(std::size_t axis) { return window(axis, 1, 0, 1); }
  static constexpr AxisAccess window(std::size_t axis, std::int64_t stride, std::int64_t offset,
                                     std::int64_t extent, std::int64_t divisor = 1,
                                     std::int64_t shift = 0) {
    return {Kind::window, static_cast<int>(axis), stride, offset, extent, divisor, shift};
  }
  static constexpr AxisAccess reduced(std::size_t reduction) {
    return {.kind = Kind::reduced, .axis = static_cast<int>(reduction)};
  }
  static constexpr AxisAccess whole() { return {}; }
  static constexpr AxisAccess indexed() { return {.kind = Kind::indexed}; }

  friend constexpr bool operator==(const AxisAccess&, const AxisAccess&) = default;
};

/// One access for each axis of a tensor.
using Access = SmallVector<AxisAccess, 4>;

/// How the parts of an operator's tensors depend on each other. Tile footprints, halos, fusibility
/// and the batch axis all derive from it.
struct IndexMap {
  /// One for each operand; empty for an absent one.
  std::vector<Access> inputs;
  /// One for each result after the first, using only `same` and `whole`.
  std::vector<Access> other_outputs;
  /// Axes of the first result that must be made in one piece, such as a softmax's.
  SmallVector<int, 4> undivided_axes;
};

/// The access of an operand that is broadcast against a result of rank `result_rank`.
inline Access broadcast_access(const Shape& operand, std::size_t result_rank) {
  Access access;
  for (std::size_t axis = 0; axis < operand.size(); ++axis) {
    access.push_back(operand[axis] == 1 ? AxisAccess::whole()
                                        : AxisAccess::same(result_rank - operand.size() + axis));
  }
  return access;
}

/// The part of an operand of `extents` that the non-empty box `result` reads, padding left out.
inline Box footprint(const Access& access, const Extents& extents, const Box& result) {
  Box box{Extents(extents.size(), 0), extents};
  for (std::size_t axis = 0; axis < access.size(); ++axis) {
    const AxisAccess& along = access[axis];
    if (along.kind != AxisAccess::Kind::window) continue;
    const auto start = [&](std::int64_t position) {
      return (detail::floor_div(position + along.shift, along.divisor) * along.stride) +
             along.offset;
    };
    const auto source = static_cast<std::size_t>(along.axis);
    const std::int64_t first = start(result.origin[source]);
    const std::int64_t last = start(result.origin[source] + result.extents[source] - 1);
    const auto clipped = [&](std::int64_t at) {
      return std::clamp<std::int64_t>(at, 0, extents[axis]);
    };
    box.origin[axis] = clipped(std::min(first, last));
    box.extents[axis] = clipped(std::max(first, last) + along.extent) - box.origin[axis];
  }
  return box;
}

}  // namespace fusile

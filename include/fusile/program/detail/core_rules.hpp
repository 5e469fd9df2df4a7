#pragma once

#include "fusile/program/buffer.hpp"
#include "fusile/program/target.hpp"

namespace fusile::detail {

/// What a core's kind of memory allows a tile program. The planner keeps to it, and the loader
/// checks it.
struct CoreRules {
  /// Whether tiles must fit. If not, they only aim to, and are never less than a granule.
  bool bounded;
  /// Whether tiles are copies. If not, one that is loaded or stored is a view of its argument, as
  /// is any that shares a stored tile's room, and partial sums lie in the result.
  bool copies_tiles;
  /// Whether a kernel with several anchors may split reductions and hold views, and whether
  /// running statistics can be kept.
  bool nests;
};

inline constexpr CoreRules scratchpad_rules{.bounded = true, .copies_tiles = true, .nests = true};
inline constexpr CoreRules cache_rules{.bounded = false, .copies_tiles = false, .nests = false};

[[nodiscard]] constexpr const CoreRules& core_rules(const Target& target) {
  return target.cached ? cache_rules : scratchpad_rules;
}

/// Whether their tiles are always the same part of tensors of one type, so that one room suits
/// both.
[[nodiscard]] inline bool are_alike(const Buffer& a, const Buffer& b) {
  return a.dtype == b.dtype && a.whole == b.whole && a.access == b.access && a.trims == b.trims &&
         a.memory == b.memory && a.blocks == b.blocks;
}

}  // namespace fusile::detail

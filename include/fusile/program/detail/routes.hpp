#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "fusile/program/target.hpp"

namespace fusile::detail {

/// Where a tile goes first on a shortest way between two memories, if there is one. Ways lead only
/// through the core's own memories.
constexpr std::optional<Memory> next_hop(const Target& target, Memory from, Memory to) {
  if (target.transfers.has(from, to)) return to;
  // Breadth first, backwards from `to`.
  std::array<Memory, core_memory_count + 1> reached{to};
  for (std::size_t next = 0, count = 1; next < count; ++next) {
    for (const Memory memory : core_memories) {
      bool known = memory == from;
      for (std::size_t index = 0; index < count; ++index) known = known || reached[index] == memory;
      if (known || target.capacity(memory) == 0 || !target.transfers.has(memory, reached[next]))
        continue;
      if (target.transfers.has(from, memory)) return memory;
      reached[count++] = memory;
    }
  }
  return std::nullopt;
}

/// Whether tiles can get to, and results can get out of, each memory that the chip has.
constexpr bool is_connected(const Target& target) {
  using enum Memory;
  const auto fed = [&](Memory memory) {
    return target.capacity(memory) == 0 || next_hop(target, global, memory);
  };
  return fed(ub) && fed(l1) && fed(weight_buffer) && next_hop(target, ub, global) &&
         (target.l0c_size == 0 || next_hop(target, l0c, global));
}

}  // namespace fusile::detail

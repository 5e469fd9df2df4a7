#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "fusile/support/bytes.hpp"

// A core's memories, and the ways between them.
namespace fusile {

/// Where a tile lives while a core works on it.
enum class Memory : std::uint8_t {
  ub,             ///< The unified buffer: the core's scratchpad.
  l1,             ///< Stages the operands of the matrix unit.
  l0c,            ///< The accumulator: holds the matrix unit's partial sums.
  weight_buffer,  ///< Stages a product's filters or right matrix, in place of L1.
  global,         ///< Off the core, in L2 or DRAM. A gather reads its table there in place.
};

inline constexpr std::size_t core_memory_count = 4;
inline constexpr std::array<Memory, core_memory_count> core_memories{
    Memory::ub, Memory::l1, Memory::l0c, Memory::weight_buffer};

constexpr std::string_view to_string(Memory memory) {
  constexpr std::array<std::string_view, 5> names{"UB", "L1", "L0C", "weight buffer", "global"};
  return names[static_cast<std::size_t>(memory)];
}

/// What there is to say about a core's memory beyond its size.
struct MemoryTraits {
  std::string_view name;  ///< Yours, for messages.
  /// Of equal size. No bank holds both a first and a second copy of double-buffered tiles, so a
  /// transfer and a step never contend for one.
  int banks = 1;
  Bytes reserved = 0;   ///< At its start. No buffer lies there.
  Bytes alignment = 0;  ///< Of buffers, if not the chip's `ub_alignment`.
};

/// The pairs of memories between which a core can move a tile.
class Transfers {
 public:
  struct Route {
    Memory from;
    Memory to;
  };

  constexpr Transfers(std::initializer_list<Route> routes) {
    for (const Route& route : routes) add(route.from, route.to);
  }

  [[nodiscard]] static constexpr Transfers all() {
    Transfers every{};
    every.bits_ = (1U << (places * places)) - 1;
    return every;
  }

  constexpr Transfers& add(Memory from, Memory to) {
    bits_ |= bit(from, to);
    return *this;
  }

  [[nodiscard]] constexpr bool has(Memory from, Memory to) const {
    return (bits_ & bit(from, to)) != 0;
  }

  friend constexpr bool operator==(const Transfers&, const Transfers&) = default;

 private:
  static constexpr std::size_t places = core_memory_count + 1;

  static constexpr std::uint32_t bit(Memory from, Memory to) {
    return 1U << ((static_cast<std::size_t>(from) * places) + static_cast<std::size_t>(to));
  }

  std::uint32_t bits_ = 0;
};

/// What one descriptor of a load or store can say. A tile that needs more takes several.
struct DmaLimits {
  /// How many axes, the contiguous row included: 1 is a plain copy, and 2 a strided matrix.
  int rank = INT32_MAX;
  /// The bounds on each other axis's stride off the core. Negative ones reverse, and 0 repeats.
  Bytes min_stride = INT64_MIN;
  Bytes max_stride = INT64_MAX;
  double descriptor_cycles = 0;  ///< The fixed cost of each, for the cost model.
  /// Off the core, addresses, strides and rows of all but weights are multiples of this.
  Bytes atom = 1;
  /// For the cost model: starting a contiguous run costs as much as moving this many bytes.
  double run_overhead = 64;

  friend constexpr bool operator==(const DmaLimits&, const DmaLimits&) = default;
};

}  // namespace fusile

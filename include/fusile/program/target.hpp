#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fusile/graph/op_info.hpp"
#include "fusile/support/bytes.hpp"

namespace fusile {

/// Where a tile lives while a core works on it.
enum class Memory : std::uint8_t {
  ub,      ///< The unified buffer: the core's scratchpad.
  l1,      ///< Stages the operands of the matrix unit.
  l0c,     ///< Holds the matrix unit's partial sums.
  global,  ///< Not staged: a table that a gather reads in place.
};

inline constexpr std::size_t core_memory_count = 3;

constexpr std::string_view to_string(Memory memory) {
  constexpr std::array<std::string_view, 4> names{"UB", "L1", "L0C", "global"};
  return names[static_cast<std::size_t>(memory)];
}

/// The product that the matrix unit does in one go: (m x k) by (k x n).
struct MatrixBlock {
  std::int64_t m = 1;
  std::int64_t k = 1;
  std::int64_t n = 1;
};

/// What one core does in a cycle. Only the cost model reads these.
struct Rates {
  double dram_bytes = 16;
  double l2_bytes = 64;
  double vector_bytes = 128;
  double multiply_adds = 256;
};

/// A chip as a plain value. `target_of<Hardware>` makes one from a traits class, whose members
/// have the same names and these defaults.
struct Target {
  std::string_view name;
  int cores = 1;
  Bytes ub_size = 0;  ///< Per core.
  Bytes l2_size = 0;  ///< Shared; 0 for none.

  Bytes l1_size = 0;   ///< Per core; without it, the matrix unit reads UB.
  Bytes l0a_size = 0;  ///< Per core. The matrix unit streams blocks from L1 through L0A and L0B.
  Bytes l0b_size = 0;
  Bytes l0c_size = 0;  ///< Per core; without it, partial sums stay in UB.
  Bytes ub_alignment = 32;
  Bytes dram_alignment = 512;
  MatrixBlock matrix_block;
  Rates rates;
  double clock_mhz = 1000;
  double tile_cycles = 100;   ///< The fixed cost of a tile,
  double task_cycles = 2000;  ///< and of a task.
  int l2_pages = 64;
  int l2_slots = 8;  ///< How many tensors L2 can hold at once.
  int scope_members = 32;
  int inline_arguments = 16;  ///< A task with more passes them in a table.
  bool double_buffering = true;
  bool atomic_add = false;  ///< Whether a store can add to what is there.
  bool scalar_cpu = false;  ///< Whether the device has a CPU for what its cores cannot run.
  /// UB and L2 are caches: the plan aims to fit them, but nothing is mapped and nothing overflows.
  bool cached = false;
  /// Whether the cores can run a node. Null means any node that has an index map.
  bool (*supports)(const OpInfo&, const Signature&) = nullptr;

  [[nodiscard]] constexpr Bytes capacity(Memory memory) const {
    return memory == Memory::ub ? ub_size : memory == Memory::l1 ? l1_size : l0c_size;
  }

  /// Whole elements of any type, so that none lies across two pages.
  [[nodiscard]] constexpr Bytes l2_page_size() const { return l2_size / l2_pages / 8 * 8; }
};

}  // namespace fusile

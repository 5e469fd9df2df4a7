#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "fusile/graph/ids.hpp"
#include "fusile/graph/op_info.hpp"
#include "fusile/program/capabilities.hpp"
#include "fusile/program/memories.hpp"

namespace fusile {

class Graph;
class TilerRegistry;
struct Tiling;
struct TilingProblem;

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
/// have the same names and these defaults. What its strings and spans view must outlive it.
struct Target {
  std::string_view name;
  int cores = 1;
  Bytes ub_size = 0;  ///< Per core.
  Bytes l2_size = 0;  ///< Shared; 0 for none.

  Bytes l1_size = 0;   ///< Per core; without it, the matrix unit reads UB.
  Bytes l0a_size = 0;  ///< Per core. The matrix unit streams blocks from L1 through L0A and L0B.
  Bytes l0b_size = 0;
  Bytes l0c_size = 0;            ///< Per core; without it, partial sums stay in UB.
  Bytes weight_buffer_size = 0;  ///< Per core; without it, both factors lie in one memory.
  MemoryTraits ub;
  MemoryTraits l1;
  MemoryTraits l0c;
  MemoryTraits weight_buffer;
  Bytes ub_alignment = 32;
  Bytes dram_alignment = 512;
  Transfers transfers = Transfers::all();
  DmaLimits dma;

  MatrixBlock matrix_block;
  Rates rates;
  double clock_mhz = 1000;
  double tile_cycles = 100;   ///< The fixed cost of a tile,
  double task_cycles = 2000;  ///< and of a task.
  int l2_pages = 64;
  int l2_slots = 8;  ///< How many tensors L2 can hold at once.
  int scope_members = 32;
  int inline_arguments = 16;  ///< A task with more passes them in a table.
  /// Whether transfers run beside steps. Tile programs then say who waits for whom.
  bool double_buffering = true;
  bool atomic_add = false;  ///< Whether a store can add to what is there.
  bool scalar_cpu = false;  ///< Whether the device has a CPU for what its cores cannot run.
  /// UB and L2 are caches: the plan aims to fit them, but nothing is mapped and nothing overflows.
  bool cached = false;

  /// The steps that the cores have. None means any operator that has an index map.
  std::span<const SupportedOperator> operators;
  /// Operators for which the backend has a whole kernel of its own. They are not fused or tiled.
  std::span<const SupportedOperator> library;
  DTypeSet dtypes = DTypeSet::all();              ///< Of any step's data.
  DTypeSet accumulator_dtypes = DTypeSet::all();  ///< In which products can be summed.
  Layouts layouts;
  Requantization requantization;

  // The backend's say. Each may be null.

  /// Whether the cores can run a node that the lists above allow.
  bool (*supports)(const OpInfo&, const Signature&) = nullptr;
  /// Whether two or more nodes, given producers first, may be one kernel.
  bool (*accepts_scope)(const Graph&, std::span<const NodeId> members) = nullptr;
  /// Takes the place of `default_cycles`.
  double (*estimate_cycles)(const TilingProblem&, const Tiling&, const Target&) = nullptr;
  /// Adds the chip's specialisations of `Tiler`. It is no trait: `target_of` fills it in.
  void (*add_tilers)(TilerRegistry&) = nullptr;

  /// L2 has no page table, so each tensor in it takes consecutive pages.
  bool flat_l2 = false;

  /// Reserved bytes included.
  [[nodiscard]] constexpr Bytes capacity(Memory memory) const {
    return memory == Memory::ub    ? ub_size
           : memory == Memory::l1  ? l1_size
           : memory == Memory::l0c ? l0c_size
                                   : weight_buffer_size;
  }

  [[nodiscard]] constexpr const MemoryTraits& traits(Memory memory) const {
    return memory == Memory::ub    ? ub
           : memory == Memory::l1  ? l1
           : memory == Memory::l0c ? l0c
                                   : weight_buffer;
  }

  [[nodiscard]] constexpr std::string_view name_of(Memory memory) const {
    return memory == Memory::global || traits(memory).name.empty() ? to_string(memory)
                                                                   : traits(memory).name;
  }

  [[nodiscard]] constexpr Bytes alignment(Memory memory) const {
    return traits(memory).alignment != 0 ? traits(memory).alignment : ub_alignment;
  }

  /// Whole elements of any type, so that none lies across two pages.
  [[nodiscard]] constexpr Bytes l2_page_size() const { return l2_size / l2_pages / 8 * 8; }
};

}  // namespace fusile

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fusile/program/tile_program.hpp"
#include "fusile/program/tiling_data.hpp"
#include "fusile/program/workload.hpp"

namespace fusile {

/// The blocks of off-chip memory that a loader places. Each input and output is one of its own.
enum class MemoryRegion : std::uint8_t { data, weight, variable, input, output };

constexpr std::string_view to_string(MemoryRegion region) {
  constexpr std::array<std::string_view, 5> names{"data", "weight", "variable", "input", "output"};
  return names[static_cast<std::size_t>(region)];
}

struct Address {
  MemoryRegion region = MemoryRegion::data;
  std::size_t index = 0;  ///< Which input or output.
  Bytes offset = 0;

  friend bool operator==(const Address&, const Address&) = default;
};

/// A run of bytes in one region.
struct ByteSpan {
  Address start;
  Bytes size = 0;

  [[nodiscard]] Bytes end() const { return start.offset + size; }

  [[nodiscard]] bool overlaps(const ByteSpan& other) const {
    return start.region == other.start.region && start.index == other.start.index &&
           std::max(start.offset, other.start.offset) < std::min(end(), other.end());
  }
};

struct MemoryAccess {
  ByteSpan span;
  bool written = false;

  /// Whether the two give different results in a different order.
  [[nodiscard]] bool conflicts_with(const MemoryAccess& other) const {
    return (written || other.written) && span.overlaps(other.span);
  }
};

/// Room for the latest `positions` along one axis of a tensor: position `p` lies at
/// `p % positions`. Along a blocked axis it has whole blocks.
struct Ring {
  std::size_t axis = 0;
  std::int64_t positions = 0;  ///< 0 for a tensor that lies whole.

  [[nodiscard]] std::int64_t lap(const Extents& index) const {
    return positions == 0 ? 0 : index[axis] / positions;
  }

  /// The index on the first lap that lies in the same place.
  [[nodiscard]] Extents folded(Extents index) const {
    if (positions != 0) index[axis] %= positions;
    return index;
  }

  friend bool operator==(const Ring&, const Ring&) = default;
};

/// The part of a tensor that a task reads or writes.
struct Argument {
  /// Numbers the program's allocations; views of one allocation share it.
  std::size_t tensor = 0;
  Address address;  ///< Of the element at `box.origin`.
  DType dtype = DType::none;
  Box box;
  Extents strides;  ///< In elements.
  bool written = false;
  bool zeroed = false;  ///< To be cleared before the task, whose blocks add into it.
  AxisBlocks blocks;    ///< Only where the chip's `layouts` ask for them.
  Ring ring;            ///< Only for a tensor that lives inside a cascade.

  /// Whether the box goes over the end of its ring, so that strides alone do not describe it.
  [[nodiscard]] bool wraps() const {
    return ring.positions != 0 &&
           (box.origin[ring.axis] % ring.positions) + box.extents[ring.axis] > ring.positions;
  }

  /// The offset in bytes from `address` to the element at `index`.
  [[nodiscard]] Bytes offset_of(const Extents& index) const {
    if (!blocks.empty() || ring.positions != 0) {
      return (element_offset(ring.folded(index), strides, blocks) -
              element_offset(ring.folded(box.origin), strides, blocks)) *
             size_of(dtype);
    }
    std::int64_t elements = 0;
    for (std::size_t axis = 0; axis < index.size(); ++axis)
      elements += (index[axis] - box.origin[axis]) * strides[axis];
    return elements * size_of(dtype);
  }

  /// The argument cut down to `part`, a box within its own.
  [[nodiscard]] Argument narrowed(const Box& part) const {
    Argument narrow = *this;
    if (element_count(part.extents) != 0) narrow.address.offset += offset_of(part.origin);
    narrow.box = part;
    return narrow;
  }

  /// From its lowest byte to its highest.
  [[nodiscard]] ByteSpan span() const {
    if (wraps()) {
      Box lap = box;
      lap.origin[ring.axis] = 0;
      lap.extents[ring.axis] = ring.positions;
      return narrowed(lap).span();
    }
    ByteSpan bytes{address, size_of(dtype)};
    if (!blocks.empty() && element_count(box.extents) != 0) {
      // A blocked tensor's strides are positive.
      Extents last = box.origin;
      for (std::size_t axis = 0; axis < last.size(); ++axis) last[axis] += box.extents[axis] - 1;
      return {address, offset_of(last) + bytes.size};
    }
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      if (box.extents[axis] == 0) return {address, 0};
      const Bytes reach = (box.extents[axis] - 1) * strides[axis] * size_of(dtype);
      bytes.start.offset += std::min<Bytes>(reach, 0);
      bytes.size += reach < 0 ? -reach : reach;
    }
    return bytes;
  }
};

/// One tensor that a shared level holds during a task. Its arguments go there, not off chip.
struct L2Entry {
  std::size_t tensor = 0;
  ByteSpan mirror;          ///< The off-chip bytes that it stands for.
  std::vector<int> pages;   ///< In the order of those bytes. A flat level has none.
  bool preload = false;     ///< Fetched from the mirror before the task.
  bool write_back = false;  ///< Copied to the mirror after the task, as it will be read from there.
  int reads_left = 0;       ///< How many later tasks read the tensor. At 0 it is dropped unwritten.
  std::size_t level = 0;    ///< Among the target's `shared_levels()`.
  Bytes offset = 0;         ///< Where it starts, in a flat level.
};

enum class KernelKind : std::uint8_t {
  matrix,   ///< On the cores, using the matrix unit.
  vector,   ///< On the cores.
  scalar,   ///< One whole operator on the device's CPU, straight from off-chip memory.
  host,     ///< One whole operator on the host.
  custom,   ///< On the cores, around an operator that is not built in.
  library,  ///< One whole operator, by a kernel of the backend's own, from off-chip memory.
};

constexpr std::string_view to_string(KernelKind kind) {
  constexpr std::array<std::string_view, 6> names{"matrix", "vector", "scalar",
                                                  "host",   "custom", "library"};
  return names[static_cast<std::size_t>(kind)];
}

/// Whether the cores run the kernel's tile program. Any other kernel is one step on whole tensors.
constexpr bool runs_on_cores(KernelKind kind) {
  return kind != KernelKind::scalar && kind != KernelKind::host && kind != KernelKind::library;
}

/// The code of a task. Tasks that do the same work on other tensors share one.
struct Kernel {
  KernelKind kind = KernelKind::vector;
  /// An identifier that depends only on the kernel's content, such as `Conv_Relu_5f0c9d2e11ab34c7`.
  std::string signature;
  TileProgram program;
  std::uint64_t tiling_key = 0;  ///< The tiler's choice among variants of the code.
  TilingData tiling_data;
};

/// One launch of a kernel.
struct Task {
  std::shared_ptr<const Kernel> kernel;
  std::string name;
  std::string pattern;               ///< The `Scope` pattern that fused it, if one did.
  std::vector<std::string> origins;  ///< The original nodes that it stands for.
  /// The task runs this slice of a kernel that a `Stride` pattern has cut into `slices`.
  int slice = 0;
  int slices = 1;
  Extents origin;  ///< Where the kernel's loops start.

  std::vector<Argument> arguments;  ///< Those read, then those written.
  std::vector<ByteSpan> workspaces;
  /// Where its addresses lie in the program's argument table, if they are too many to pass inline.
  std::optional<std::size_t> argument_table_index;
  std::vector<L2Entry> l2;

  /// Each stream runs its tasks in order. A task starts once the events in `waits` are signalled.
  int stream = 0;
  std::vector<int> waits;
  std::optional<int> signal;

  Bytes dram_bytes = 0;  ///< Planned off-chip traffic.
  double estimated_cycles = 0;
  std::string fallback_reason;  ///< Why a host or scalar task is not on the cores.
  /// By the built-in cost model, for a tiled task. Program files do not keep it.
  std::shared_ptr<const Workload> workload;

  [[nodiscard]] std::int64_t block_count() const { return kernel->program.block_count(); }

  [[nodiscard]] const L2Entry* l2_entry(const Argument& argument) const {
    for (const L2Entry& entry : l2) {
      if (entry.tensor == argument.tensor) return &entry;
    }
    return nullptr;
  }

  [[nodiscard]] std::vector<MemoryAccess> off_chip_accesses() const {
    std::vector<MemoryAccess> accesses;
    for (const Argument& argument : arguments) {
      if (l2_entry(argument) == nullptr) accesses.push_back({argument.span(), argument.written});
    }
    for (const L2Entry& entry : l2) {
      if (entry.preload || entry.write_back) accesses.push_back({entry.mirror, entry.write_back});
    }
    for (const ByteSpan& workspace : workspaces) accesses.push_back({workspace, true});
    return accesses;
  }
};

}  // namespace fusile

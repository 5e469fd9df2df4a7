#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

#include "fusile/graph/op_info.hpp"
#include "fusile/program/layout.hpp"
#include "fusile/program/target.hpp"

namespace fusile {

/// One axis of a kernel's work. Cores take `block` positions each, and step through them `tile`
/// at a time; the last block and the last tile may be short.
struct TileLoop {
  std::int64_t extent = 1;
  std::int64_t block = 1;
  std::int64_t tile = 1;

  [[nodiscard]] constexpr std::int64_t blocks() const { return detail::ceil_div(extent, block); }
  /// In all blocks together.
  [[nodiscard]] constexpr std::int64_t tiles() const {
    return (extent / block * detail::ceil_div(block, tile)) +
           detail::ceil_div(extent % block, tile);
  }

  /// Calls `visit(start, extent)` for each of those.
  template <std::invocable<std::int64_t, std::int64_t> Visitor>
  constexpr void for_each_tile(const Visitor& visit) const {
    for (std::int64_t first = 0; first < extent; first += block) {
      const std::int64_t end = std::min(first + block, extent);
      for (std::int64_t start = first; start < end; start += tile)
        visit(start, std::min(tile, end - start));
    }
  }

  friend constexpr bool operator==(const TileLoop&, const TileLoop&) = default;
};

/// Stands for an absent operand.
inline constexpr std::size_t no_buffer = static_cast<std::size_t>(-1);

/// Room in a core's memory for one tile of a tensor.
struct Buffer {
  DType dtype = DType::none;
  Extents whole;  ///< The tensor's extents.
  Access access;  ///< Which part of the tensor it holds: windows on the kernel's loops.
  Memory memory = Memory::ub;
  Bytes offset = 0;
  Bytes size = 0;   ///< Of one copy, which holds the largest tile densely.
  int copies = 1;   ///< Two, taken in turn, let a transfer overlap the work on the tile before.
  Bytes pitch = 0;  ///< From the first copy to the second.
  /// How a tile lies in it, blocks starting at the tile's own origin. Empty in a cache, or off the
  /// core, where the argument's strides hold.
  Layout layout;
  AxisBlocks blocks;

  [[nodiscard]] Bytes end() const { return offset + ((copies - 1) * pitch) + size; }

  /// The part that it holds while the loops are at `position`.
  [[nodiscard]] Box box(const Box& position) const { return footprint(access, whole, position); }
};

/// Repeats the instructions up to the matching `End` for each tile of the block, along `loop`.
struct For {
  std::size_t loop = 0;
};

struct End {};

/// The axes that a transfer steps along itself, with a DMA descriptor for each position, because
/// one descriptor could not cover them. Where axis `a` is blocked, `a` stands for the positions
/// within a block, and `rank + a` for the blocks.
using SerialAxes = std::vector<std::size_t>;

/// Fills a buffer from one of the task's arguments.
struct Load {
  std::size_t argument = 0;
  std::size_t buffer = 0;
  SerialAxes serial_axes;
};

struct Store {
  std::size_t argument = 0;
  std::size_t buffer = 0;
  bool accumulates = false;  ///< Adds atomically to an argument that the task has zeroed.
  SerialAxes serial_axes;
};

/// Copies a tile, as it lies, from one of the core's memories to another.
struct Move {
  std::size_t from = 0;
  std::size_t to = 0;
};

/// Where transfers run beside steps, a core has three queues. Each takes its own instructions in
/// order, and only a `Wait` holds one back for another. A block ends when all three are empty.
enum class Queue : std::uint8_t {
  load,
  compute,  ///< Steps and moves.
  store,
};

constexpr std::string_view to_string(Queue queue) {
  constexpr std::array<std::string_view, 3> names{"load", "compute", "store"};
  return names[static_cast<std::size_t>(queue)];
}

struct Wait {
  enum class Until : std::uint8_t {
    filled,  ///< The latest tile has been written.
    free,    ///< All who read the copy that is to be filled next have done so.
  };

  Queue queue = Queue::compute;
  Until until = Until::filled;
  std::vector<std::size_t> buffers;
};

/// One operator on tiles.
struct Step {
  /// A reduction that is split runs as `init`, then `update` for each part, then `finish`.
  enum class Phase : std::uint8_t { whole, init, update, finish };

  const OpInfo* op = nullptr;
  Attributes attributes;
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> outputs;
  Phase phase = Phase::whole;
  /// The partial results of a split reduction, or room that the operator may use as it likes.
  std::size_t scratch = no_buffer;

  [[nodiscard]] bool makes_results() const {
    return phase == Phase::whole || phase == Phase::finish;
  }
};

using Instruction = std::variant<For, End, Load, Step, Store, Move, Wait>;

/// What each core does for one kernel: parallel loops over blocks, around `body`.
struct TileProgram {
  std::vector<TileLoop> loops;
  std::vector<Buffer> buffers;
  std::vector<Instruction> body;

  [[nodiscard]] std::int64_t block_count() const {
    std::int64_t count = 1;
    for (const TileLoop& loop : loops) count *= loop.blocks();
    return count;
  }

  /// The positions of block `index`, for a task whose loops start at `origin`.
  [[nodiscard]] Box block(const Extents& origin, std::int64_t index) const {
    Box box{origin, origin};
    for (std::size_t axis = loops.size(); axis-- > 0;) {
      const TileLoop& loop = loops[axis];
      const std::int64_t start = index % loop.blocks() * loop.block;
      box.origin[axis] += start;
      box.extents[axis] = std::min(loop.block, loop.extent - start);
      index /= loop.blocks();
    }
    return box;
  }

  [[nodiscard]] Bytes bytes_used(Memory memory) const {
    Bytes end = 0;
    for (const Buffer& buffer : buffers) {
      if (buffer.memory == memory) end = std::max(end, buffer.end());
    }
    return end;
  }
};

/// Runs the loops of one block, calling `visit(index into body, position of the loops)` for each
/// other instruction in turn. Outside its `For`, a loop is at its block's first tile.
template <std::invocable<std::size_t, const Box&> Visitor>
void walk(const TileProgram& program, const Box& block, Visitor&& visit) {
  Box position = block;
  const auto move_to = [&](std::size_t loop, std::int64_t start) {
    position.origin[loop] = start;
    position.extents[loop] =
        std::min(program.loops[loop].tile, block.origin[loop] + block.extents[loop] - start);
  };
  for (std::size_t loop = 0; loop < program.loops.size(); ++loop) move_to(loop, block.origin[loop]);
  SmallVector<std::size_t, 8> open;
  for (std::size_t at = 0; at < program.body.size(); ++at) {
    if (std::holds_alternative<For>(program.body[at])) {
      open.push_back(at);
    } else if (std::holds_alternative<End>(program.body[at])) {
      const std::size_t loop = std::get<For>(program.body[open.back()]).loop;
      const std::int64_t next = position.origin[loop] + position.extents[loop];
      if (next < block.origin[loop] + block.extents[loop]) {
        move_to(loop, next);
        at = open.back();
      } else {
        move_to(loop, block.origin[loop]);
        open.pop_back();
      }
    } else {
      visit(at, static_cast<const Box&>(position));
    }
  }
}

}  // namespace fusile

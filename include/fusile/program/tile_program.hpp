#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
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
    Box box;
    find_block(origin, index, box);
    return box;
  }

  /// The same, in a box that need not allocate again.
  void find_block(const Extents& origin, std::int64_t index, Box& box) const {
    box.origin = box.extents = origin;
    for (std::size_t axis = loops.size(); axis-- > 0;) {
      const TileLoop& loop = loops[axis];
      const std::int64_t blocks = index != 0 && loop.block < loop.extent ? loop.blocks() : 1;
      const std::int64_t start = blocks > 1 ? index % blocks * loop.block : 0;
      box.origin[axis] += start;
      box.extents[axis] = std::min(loop.block, loop.extent - start);
      if (blocks > 1) index /= blocks;
    }
  }

  [[nodiscard]] Bytes bytes_used(Memory memory) const {
    Bytes end = 0;
    for (const Buffer& buffer : buffers) {
      if (buffer.memory == memory) end = std::max(end, buffer.end());
    }
    return end;
  }
};

namespace detail {

/// Calls `visit(index into body)` for each instruction but `For` and `End`. `repeat(head, round)`
/// runs a loop, by calling `round()` at least once. It stops at an `End`, whose index it gives.
std::size_t for_each_instruction(const TileProgram& program, const auto& repeat, const auto& visit,
                                 std::size_t at = 0) {
  for (; at < program.body.size() && !std::holds_alternative<End>(program.body[at]); ++at) {
    if (const auto* head = std::get_if<For>(&program.body[at])) {
      repeat(*head,
             [&, inside = at + 1] { at = for_each_instruction(program, repeat, visit, inside); });
    } else {
      visit(at);
    }
  }
  return at;
}

/// `walk`, with a `position` that need not allocate again.
void walk_in(const TileProgram& program, const Box& block, Box& position, const auto& visit) {
  position = block;
  const auto move_to = [&](std::size_t loop, std::int64_t done) {
    position.origin[loop] = block.origin[loop] + done;
    position.extents[loop] = std::min(program.loops[loop].tile, block.extents[loop] - done);
  };
  for (std::size_t loop = 0; loop < program.loops.size(); ++loop) move_to(loop, 0);
  const auto repeat = [&](const For& head, const auto& round) {
    const std::int64_t tile = program.loops[head.loop].tile;
    for (std::int64_t done = 0; done < block.extents[head.loop]; done += tile) {
      move_to(head.loop, done);
      round();
    }
    move_to(head.loop, 0);
  };
  for_each_instruction(program, repeat, visit);
}

}  // namespace detail

/// Runs the loops of one block, calling `visit(index into body, position of the loops)` for each
/// other instruction in turn. Outside its `For`, a loop is at its block's first tile.
template <std::invocable<std::size_t, const Box&> Visitor>
void walk(const TileProgram& program, const Box& block, Visitor&& visit) {
  Box position;
  detail::walk_in(program, block, position,
                  [&](std::size_t at) { visit(at, std::as_const(position)); });
}

}  // namespace fusile

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "fusile/graph/op_info.hpp"
#include "fusile/program/buffer.hpp"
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

/// Repeats the instructions up to the matching `End` for each tile of the block, along `loop`.
struct For {
  std::size_t loop = 0;
};

/// Of the blocks that differ only along `loop`, just the last runs what lies up to the matching
/// `End`.
struct Lead {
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

/// Declares that `to` has no room of its own, but stands for part of the tile that `from` holds.
struct Alias {
  std::size_t from = 0;
  std::size_t to = 0;
  /// For each axis of `from`: which of `to` runs along it, and from which `offset`. It is `whole`
  /// where `from` has one position that `to` drops.
  Access axes;
};

/// Moves the positions that a buffer's next tile shares with its last to the start of its room.
/// `fresh` stands for the rest of that tile, which the next step makes.
struct Roll {
  std::size_t buffer = 0;
  std::size_t fresh = 0;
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
  /// A reduction that is split runs as `init`, then `update` for each part, then `finish`. Where
  /// a team of cores shares it, each does `merge`, which gives the last of them the total.
  enum class Phase : std::uint8_t { whole, init, update, finish, merge };

  struct Alignment {
    /// For each axis of an operand, the axis of the first result that it runs along, or -1.
    SmallVector<int, 6> result_axes;

    friend bool operator==(const Alignment&, const Alignment&) = default;
  };

  const OpInfo* op = nullptr;
  Attributes attributes;
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> outputs;
  Phase phase = Phase::whole;
  /// The partial results of a split reduction, or room that the operator may use as it likes.
  std::size_t scratch = no_buffer;
  std::size_t workspace = no_buffer;  ///< Such room, where `scratch` holds partial results.
  /// One for each operand. Empty where the buffers say the same, by following the same loops.
  std::vector<Alignment> alignment;

  [[nodiscard]] bool makes_results() const {
    return phase == Phase::whole || phase == Phase::finish;
  }
};

constexpr std::string_view to_string(Step::Phase phase) {
  constexpr std::array<std::string_view, 5> names{"whole", "init", "update", "finish", "merge"};
  return names[static_cast<std::size_t>(phase)];
}

using Instruction = std::variant<For, End, Load, Step, Store, Move, Wait, Alias, Roll, Lead>;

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

  /// The loop along which a team of cores shares a reduction, if one does.
  [[nodiscard]] std::optional<std::size_t> team_loop() const {
    for (const Instruction& instruction : body) {
      if (const auto* lead = std::get_if<Lead>(&instruction)) return lead->loop;
    }
    return std::nullopt;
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

/// Calls `visit(index into body)` for each instruction but `For`, `Lead` and `End`. `repeat(head,
/// round)` runs one of the first two, by calling `round()`. It stops at an `End`, and gives its
/// index.
std::size_t for_each_instruction(const TileProgram& program, const auto& repeat, const auto& visit,
                                 std::size_t at = 0) {
  const std::vector<Instruction>& body = program.body;
  for (; at < body.size() && !std::holds_alternative<End>(body[at]); ++at) {
    const auto round = [&, inside = at + 1] {
      at = for_each_instruction(program, repeat, visit, inside);
    };
    if (const auto* head = std::get_if<For>(&body[at])) {
      repeat(*head, round);
    } else if (const auto* lead = std::get_if<Lead>(&body[at])) {
      // It may have no round, and it holds no loop.
      while (!std::holds_alternative<End>(body[at])) ++at;
      repeat(*lead, round);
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
  const auto repeat = [&]<class Head>(const Head& head, const auto& round) {
    const TileLoop& loop = program.loops[head.loop];
    if constexpr (std::same_as<Head, Lead>) {
      if (block.origin[head.loop] + loop.block >= loop.extent) round();
    } else {
      for (std::int64_t done = 0; done < block.extents[head.loop]; done += loop.tile) {
        move_to(head.loop, done);
        round();
      }
      move_to(head.loop, 0);
    }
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

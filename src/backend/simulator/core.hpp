#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "fusile/backend/simulator/own_kernels.hpp"
#include "fusile/emit/detail/cursor.hpp"
#include "off_core.hpp"

namespace fusile::detail {

using CoreMemories = std::array<std::vector<std::byte>, core_memory_count>;

/// Does a step's arithmetic, in a block and at a position of the kernel's loops.
using StepRunner = std::function<void(const TileCall&, std::int64_t block, const Box& position)>;

/// Throws unless a tiled task keeps to the chip's memories, transfers, operators and layouts.
void check_task(const Task& task, const Target& target);

/// One core, running the blocks of one task that has passed `check_task`. Its tiles lie where
/// `emit` would tell a backend that they do.
class Core {
 public:
  Core(const Task& task, const Target& target, CoreMemories& memories, OffCoreMemory& outside,
       StepRunner run_step);

  void run_block(std::int64_t block);

 private:
  /// Sets of queues, as bits.
  using Queues = unsigned;

  /// What a buffer holds now.
  struct Tile {
    std::optional<Box> box;
    bool overwritten = false;
    Bytes offset = 0;
    Bytes size = 0;
    std::size_t copy = 0;
    MutableTensorView view;  ///< In a blocked layout, only its data and extents mean anything.
    Queues sure_of_fill = 0;
    /// For each copy: who has read it since it was filled, and who has since waited for them.
    std::array<Queues, 2> readers{};
    std::array<Queues, 2> sure_of_reads{};
  };

  class Operands;

  Tile& fill(std::size_t index, Queue queue);
  const Tile& held(std::size_t index, const Box& position, Queue queue);

  void run(const For& /*loop*/, const Box& /*position*/) {}
  void run(const End& /*end*/, const Box& /*position*/) {}
  void run(const Load& load, const Box& position);
  void run(const Store& store, const Box& position);
  void run(const Move& move, const Box& position);
  void run(const Wait& wait, const Box& position);
  void run(const Step& step, const Box& position);

  const Task& task_;
  const TileProgram& program_;
  const Target& target_;
  CoreMemories& memories_;
  OffCoreMemory& outside_;
  StepRunner run_step_;
  Cursor<Counting> cursor_;
  std::vector<Tile> tiles_;
  std::int64_t block_ = 0;
};

}  // namespace fusile::detail

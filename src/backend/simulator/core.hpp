#pragma once

#include <array>
#include <functional>
#include <map>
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
    std::vector<Queues> readers;
    std::vector<Queues> sure_of_reads;
  };

  class Operands;

  Tile& fill(std::size_t index, Queue queue);
  const Tile& held(std::size_t index, Queue queue);
  /// The part of a buffer's `elements` that one without a room stands for.
  [[nodiscard]] MutableTensorView part_of(std::size_t index, MutableTensorView elements);
  /// Hands partial results on to the next block of the team, and takes in those of the last.
  void merge_team(const TileCall& mine);

  void run(const auto& /*loop*/) {}
  void run(const Alias& alias);
  void run(const Roll& roll);
  void run(const Load& load);
  void run(const Store& store);
  void run(const Move& move);
  void run(const Wait& wait);
  void run(const Step& step);

  const Task& task_;
  const TileProgram& program_;
  const Target& target_;
  CoreMemories& memories_;
  OffCoreMemory& outside_;
  StepRunner run_step_;
  Cursor<Counting> cursor_;
  std::vector<Tile> tiles_;
  std::vector<const Alias*> aliases_;  ///< By the buffer that each declares.
  /// The partial results of a team so far, by where their tile starts.
  std::map<Extents, Tensor> merged_;
  std::int64_t block_ = 0;
  Box block_box_;
};

}  // namespace fusile::detail

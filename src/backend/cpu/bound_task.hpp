#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "routine.hpp"

namespace fusile::cpu::detail {

using WeightsByTensor = std::unordered_map<std::size_t, const Weight*>;

/// A task's tile program, bound to routines. A transfer becomes a view of its argument wherever
/// the routines can work on that in place, and a residual and a clamp move into the microkernel.
class BoundTask {
 public:
  /// `task` must outlive it.
  BoundTask(const Task& task, const WeightsByTensor& weights, const Microkernels& kernels);

  /// The routine that wants the argument packed, if one does.
  [[nodiscard]] const Routine* packer_of(std::size_t argument) const;
  /// `readable` starts with the packed weights, and takes in any that follow them in memory.
  void use_packed(std::size_t argument, std::span<const float> readable);
  /// Whether the argument's elements are only copied, and so need no alignment.
  [[nodiscard]] bool only_copies(std::size_t argument) const;

  void run_block(std::int64_t block, const fusile::detail::RunMemory& memory, Worker& worker) const;

 private:
  struct Binding {
    std::optional<std::size_t> argument;
    bool is_view = false;
    std::optional<std::size_t> packer;      ///< The instruction that reads it packed.
    std::optional<std::size_t> part_of;     ///< The buffer whose tile it is part of.
    std::optional<std::size_t> contiguous;  ///< The axis that a routine needs to be so.
    int readers = 0;
    bool stored = false;
    Layout layout;     ///< Of the copy in the worker's buffers, if it is not a view.
    Bytes offset = 0;  ///< Likewise.
    bool only_copied = false;
  };

  struct Restaged {
    std::size_t buffer = 0;
    Layout layout;
    Bytes offset = 0;
  };

  struct BoundStep {
    std::unique_ptr<Routine> routine;  ///< Null if there is nothing to do.
    std::size_t output = no_buffer;
    std::span<const float> packed;
    std::size_t residual = no_buffer;
    const Step* clamp = nullptr;
    /// Operands that it copies first, since an earlier step has a use for them as they lie.
    std::vector<Restaged> restaged;
  };

  /// A task that is one pass of a `Map` over whole arguments. A tiny one would spend longer on
  /// describing its tiles than on anything else.
  struct SingleMap {
    Map map;
    std::array<const Argument*, 3> operands{};
    const Argument* result = nullptr;
    std::unique_ptr<Routine> routine;  ///< It holds the numbers that the map points to.
  };

  void bind_transfers();
  void bind_step(std::size_t at, const WeightsByTensor& weights, const Microkernels& kernels);
  /// The weight that a buffer takes its tiles from, if it is all of one, as it is stored.
  [[nodiscard]] const Weight* weight_in(std::size_t buffer, const WeightsByTensor& weights) const;
  void absorb_epilogue(std::size_t at, const Routine::Needs& needs);
  void require_contiguous(BoundStep& step, std::size_t buffer, std::optional<int> axis);
  [[nodiscard]] bool is_contiguous(std::size_t buffer, int axis) const;
  /// A step whose only reader is the elementwise one after it writes where that one will.
  void work_in_place();
  void place_copies();
  void find_single_map();

  [[nodiscard]] OutputTile tile(std::size_t buffer, const Box& position,
                                const fusile::detail::RunMemory& memory, Worker& worker) const;
  void run_step(std::size_t at, const Box& position, const fusile::detail::RunMemory& memory,
                Worker& worker) const;

  void run_single_map(const fusile::detail::RunMemory& memory, const Microkernels& kernels) const;
  void run_instruction(std::size_t at, const fusile::detail::RunMemory& memory,
                       Worker& worker) const;

  const Task& task_;
  const TileProgram& program_;
  std::vector<Binding> bindings_;  ///< By buffer.
  std::vector<BoundStep> steps_;   ///< By instruction.
  std::vector<bool> absorbed_;     ///< By instruction.
  Bytes copies_size_ = 0;
  std::optional<SingleMap> single_map_;
};

}  // namespace fusile::cpu::detail

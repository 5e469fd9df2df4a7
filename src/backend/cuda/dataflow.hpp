#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fusile/backend/cuda/machine.hpp"
#include "fusile/program/program.hpp"

namespace fusile::cuda::detail {

/// A step, with what its operator says of it.
struct Operation {
  const Step* step = nullptr;
  IndexMap map;
  std::vector<TensorType> types;  ///< Of its operands.
  std::vector<std::optional<Constant>> constants;

  [[nodiscard]] const OpInfo& op() const { return *step->op; }
  [[nodiscard]] const Attributes& attributes() const { return step->attributes; }
  [[nodiscard]] bool has(std::size_t operand) const {
    return operand < step->inputs.size() && step->inputs[operand] != no_buffer;
  }
  [[nodiscard]] std::size_t input(std::size_t operand) const { return step->inputs[operand]; }
  [[nodiscard]] std::size_t output() const { return step->outputs.front(); }
  [[nodiscard]] bool is_anchor() const { return op().op_class != OpClass::elementwise; }
  [[nodiscard]] std::vector<OperandFacts> facts() const;
  /// The extent of each of its reductions.
  [[nodiscard]] Extents reduced_extents() const;
};

/// A task's tile program, as where each buffer's elements come from and go to.
class Dataflow {
 public:
  Dataflow(const Program& program, const Task& task, std::span<const Formula> own, Extents rooms);

  [[nodiscard]] const Task& task() const { return task_; }
  [[nodiscard]] const Target& target() const { return program_.target(); }
  [[nodiscard]] std::span<const Formula> own_formulas() const { return own_; }
  /// The extents that stop at a length which only a run tells.
  [[nodiscard]] const Extents& rooms() const { return rooms_; }
  [[nodiscard]] const Buffer& buffer(std::size_t index) const {
    return task_.kernel->program.buffers[index];
  }
  [[nodiscard]] std::span<const Operation> operations() const { return operations_; }
  [[nodiscard]] std::span<const Store> stores() const { return stores_; }

  /// The buffer of which this one is a part, or else itself.
  [[nodiscard]] std::size_t home(std::size_t buffer) const { return sources_[buffer].home; }
  /// One of these two says what fills a buffer.
  [[nodiscard]] const Operation* maker(std::size_t buffer) const;
  [[nodiscard]] std::optional<std::size_t> argument(std::size_t buffer) const {
    return sources_[home(buffer)].argument;
  }

  /// The latest anchor on the way back from a buffer, which ends at those that are `known`.
  [[nodiscard]] const Operation* anchor_behind(std::size_t buffer,
                                               std::span<const std::size_t> known = {}) const;
  /// The last anchor, if the task covers its whole result and stores only in that shape, and any
  /// other anchor just slides or picks its way to that one's first operand.
  [[nodiscard]] const Operation* main_anchor() const;

 private:
  struct Source {
    std::size_t home = 0;
    std::optional<std::size_t> operation;
    std::optional<std::size_t> argument;
  };

  void add(const Step& step);
  [[nodiscard]] std::optional<Constant> constant_in(std::size_t buffer) const;

  const Program& program_;
  const Task& task_;
  std::span<const Formula> own_;
  Extents rooms_;
  std::vector<Source> sources_;
  std::vector<Operation> operations_;
  std::vector<Store> stores_;
};

/// The weight that an argument is a view of. @pre it lies in the weight region
[[nodiscard]] const Weight& weight_of(const Program& program, const Argument& argument);

}  // namespace fusile::cuda::detail

#pragma once

#include <memory>
#include <span>
#include <vector>

#include "../../backend/turn.hpp"
#include "fusile/compile/operator_compiler.hpp"

namespace fusile::detail {

/// An operator whose shapes, and the values that decide them, are all known.
struct ExactOperator {
  /// Throws if the operands or attributes do not suit the operator.
  ExactOperator(const OpInfo& info, OperatorDescription exact);

  [[nodiscard]] SmallVector<OperandFacts, 6> facts() const;

  const OpInfo* op;
  OperatorDescription description;  ///< With its attributes completed.
  TensorTypes results;
  Bytes bytes = 0;  ///< Of the operands and results together.
};

/// Runs an `ExactOperator` on the callers' buffers, for one caller at a time.
class Launcher {
 public:
  Launcher(ExactOperator exact, bool quick);
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  /// Checks the buffers, of which there is one for each operand, and puts the work on the stream.
  static void submit(const std::shared_ptr<Launcher>& launcher, Stream& stream,
                     std::span<const InputRef> operands, std::span<const OutputRef> outputs);

 protected:
  using Inputs = SmallVector<const void*, 6>;
  using Outputs = SmallVector<void*, 2>;

  /// No output overlaps another buffer.
  virtual void launch(const Inputs& operands, const Outputs& outputs) = 0;

  [[nodiscard]] const ExactOperator& exact() const { return exact_; }

 private:
  void run(Inputs operands, const Outputs& outputs);

  ExactOperator exact_;
  bool quick_;                           ///< Too little work to be worth another thread.
  SmallVector<Bytes, 6> operand_sizes_;  ///< 0 for those that are not inputs.
  SmallVector<Bytes, 2> result_sizes_;
  Turns turns_;
};

/// With the operator's reference arithmetic.
[[nodiscard]] std::shared_ptr<Launcher> host_launcher(ExactOperator exact, bool quick);

/// With the CPU's tuned kernel, on whole tensors as one tile, so that nothing is planned. Gives
/// null, and leaves `exact` alone, if there is no kernel that takes them in row-major order.
[[nodiscard]] std::shared_ptr<Launcher> one_tile_launcher(ExactOperator& exact,
                                                          std::string_view instruction_set);

/// `program` was compiled from the operator's graph.
[[nodiscard]] std::shared_ptr<Launcher> planned_launcher(ExactOperator exact, bool quick,
                                                         const Program& program,
                                                         ProgramRunner runner);

}  // namespace fusile::detail

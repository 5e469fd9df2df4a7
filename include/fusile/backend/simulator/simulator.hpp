#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fusile/backend/runner.hpp"
#include "fusile/backend/simulator/own_kernels.hpp"
#include "fusile/graph/bind.hpp"
#include "fusile/program/program.hpp"

namespace fusile {

/// Runs a program for a scratchpad chip tile by tile, through memories of exactly its target's
/// sizes, with the operators' reference arithmetic.
///
/// It throws `ErrorKind::fault` on an overflow, a misaligned buffer, a read of stale or unwritten
/// bytes, a missing wait or event, or anything that the target lacks: if it gives outputs, the plan
/// is sound.
class Simulator {
 public:
  explicit Simulator(const Program& program, OwnKernels kernels = {});
  Simulator(Simulator&&) noexcept;
  Simulator& operator=(Simulator&&) noexcept;
  ~Simulator();

  /// The outputs, in order. A variable that `inputs` leaves out keeps its value from the last run.
  std::vector<NamedTensor> run(NamedTensors inputs);

  /// As `AnyRunner::set_extents`.
  bool set_extents(RunTimeExtents lengths);

  /// The bytes that the last run moved on or off the chip, counted at each transfer. Those that
  /// an own kernel of a whole task reads are not seen.
  [[nodiscard]] Bytes counted_dram_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
  std::unique_ptr<AnyRunner> flow_;  ///< In place of the state, for a program with a flow.
};

}  // namespace fusile

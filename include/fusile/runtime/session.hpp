#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fusile/backend/cpu/executor.hpp"
#include "fusile/backend/runner.hpp"
#include "fusile/backend/simulator/simulator.hpp"

namespace fusile {

/// The runner that the target names, or else the simulator.
[[nodiscard]] const RunnerInfo& runner_for(const Target& target);

/// A program made ready on its target's runner. With those that are shipped, threads that run it at
/// once take turns.
class Session {
 public:
  /// By default it takes a thread for each core that the program was planned for, or as many as
  /// this machine has if that is fewer.
  explicit Session(const Program& program, RunOptions options = {});
  /// On another runner, such as yours for a program that comes from a file.
  Session(const Program& program, const RunnerInfo* runner, RunOptions options = {});

  /// The outputs, in order. A variable that `inputs` leaves out keeps its value from the last run.
  std::vector<NamedTensor> run(NamedTensors inputs) { return runner_->run(inputs); }
  /// On dense row-major buffers, in the order of the program's inputs and outputs. A variable's
  /// may be null.
  void run_into(std::span<const void* const> inputs, std::span<void* const> outputs) {
    runner_->run_into(inputs, outputs);
  }

  [[nodiscard]] const Program& program() const { return runner_->program(); }
  [[nodiscard]] const AnyRunner& runner() const { return *runner_; }
  /// Null unless the runner is an `R`, and the program has no flow.
  template <Runner R>
  [[nodiscard]] const R* runner() const {
    const auto* erased = dynamic_cast<const detail::ErasedRunner<R>*>(runner_.get());
    return erased != nullptr ? &erased->get() : nullptr;
  }
  [[nodiscard]] const cpu::Executor* executor() const;
  [[nodiscard]] const Simulator* simulator() const;

 private:
  std::unique_ptr<AnyRunner> runner_;
};

}  // namespace fusile

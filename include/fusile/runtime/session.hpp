#pragma once

#include <span>
#include <variant>
#include <vector>

#include "fusile/backend/cpu/executor.hpp"
#include "fusile/backend/simulator/simulator.hpp"

namespace fusile {

/// A program made ready on the backend that it is for: the CPU's executor, or else the simulator.
/// Threads that run it at once take turns.
class Session {
 public:
  /// The options are for the CPU. By default it takes a thread for each core that the program was
  /// planned for, or as many as this machine has if that is fewer.
  explicit Session(const Program& program, cpu::ExecutorOptions options = {});

  /// The outputs, in order. A variable that `inputs` leaves out keeps its value from the last run.
  std::vector<NamedTensor> run(NamedTensors inputs);
  /// On dense row-major buffers, in the order of the program's inputs and outputs. A variable's
  /// may be null.
  void run_into(std::span<const void* const> inputs, std::span<void* const> outputs);

  [[nodiscard]] const Program& program() const { return program_; }
  /// One of these two is null.
  [[nodiscard]] const cpu::Executor* executor() const {
    return std::get_if<cpu::Executor>(&backend_);
  }
  [[nodiscard]] const Simulator* simulator() const { return std::get_if<Simulator>(&backend_); }

 private:
  Program program_;
  std::variant<cpu::Executor, Simulator> backend_;
};

namespace detail {
/// Whether `cpu::Executor` runs programs for the target.
[[nodiscard]] bool is_host_cpu(const Target& target);
}  // namespace detail

}  // namespace fusile

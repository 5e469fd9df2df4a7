#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/backend/runner.hpp"

namespace fusile::cpu {

using ExecutorOptions = RunOptions;

/// Runs a program that was compiled for `hardware::Cpu`, with its planned tiles.
///
/// Making one folds and packs the weights. Threads that run it at once take turns; `clone` gives
/// another that shares the weights and can run at the same time.
class Executor {
 public:
  explicit Executor(const Program& program, const ExecutorOptions& options = {});
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  ~Executor();

  /// Gives `options` threads and a `WeightStore`, if it has none.
  static void share(const Target& target, ExecutorOptions& options);
  [[nodiscard]] static std::vector<std::string_view> instruction_sets();

  /// Has its own arena and variables, and as many threads of its own unless the pool was lent.
  [[nodiscard]] Executor clone() const;

  /// The outputs, in order. A variable that `inputs` leaves out keeps its value from the last run.
  std::vector<NamedTensor> run(NamedTensors inputs);

  /// Runs on the caller's buffers, one for each of the program's inputs and outputs, in order.
  /// Each is dense, row-major and aligned to its elements, and an output overlaps no other buffer.
  /// A variable may be null: as an input it keeps its value, and as an output it is not copied out.
  ///
  /// After the first run this allocates nothing, but in host kernels and for tensors of more than
  /// six axes.
  void run_into(std::span<const void* const> inputs, std::span<void* const> outputs);
  /// Also checks each buffer's type, extents and strides.
  void run_into(std::span<const TensorView> inputs, std::span<const MutableTensorView> outputs);

  /// As `AnyRunner::set_extents`. It cannot where a task with such an axis packs its weights.
  bool set_extents(RunTimeExtents lengths);

  [[nodiscard]] const Program& program() const;
  /// All that the tasks read of the weights, to be saved and later added to a `WeightStore`.
  [[nodiscard]] std::vector<PreparedWeight> prepared_weights() const;
  [[nodiscard]] std::string_view instruction_set() const;
  /// How long each of the program's tasks took in the last run; empty without `profile`. Of a
  /// flow, the tasks of its regions as they ran.
  [[nodiscard]] std::span<const double> task_seconds() const;

 private:
  struct State;
  explicit Executor(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
  /// In place of the state, for a program with a flow.
  std::unique_ptr<AnyRunner> flow_;
  ExecutorOptions shared_;
};

}  // namespace fusile::cpu

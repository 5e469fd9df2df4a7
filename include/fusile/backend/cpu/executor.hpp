#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/backend/cpu/thread_pool.hpp"
#include "fusile/graph/bind.hpp"
#include "fusile/program/program.hpp"

namespace fusile::cpu {

struct ExecutorOptions {
  int threads = 0;                   ///< 0 means the cores that the program was planned for.
  std::shared_ptr<ThreadPool> pool;  ///< Used in place of `threads`.
  std::string instruction_set;       ///< One of `instruction_sets()`; by default the best.
};

/// Runs a program that was compiled for `hardware::Cpu`, with its planned tiles.
///
/// Making one folds and packs the weights. It runs one inference at a time; `clone` gives another
/// that shares the weights and can run at the same time.
class Executor {
 public:
  explicit Executor(const Program& program, const ExecutorOptions& options = {});
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  ~Executor();

  /// Has its own arena and variables, and as many threads of its own unless the pool was lent.
  [[nodiscard]] Executor clone() const;

  /// The outputs, in order. A variable that `inputs` leaves out keeps its value from the last run.
  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs);

  [[nodiscard]] std::string_view instruction_set() const;
  /// How long each of the program's tasks took in the last run.
  [[nodiscard]] std::span<const double> task_seconds() const;

 private:
  struct State;
  explicit Executor(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace fusile::cpu

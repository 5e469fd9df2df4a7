#pragma once

#include <functional>

#include "core.hpp"

namespace fusile::detail {

/// The simulated chip, a task at a time.
class SimulatedChip {
 public:
  explicit SimulatedChip(const Program& program);

  /// Calls `run(index, task)` for each task, between its preloads and its write-backs.
  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs,
                               const std::function<void(std::size_t, const Task&)>& run);
  void simulate(const Task& task, const StepRunner& run_step);

  void set_extents(RunTimeExtents lengths) { program_ = shortened(planned_, lengths); }

  [[nodiscard]] OffCoreMemory& outside() { return outside_; }

 private:
  Program planned_;
  Program program_;  ///< At the lengths.
  OffCoreMemory outside_;
  CoreMemories memories_;
};

/// The kernel that takes all of a task, or null.
[[nodiscard]] const std::function<void(const TaskCall&)>* kernel_for(const Task& task,
                                                                     const OwnKernels& kernels);

}  // namespace fusile::detail

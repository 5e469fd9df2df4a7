#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "fusile/backend/reference/compare.hpp"
#include "fusile/graph/bind.hpp"
#include "fusile/program/program.hpp"

// A backend's own code in place of the simulator's: one step, one operator, or all of it.
namespace fusile {

/// One step on one tile. Its tensors are strided views, whatever layout their buffers have.
struct TileCall {
  const Step& step;
  const Call& call;
  MutableTensorView scratch;  ///< The partial results, in `init`, `update` and `finish`.
  const Target& target;
};

/// What the simulator does: the operator's reference arithmetic, with the target's requantisation.
void run_reference(const TileCall& tile);

/// One task, all of its blocks. Arguments that are `zeroed` have been cleared.
struct TaskCall {
  std::size_t index = 0;  ///< In the program.
  const Task& task;
  /// Of the arguments and then the workspaces, as `BaseAddresses::resolve` lists them.
  std::span<std::byte* const> addresses;

  /// Throws for an argument that strides alone cannot describe: one that is blocked, or `wraps()`.
  [[nodiscard]] MutableTensorView view(std::size_t argument) const;
};

struct OwnKernels {
  /// By operator name: each phase of each such step.
  std::map<std::string, std::function<void(const TileCall&)>, std::less<>> steps;
  /// By operator name: each task that has no other operator, such as one of the chip's `library`.
  std::map<std::string, std::function<void(const TaskCall&)>, std::less<>> operators;
  /// Every task that those leave alone, other than the host's.
  std::function<void(const TaskCall&)> tasks;
};

/// Where a backend first does something else than the simulator.
struct Departure {
  std::size_t task = 0;
  std::int64_t block = 0;
  Box tile;  ///< The position of the kernel's loops; empty if no one tile is to blame.
  std::string description;  ///< One line, with all of the above, the elements and their values.
};

/// Runs `kernels` beside the simulator, in the program's order. Each gets the simulator's own
/// tiles or tensors, so errors do not add up, and the first to show is the first made. `tolerance`
/// is for floats; integers must be equal. Writing outside a task's results is a departure too.
///
/// Throws if the program calls none of the kernels.
[[nodiscard]] std::optional<Departure> first_departure(const Program& program, NamedTensors inputs,
                                                       const OwnKernels& kernels,
                                                       const reference::Tolerance& tolerance = {});

}  // namespace fusile

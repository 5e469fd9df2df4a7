#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fusile/fusion/stride.hpp"

namespace fusile::detail {

/// A large tensor that waits while kernels work on a summary of it, as in squeeze-and-excite.
/// Kernels `first` to `last` could make it again instead, just before kernel `reader`.
struct LongWait {
  std::size_t tensor = 0;
  std::size_t first = 0;
  std::size_t last = 0;
  std::size_t reader = 0;
  Bytes room = 0;  ///< Of the tensor, and of what it is made from.
};

/// In the order of the kernels, and with none in common.
[[nodiscard]] std::vector<LongWait> find_long_waits(const CutTable& table);

/// The order of `count` kernels in which each waiting tensor that needs more than `room` is made
/// again.
[[nodiscard]] std::vector<std::size_t> remaking_order(std::size_t count,
                                                      std::span<const LongWait> waits, Bytes room);

/// The kernels in that order, with no launches. One that comes a second time writes new tensors,
/// which all after it read. `strides` are changed to match.
[[nodiscard]] Schedule rearranged(const Schedule& schedule, std::span<const std::size_t> order,
                                  std::span<StrideRegions> strides);

}  // namespace fusile::detail

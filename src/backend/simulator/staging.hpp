#pragma once

#include <optional>
#include <vector>

#include "fusile/backend/simulator/own_kernels.hpp"
#include "off_core.hpp"

namespace fusile::detail {

/// As any float it is a NaN, so a result that is left unwritten stands out.
inline constexpr std::byte unwritten_byte{0xff};

/// A task's arguments as a backend's kernel sees them: each in memory of its own, with its planned
/// strides, and with a known pattern in every byte that is not one of its elements.
class StagedTask {
 public:
  /// @pre `outside` has begun the task
  StagedTask(const Task& task, const OffCoreMemory& outside);

  [[nodiscard]] std::span<std::byte* const> addresses() const { return addresses_; }
  /// The elements of an argument's box, dense and row-major.
  [[nodiscard]] Tensor elements(std::size_t argument) const;
  /// The first argument or workspace, by its place in `addresses`, around which or, if it is only
  /// read, in which a byte has changed.
  [[nodiscard]] std::optional<std::size_t> stray_write() const;

 private:
  const Task& task_;
  std::vector<Tensor> regions_;
  std::vector<Tensor> originals_;
  std::vector<std::byte*> addresses_;
};

/// Gathers an argument's elements from memory in which its address is `address`.
[[nodiscard]] Tensor gather(const Argument& argument, const std::byte* address);

}  // namespace fusile::detail

#pragma once

#include <optional>
#include <string>

namespace fusile::cpu::detail {

/// The cores' worth of time that the process's control groups allow it, rounded up, if they limit
/// it. `/proc` and `/sys` are sought under `root`.
[[nodiscard]] std::optional<int> quota_in_cores(const std::string& root = "");

/// Those that the process may be scheduled on, and has the quota for.
[[nodiscard]] int usable_cores();

}  // namespace fusile::cpu::detail

#pragma once

#include <algorithm>

#include "fusile/backend/cpu/machine.hpp"
#include "fusile/program/target.hpp"

namespace fusile::detail {

/// As many as were `asked` for; if that is 0, one for each planned core that this machine has.
[[nodiscard]] inline int threads_for(const Target& target, int asked = 0) {
  return asked != 0 ? asked : std::min(target.cores, cpu::detect_machine().threads);
}

}  // namespace fusile::detail

#pragma once

#include <cstddef>
#include <string>

#include "fusile/program/task.hpp"

namespace fusile::detail {

/// Operator names that are safe in an identifier, then a hash of all that the kernel does. One that
/// holds a graph is told from others by `ordinal`.
[[nodiscard]] std::string signature_of(const Kernel& kernel, std::size_t ordinal);

}  // namespace fusile::detail

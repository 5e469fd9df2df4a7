#pragma once

#include "fusile/graph/op_set.hpp"

namespace fusile {

/// Every operator that comes with fusile. Copy the set to add your own.
[[nodiscard]] const OpSet& builtin_ops();

}  // namespace fusile

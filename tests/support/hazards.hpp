#pragma once

#include <cstdint>
#include <vector>

#include "support/example.hpp"

namespace fusile::test {

/// Small graphs on which a tempting rewrite, grouping or memory plan gives a wrong result.
/// `scale` multiplies their rows and image sides, so that a larger one forces several tiles.
[[nodiscard]] std::vector<Example> hazards(std::int64_t scale = 1);

}  // namespace fusile::test

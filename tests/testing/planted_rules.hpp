#pragma once

#include "fusile/graph/graph.hpp"
#include "fusile/pattern/pattern_set.hpp"

namespace fusile::test {

/// Rules that hold on small, ordinary values and shapes, and fail somewhere else.
[[nodiscard]] pattern::PatternList<Graph> subtly_unsound_rules();
/// Rules that hold, though many round differently.
[[nodiscard]] pattern::PatternList<Graph> sound_rules();

}  // namespace fusile::test

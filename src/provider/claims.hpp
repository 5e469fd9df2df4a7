#pragma once

#include <vector>

#include "../driver/settings.hpp"
#include "runtime_api.hpp"

namespace fusile::provider {

/// The nodes that the target runs, in groups that can each be one node: no path leaves a group and
/// comes back. `on_left` is told why each other node is left. Unless it `takes_bodies`, an If or
/// a Loop is left with all that is in it.
[[nodiscard]] std::vector<std::vector<const OrtNode*>> claim_nodes(
    const Ort::ConstGraph& graph, const driver::Settings& settings, bool takes_bodies,
    const driver::WarningHandler& on_left);

}  // namespace fusile::provider

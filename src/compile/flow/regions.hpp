#pragma once

#include <optional>

#include "cuts.hpp"

namespace fusile::detail {

/// Makes regions of what lies between the cuts, as few as their order allows. Gives all as cuts in
/// the order of running. Nodes that depend on the `growing` symbols go to the host; if that would
/// be heavy work, there is no answer.
[[nodiscard]] std::optional<std::vector<FlowCut>> order_regions(
    const CutGraph& parts, const std::unordered_set<std::string>& growing);

}  // namespace fusile::detail

#pragma once

#include "cuts.hpp"

namespace fusile::detail {

/// Makes regions of what lies between the cuts, as few as their order allows. Gives all as cuts in
/// the order of running. Nodes that depend on the `growing` symbols are kept apart from the rest.
[[nodiscard]] std::vector<FlowCut> order_regions(const CutGraph& parts,
                                                 const std::unordered_set<std::string>& growing);

/// Whether two regions differ only in their names. Large constants are taken to differ.
[[nodiscard]] bool do_the_same(const Graph& a, const Graph& b);

}  // namespace fusile::detail

#include "fusile/pattern/explain.hpp"

// Compiled once, for every file that is built with FUSILE_PRECOMPILED_ENGINE.
namespace fusile::pattern {

template Explanation<Graph> explain<Graph>(const Graph&, const PatternList<Graph>&,
                                           std::string_view, NodeId);
template std::vector<Explanation<Graph>> nearest_misses<Graph>(const Graph&,
                                                               const PatternList<Graph>&,
                                                               std::string_view, std::size_t);

}  // namespace fusile::pattern

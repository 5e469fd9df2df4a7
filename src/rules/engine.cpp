// Compiled once, for every file that is built with FUSILE_PRECOMPILED_ENGINE.
#include "fusile/graph/builder.hpp"
#include "fusile/graph/dump.hpp"
#include "fusile/pattern/print.hpp"
#include "fusile/pattern/rewrite.hpp"

template class fusile::detail::matching::SearchState<fusile::Graph>;

namespace fusile::pattern {

template class PatternList<Graph>;
template Statistics rewrite<Graph>(Graph&, const PatternList<Graph>&, const RewriteOptions&);

}  // namespace fusile::pattern

#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "fusile/pattern/detail/driver.hpp"

namespace fusile::pattern {

struct RewriteOptions {
  /// More rewrites than this for each node, and a thousand over, mean that the rules loop.
  std::size_t rewrites_per_node = 16;
  /// Told of each rewrite, with the label that the match's root had.
  std::function<void(std::string_view rule, std::string_view root)> on_applied;
  /// Whether new nodes of constants are computed at once. `prove_rule` keeps them, as folding
  /// rounds.
  bool fold = true;
  /// Which rules run: the plain ones, or `legal_rule`.
  PatternKind kind = PatternKind::rule;
};

/// Applies the enabled rules of a list or a set, in place, until none applies. Returns the counts
/// of all its rules, in order of priority.
///
/// Throws `bad_rule` if the rules loop or one builds an invalid node. The graph is then still
/// valid, and holds the rewrites that came before.
template <EditableGraph G>
Statistics rewrite(G& graph, const detail::matching::ListFor<G>& patterns,
                   const RewriteOptions& options = {}) {
  return detail::matching::Driver<G>(graph, patterns, options.on_applied, options.fold,
                                     options.kind)
      .run(options.rewrites_per_node);
}

#ifdef FUSILE_PRECOMPILED_ENGINE
extern template Statistics rewrite<Graph>(Graph&, const PatternList<Graph>&, const RewriteOptions&);
#endif

}  // namespace fusile::pattern

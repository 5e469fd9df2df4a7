#include "contestants.hpp"
#include "digest.hpp"
#include "rules.hpp"

namespace fusile::bench::real {

Expected add_fusile(const Graph& graph) {
  const auto matcher = [&graph](const auto& use) { with_matcher<RealRules>(graph, use); };
  // No other contestant folds constants.
  const auto run = [](Graph& copy) { return rewrite(copy, RealRules{}, {.fold = false}); };
  Graph copy = graph;
  const Statistics statistics = run(copy);
  for (const PatternCount& count : statistics) {
    if (count.applied == 0) detail::fail(ErrorKind::bad_rule, count.name, " never applies");
  }
  const Expected expected{matches_of(graph.sorted_nodes(), matcher), counts_of(statistics),
                          digest_of(copy)};
  add_matching("match/fusile/real", graph.sorted_nodes(), expected.matches, matcher);
  add_rewriting("rewrite/fusile/real", graph.node_count(), [&graph] { return graph; }, run);
  return expected;
}

}  // namespace fusile::bench::real

#include "fusile/testing/pattern_benchmark.hpp"
#include "rules.hpp"
#include "workload.hpp"

namespace fusile::bench {

template <std::size_t Size>
Expected add_fusile(const Graph& graph, const Graph& large) {
  const std::string size = std::to_string(Size);
  for (const auto& [name, source] :
       {std::pair("fusile/", &graph), std::pair("fusile_1m/", &large)}) {
    testing::benchmark_matching<Rules<Size>>("match/" + (name + size), *source);
    testing::benchmark_rewriting("rewrite/" + (name + size), Rules<Size>{}, [copied = source] {
      return *copied;
    })->Iterations(source == &large ? 1 : 3);
  }
  Expected expected{matches_of<Rules<Size>>(graph, graph.sorted_nodes()), {}};
  Graph copy = graph;
  for (const PatternCount& count : rewrite(copy, Rules<Size>{})) {
    expected.applied.push_back(count.applied);
  }
  return expected;
}

template Expected add_fusile<8>(const Graph&, const Graph&);
template Expected add_fusile<64>(const Graph&, const Graph&);
template Expected add_fusile<256>(const Graph&, const Graph&);

}  // namespace fusile::bench

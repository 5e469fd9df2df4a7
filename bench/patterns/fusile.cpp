#include "rules.hpp"
#include "workload.hpp"

namespace fusile::bench {

template <std::size_t Size>
Expected add_fusile(const Graph& graph, const Graph& large) {
  const std::string size = std::to_string(Size);
  const auto add = [](const std::string& name, const Graph& source) {
    const auto matcher = [&source](const auto& use) { with_matcher<Rules<Size>>(source, use); };
    const auto run = [](Graph& copy) { return rewrite(copy, Rules<Size>{}); };
    const Matches matches = matches_of(source.sorted_nodes(), matcher);
    add_matching("match/" + name, source.sorted_nodes(), matches, matcher);
    add_rewriting("rewrite/" + name, source.node_count(), [&source] { return source; }, run);
    Graph copy = source;
    return Expected{matches, counts_of(run(copy))};
  };
  add("fusile_1m/" + size, large);
  return add("fusile/" + size, graph);
}

template Expected add_fusile<8>(const Graph&, const Graph&);
template Expected add_fusile<64>(const Graph&, const Graph&);
template Expected add_fusile<256>(const Graph&, const Graph&);

}  // namespace fusile::bench

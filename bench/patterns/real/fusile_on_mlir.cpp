#include "contestants.hpp"
#include "meanings.hpp"
#include "rules.hpp"

namespace fusile::bench::real {

void add_fusile_on_mlir(const Graph& graph, const Expected& expected) {
  const MlirGraph& ir = shared_mlir_graph(graph);
  // Each pass has a new adapter, and so pays for converting types, constants and attributes.
  add_matching("match/fusile_on_mlir/real", ir.nodes, expected.matches,
               [&ir](const auto& use) { with_matcher<RealRules>(adapter_of(ir), use); });
}

}  // namespace fusile::bench::real

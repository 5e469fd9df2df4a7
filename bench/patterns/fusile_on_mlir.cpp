#include "dialect.hpp"
#include "mlir_ir/adapter.hpp"
#include "rules.hpp"
#include "workload.hpp"

namespace fusile::bench {

template <std::size_t Size>
void add_fusile_on_mlir(const Graph& graph, const Expected& expected) {
  using fusile_mlir::Adapter;
#define FUSILE_BENCH_MEANING(NAME, ...) {"bench." #NAME, &schema_of<op::NAME>},
  const std::vector<fusile_mlir::Meaning> meanings{FUSILE_BENCH_OPERATORS(FUSILE_BENCH_MEANING)};
#undef FUSILE_BENCH_MEANING
  const MlirGraph& ir = shared_mlir_graph(graph);
  add_matching("match/fusile_on_mlir/" + std::to_string(Size), ir.nodes, expected.matches,
               [&ir, meanings](const auto& use) {
                 with_matcher<Rules<Size>>(Adapter(*ir.block, meanings, "bench.Constant"), use);
               });
}

template void add_fusile_on_mlir<8>(const Graph&, const Expected&);
template void add_fusile_on_mlir<64>(const Graph&, const Expected&);
template void add_fusile_on_mlir<256>(const Graph&, const Expected&);

}  // namespace fusile::bench

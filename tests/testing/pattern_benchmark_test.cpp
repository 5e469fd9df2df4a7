#include "fusile/testing/pattern_benchmark.hpp"

#include <doctest/doctest.h>

#include <map>
#include <string>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/arithmetic.hpp"

namespace fusile::test::timed {

using namespace fusile::pattern;

struct Pair : Scope<"pair"> {
  using match = Chain<Op<op::Neg>, Op<op::Abs>>;
};
struct Tens : Stride<"tens"> {
  using match = Region<Elementwise, 10, 10>;
};
struct Kernels : PatternSet<Pair, Tens> {};

struct MatchCounter : benchmark::BenchmarkReporter {
  std::map<std::string, double> matches;

  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) matches[run.run_name.function_name] = run.counters.at("matches");
  }
};

TEST_CASE("benchmarks find scopes and strides, and time no rules where there are none") {
  GraphBuilder b;
  ValueId x = b.input("x", {8});
  for (int pair = 0; pair < 100; ++pair) x = b.add<op::Abs>({b.add<op::Neg>({x})});
  b.output("y", x);
  const Graph graph = b.finish();

  testing::benchmark_patterns<Kernels>("kernels", graph);
  MatchCounter counter;
  benchmark::RunSpecifiedBenchmarks(&counter);
  benchmark::ClearRegisteredBenchmarks();
  CHECK(counter.matches ==
        std::map<std::string, double>{{"kernels/scopes", 100}, {"kernels/strides", 20}});
  CHECK_THROWS_AS(testing::benchmark_rewriting("none", Kernels{}, [] { return Graph(); }), Error);
}

}  // namespace fusile::test::timed

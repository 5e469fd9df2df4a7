// Times a pattern set on a graph. Any graph will do, such as one from `fusile::onnx::load`.
#include "expect.hpp"
#include "fusile/graph/builder.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/testing/pattern_benchmark.hpp"

using namespace fusile;
using namespace fusile::pattern;

struct AddNegation : Rule<"add_negation"> {
  using match = Op<op::Add, Any<"a">, Op<op::Neg, Any<"b">>>;
  using replace = Op<op::Sub, Any<"a">, Any<"b">>;
};

struct MyPatterns : PatternSet<AddNegation> {};

int main(int argc, char** argv) {
  GraphBuilder b;
  auto x = b.input("x", {8});
  for (int layer = 0; layer < 500; ++layer) x = b.add<op::Add>({b.add<op::Neg>({x}), x});
  b.output("y", x);
  const Graph graph = b.finish();

  // Timing means little unless the rule applies.
  Graph rewritten = graph;
  expect(rewrite(rewritten, MyPatterns{})[0].applied == 500);

  benchmark::Initialize(&argc, argv);
  testing::benchmark_patterns<MyPatterns>("mine", graph);  // mine/match and mine/rewrite
  const std::size_t ran = benchmark::RunSpecifiedBenchmarks();
  expect(ran == 2);
}

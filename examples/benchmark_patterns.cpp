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

struct NegateAndAdd : Scope<"negate_and_add"> {
  using match = Chain<Op<op::Neg>, Op<op::Add>>;
};

struct TenAtATime : Stride<"ten_at_a_time"> {
  using match = Region<Elementwise, 10, 10>;
};

struct MyPatterns : PatternSet<AddNegation, NegateAndAdd, TenAtATime> {};

int main(int argc, char** argv) {
  GraphBuilder b;
  auto x = b.input("x", {8});
  for (int layer = 0; layer < 500; ++layer) x = b.add<op::Add>({b.add<op::Neg>({x}), x});
  b.output("y", x);
  const Graph graph = b.finish();

  benchmark::Initialize(&argc, argv);
  testing::benchmark_patterns<MyPatterns>("mine", graph);
  const std::size_t ran = benchmark::RunSpecifiedBenchmarks();
  expect(ran == 4);
}

// Defines a fusion, applies it, and asks why it did not apply somewhere else.
#include <iostream>

#include "fusile/graph/builder.hpp"
#include "fusile/graph/dump.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/fused.hpp"
#include "fusile/pattern/explain.hpp"
#include "fusile/pattern/rewrite.hpp"

using namespace fusile;
using namespace fusile::pattern;

// a @ w + b  ->  linear(a, w, b)
struct MatMulBias : Rule<"matmul_bias"> {
  using Product = Op<op::MatMul, Any<"a">, Const<"w", Shaped<"_, n">>>;
  using match = Op<op::Add, Product, Const<"b", Floating, Shaped<"n">>>;
  using replace = Op<op::Linear, Any<"a">, Any<"w">, Any<"b">>;
};

struct MyPatterns : PatternSet<MatMulBias> {};

int main() {
  GraphBuilder b;
  const auto x = b.input("x", {Dim::symbol("batch"), 16});
  const auto hidden =
      b.add<op::Add>({b.weights({32}), b.add<op::MatMul>({x, b.weights({16, 32})})});
  const auto scores = b.named("scores", b.add<op::MatMul>({hidden, b.weights({32, 4})}));
  const auto y = b.add<op::Add>({scores, b.weights({4})});
  b.output("y", y);
  b.output("raw", scores);
  Graph graph = b.finish();

  const Statistics counts = rewrite(graph, MyPatterns{});
  const auto why = explain(graph, MyPatterns{}, "matmul_bias", graph.producer(y));
  std::cout << describe<MatMulBias>() << "\n\n" << to_string(graph) << '\n' << why.reason << '\n';
  return counts[0].applied == 1 && why.reason == "scores is also a graph output" ? 0 : 1;
}

// Describes a chip, plans a graph for it with three kinds of pattern, prints its commands,
// and proves the plan.
#include <iostream>

#include "fusile/backend/reference/compare.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/backend/simulator/simulator.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/emit/emit.hpp"
#include "fusile/fusion/patterns.hpp"
#include "fusile/rules/vocabulary.hpp"

using namespace fusile::literals;
using namespace fusile::pattern;

// Graph fusion:  a @ w + b  ->  linear(a, w, b)
struct MatMulBias : Rule<"matmul_bias"> {
  using Product = MatMul<Any<"a">, Const<"w", Shaped<"_, n">>>;
  using match = Add<Product, Const<"b", Floating, Shaped<"n">>>;
  using replace = Linear<Any<"a">, Any<"w">, Any<"b">>;
};

// Buffer fusion: one kernel, whose intermediates never leave the scratchpad.
struct ConvElemwise : Scope<"conv_elemwise"> {
  using match = Chain<Conv<>, Repeat<Elementwise, 1, 31>>;
};

// L2 fusion: a run of kernels takes the batch a slice at a time.
struct MultiBatchStride : Stride<"multi_batch_stride"> {
  using match = Region<SeparableAlong<Axis::batch>>;
};

struct MyPatterns : PatternSet<MatMulBias, ConvElemwise, MultiBatchStride> {};

struct MyNpu {
  static constexpr std::string_view name = "my-npu";
  static constexpr int cores = 2;
  static constexpr auto ub_size = 32_KiB;   // per core
  static constexpr auto l2_size = 256_KiB;  // shared
};

// fusile supplies the loops, the addresses and the order.
struct MyBackend {
  void transfer(const fusile::Transfer& dma) { std::cout << to_string(dma) << '\n'; }
  void step(const fusile::StepCall& call) { std::cout << to_string(call) << '\n'; }
};

int main() {
  namespace op = fusile::op;
  fusile::GraphBuilder b;
  auto x = b.input("x", {8, 8, 32, 32});
  for (int layer = 0; layer < 2; ++layer) {
    x = b.add<op::Relu>({b.add<op::Conv>({x, b.weights({8, 8, 3, 3})}, {{"pads", {1, 1, 1, 1}}})});
  }
  x = b.add<op::Flatten>({b.add<op::GlobalAveragePool>({x})});
  b.output("y", b.add<op::Add>({b.add<op::MatMul>({x, b.weights({8, 4})}), b.weights({4})}));
  const fusile::Graph graph = b.finish();

  const fusile::Program program = fusile::compile<MyNpu, MyPatterns>(graph);
  fusile::emit<MyNpu>(program, MyBackend{});
  for (const fusile::Task& task : program.tasks()) std::cout << task.kernel->signature << '\n';
  std::cout << '\n' << to_string(program.tasks()[0].kernel->program);

  fusile::Random random(1);
  const std::vector<fusile::NamedTensor> inputs{
      {"x", random_tensor(random, fusile::DType::float32, {8, 8, 32, 32})}};
  const auto simulated = fusile::Simulator(program).run(inputs);
  const auto expected = fusile::reference::run(graph, inputs);
  const bool right = fusile::reference::compare(simulated[0].tensor, expected[0].tensor).matches;
  return right && program.summary().kernels == 4 && program.summary().sliced_kernels > 0 ? 0 : 1;
}

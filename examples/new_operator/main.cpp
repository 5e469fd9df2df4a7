// Gives a chip an operator of its own: a rule makes it, its tiler cuts it, the simulator runs it.
#include <iostream>

#include "expect.hpp"
#include "fusile/fusile.hpp"
#include "new_operator/chip.hpp"

using namespace fusile::pattern;

// A depthwise convolution with all its padding on the left. One with a bias does not match.
struct FindCausalConv : Rule<"causal_conv"> {
  using match = Conv<Any<"x", Shaped<"_, c, _">>, Const<"w", Shaped<"c, 1, taps">>,
                     Attr<"group", IntsOf<"c">>, Attr<"pads", IntsOf<"taps - 1, 0">>,
                     Attr<"strides", Ints<1>>, Attr<"dilations", Ints<1>>, Attr<"kernel_shape">>;
  using replace = Op<acme::CausalConv, Any<"x">, Any<"w">>;
};

struct AcmePatterns : PatternSet<FindCausalConv> {};

int main() {
  namespace op = fusile::op;
  // 40 channels and 301 steps leave a short last block and a short last tile.
  fusile::GraphBuilder b;
  const auto x = b.input("x", {2, 40, 301});
  const auto y = b.add<op::Conv>({x, b.weights({40, 1, 4})}, {{"group", 40}, {"pads", {3, 0}}});
  b.output("y", b.add<op::Mul>({y, b.add<op::Sigmoid>({y})}));
  const fusile::Graph graph = b.finish();

  const auto patterns = fusile::builtin_patterns() + AcmePatterns{};
  const fusile::Program program = fusile::compile<acme::Chip>(graph, patterns);
  const fusile::Kernel& kernel = *program.tasks()[0].kernel;
  std::cout << kernel.signature << '\n' << to_string(kernel.program);

  // A built-in rule has found the Swish, and a built-in scope has fused it with the new operator.
  expect(program.tasks().size() == 1 && kernel.signature.starts_with("CausalConv_Swish"));
  expect(kernel.tiling_key == 4 && kernel.program.loops[1].tile == acme::lanes);
  expect(kernel.tiling_data.reader().next<std::int64_t>() == kernel.program.loops[2].tile);
  expect(kernel.program.loops[2].tile < 301);

  fusile::Random random(1);
  const std::vector<fusile::NamedTensor> inputs{
      {"x", random_tensor(random, fusile::DType::float32, {2, 40, 301})}};
  const fusile::Tensor expected = fusile::reference::run(graph, inputs)[0].tensor;
  const auto is_right = [&](const fusile::Program& plan) {
    return fusile::reference::compare(fusile::Simulator(plan).run(inputs)[0].tensor, expected);
  };
  expect(is_right(program));

  // A chip without the operator gets its decomposition.
  fusile::Target plain = fusile::target_of<acme::Chip>;
  const auto operators = std::to_array<fusile::SupportedOperator>({{"Conv"}, {"Swish"}});
  plain.operators = operators;
  const fusile::Program decomposed = fusile::compile(plain, graph, patterns);
  expect(decomposed.tasks()[0].kernel->signature.starts_with("Conv_Swish"));
  expect(is_right(decomposed));
}

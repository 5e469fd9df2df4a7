// Your own scope and your own operators in one GPU kernel. Without a card, it is emulated.
#include <cmath>
#include <iostream>

#include "expect.hpp"
#include "fusile/backend/reference/compare.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/fusile.hpp"
#include "fusile/fusion/patterns.hpp"
#include "fusile/hardware/cuda.hpp"

using namespace fusile;

namespace {

template <class Op>
struct Unary {
  static constexpr std::string_view domain = "example";
  static constexpr OpClass op_class = OpClass::elementwise;
  static constexpr std::array operands{operand("x")};

  static TensorTypes infer(const Signature& node) { return {node.type(0)}; }
  static std::optional<IndexMap> index_map(const Signature& node,
                                           std::span<const TensorType> /*results*/) {
    return IndexMap{{broadcast_access(node.shape(0), node.shape(0).size())}};
  }
  static void evaluate(const Call& call) {
    std::vector<double> values = read<double>(call.input(0));
    for (double& value : values) value = Op::apply(value, call.attributes);
    write(call.output(), values);
  }
};

/// It reaches the GPU as the text that it states,
struct Snake : Unary<Snake> {
  static constexpr std::string_view name = "Snake";
  static constexpr std::array attributes{attribute("alpha", 1.0)};
  static constexpr std::string_view cuda = "$0 + sin($alpha * $0) * sin($alpha * $0) / $alpha";

  static double apply(double x, const Attributes& given) {
    return x + (std::pow(std::sin(given.real("alpha") * x), 2) / given.real("alpha"));
  }
};

/// and this one through its decomposition.
struct SquaredRelu : Unary<SquaredRelu> {
  static constexpr std::string_view name = "SquaredRelu";

  static double apply(double x, const Attributes& /*given*/) { return x > 0 ? x * x : 0; }
  static void decompose(Expansion& b) {
    const ValueId positive = b.add<op::Relu>({b.operand(0)});
    b.yield(b.add<op::Mul>({positive, positive}));
  }
};

using MyGpu = hardware::CudaWith<Snake>;

struct Separable : pattern::Scope<"separable"> {
  using match = pattern::Chain<fusion::Depthwise, pattern::Elementwise, fusion::Pointwise>;
};

}  // namespace

int main() {
  GraphBuilder b;
  const ValueId x = b.input("x", {1, 16, 20, 20});
  const ValueId spread = b.add<op::Conv>({x, b.weights({16, 1, 3, 3})}, {{"group", 16}});
  const ValueId wavy = b.add<Snake>({spread}, {{"alpha", 0.5}});
  b.output("y", b.add<SquaredRelu>({b.add<op::Conv>({wavy, b.weights({24, 16, 1, 1})})}));
  const Graph graph = b.finish();

  const Program program =
      compile<MyGpu>(graph, builtin_patterns() + pattern::PatternSet<Separable>());
  Session session(program, {.emulation = cuda::first_card() ? Emulation::none : Emulation::late});

  Random random(1);
  const std::vector<NamedTensor> inputs{
      {"x", random_tensor(random, DType::float32, {1, 16, 20, 20})}};
  expect(program.tasks().size() == 1 && program.summary().host_kernels == 0);
  expect(
      reference::compare(session.run(inputs)[0].tensor, reference::run(graph, inputs)[0].tensor));
  std::cout << program.tasks()[0].kernel->signature << " is right on "
            << session.runner().instruction_set() << '\n';
}

#include "failure.hpp"
#include "fusile/fusion/patterns.hpp"
#include "fusile/ops/activation.hpp"
#include "fusile/ops/convolution.hpp"
#include "support/chips.hpp"

namespace fusile::test {
namespace {

/// The kernels of an example on a chip with room to spare, once they have simulated right.
std::string kernels_of(const Example& example,
                       const CompileOptions& options = {.ub_size = 64_KiB}) {
  const Program program = plan(example, options);
  check_simulates(example, program);
  return kernel_list(program);
}

std::string kernels_of(const auto& build) {
  ExampleBuilder b;
  const std::vector<ValueId> outputs = build(b);
  const Example example = b.finish("example", outputs);
  return kernels_of(example, {.ub_size = 64_KiB});
}

struct Cube {
  static constexpr std::string_view domain = "test";
  static constexpr std::string_view name = "Cube";
  static constexpr std::array operands{operand("x")};
  static constexpr OpClass op_class = OpClass::elementwise;

  static TensorTypes infer(const Signature& node) { return {node.type(0)}; }
  static std::optional<IndexMap> index_map(const Signature& node,
                                           std::span<const TensorType> results) {
    return IndexMap{{broadcast_access(node.shape(0), results[0].rank())}};
  }
  static void evaluate(const Call& call) {
    std::vector<double> values = read<double>(call.input(0));
    for (double& value : values) value = value * value * value;
    write(call.output(), values);
  }
};

struct OnlyConvRelu : pattern::Scope<"only_conv_relu"> {
  using match = pattern::Chain<pattern::Op<op::Conv>, pattern::Op<op::Relu>>;
};
struct OwnPatterns : pattern::PatternSet<OnlyConvRelu> {};

}  // namespace

TEST_CASE("convolutions take epilogues, and keep what others read") {
  CHECK(kernels_of([](ExampleBuilder& b) {
          const ValueId x = b.data({1, 4, 6, 6});
          const ValueId y = b.conv(x, 4, 1);
          return std::vector{y, b.op("Tanh", {b.op("Add", {x, b.op("Relu", {y})})})};
        }) == "Conv+Relu+Add+Tanh");
  CHECK(kernels_of([](ExampleBuilder& b) {
          const ValueId x = b.op("Relu", {b.data({1, 4, 6, 6})});
          return std::vector{b.op("Abs", {b.conv(x, 4, 3, {{"group", 4}})})};
        }) == "Relu+Conv+Abs");
  CHECK(kernels_of([](ExampleBuilder& b) {
          const ValueId y = b.op("ConvTranspose", {b.data({1, 4, 5, 5}), b.weights({4, 2, 3, 3})},
                                 {{"strides", {2, 2}}});
          return std::vector{b.op("Mul", {y, b.data(b.extents(y))})};
        }) == "ConvTranspose+Mul");
}

TEST_CASE("a kernel is named after its convolution, whatever that has absorbed") {
  ExampleBuilder b;
  const ValueId x = b.op("Relu", {b.batch_norm(b.conv(b.data({1, 4, 6, 6}), 4, 3))});
  const Program program = plan(b.finish("layer", {x}));
  REQUIRE(program.tasks().size() == 1);
  CHECK(program.tasks().front().name == "Conv_0");
}

TEST_CASE("compressed weights are dequantised in the product's kernel") {
  ExampleBuilder b;
  const ValueId weights = b.op("DequantizeLinear", {b.weights({64, 48}, -100, 100, DType::int8),
                                                    b.weights({48}, 0.001, 0.002)});
  const Example example =
      b.finish("compressed", {b.op("Relu", {b.op("MatMul", {b.data({4, 64}), weights})})});
  CHECK(kernels_of(example) == "DequantizeLinear+MatMul+Relu");
  CHECK(plan(example).weight_size() < 64 * 48 * 2);
}

TEST_CASE("reductions take elementwise neighbours on both sides") {
  CHECK(kernels_of([](ExampleBuilder& b) {
          return std::vector{
              b.op("Sqrt", {b.reduce("ReduceMax", b.op("Exp", {b.data({6, 20})}), {1})})};
        }) == "Exp+ReduceMax+Sqrt");
  CHECK(kernels_of([](ExampleBuilder& b) {
          const ValueId segments = b.data(Tensor(DType::int64, {5, 1}, std::vector{0, 0, 2, 1, 2}));
          const ValueId zeros = b.constant(Tensor(DType::float32, {3, 4}));
          const ValueId sums = b.op("ScatterND", {zeros, segments, b.op("Abs", {b.data({5, 4})})},
                                    {{"reduction", "add"}});
          return std::vector{b.op("Sqrt", {sums})};
        }) == "Abs+ScatterND+Sqrt");
}

TEST_CASE("an elementwise graph with several outputs is one kernel") {
  CHECK(kernels_of([](ExampleBuilder& b) {
          const ValueId shared = b.op("Exp", {b.data({5, 7})});
          return std::vector{b.op("Neg", {shared}),
                             b.op("Sub", {b.op("Sqrt", {shared}), b.data({7})})};
        }) == "Exp+Neg+Sqrt+Sub");
}

TEST_CASE("splits, concatenations, slices and reshapes need no kernel") {
  CHECK(kernels_of([](ExampleBuilder& b) {
          const auto halves = b.split(b.conv(b.data({2, 3, 5, 5}), 8, 1), 1, {4, 4});
          const ValueId joined =
              b.op("Concat", {b.conv(halves[1], 2, 1), b.conv(halves[0], 6, 1)}, {{"axis", 1}});
          return std::vector{b.reshape(b.conv(b.slice(joined, 3, 4, 0, -2), 3, 1), {2, 30})};
        }) == "Conv Conv Conv Conv");
}

TEST_CASE("growing concatenations share one tensor") {
  CHECK(kernels_of([](ExampleBuilder& b) {
          std::vector<ValueId> features{b.conv(b.data({1, 3, 4, 4}), 4, 1)};
          while (features.size() < 4)
            features.push_back(b.conv(b.op("Concat", features, {{"axis", 1}}), 2, 1));
          return std::vector{b.conv(b.op("Concat", features, {{"axis", 1}}), 2, 1)};
        }) == "Conv Conv Conv Conv Conv");
}

TEST_CASE("what strides cannot do is copied") {
  CHECK(kernels_of([](ExampleBuilder& b) {
          const ValueId y = b.op("Exp", {b.data({3, 4})});
          return std::vector{b.op("Neg", {b.op("Concat", {y, y}, {{"axis", 0}})})};
        }) == "Exp Copy Neg");
  CHECK(kernels_of([](ExampleBuilder& b) {
          const ValueId flat = b.reshape(b.transpose(b.data({3, 4}), {1, 0}), {2, 6});
          return std::vector{b.op("Concat", {flat, b.op("Exp", {b.data({2, 1})})}, {{"axis", 1}})};
        }) == "Copy Copy Exp");
}

TEST_CASE("a transpose does not keep a residual from its product") {
  CHECK(kernels_of([](ExampleBuilder& b) {
          return std::vector{b.op(
              "Add", {b.transpose(b.matmul(b.data({2, 5, 6}), 3), {2, 0, 1}), b.data({3, 2, 5})})};
        }) == "Linear+Add");
}

TEST_CASE("a scope that is too large is split, not dropped") {
  ExampleBuilder b;
  ValueId x = b.data({64});
  for (int term = 0; term < 40; ++term) x = b.op("Sub", {x, b.data({64})});
  const Example example = b.finish("long", {x});
  CHECK(plan(example, {.ub_size = 64_KiB}).summary().kernels == 2);
  const Program cramped = plan(example, {.ub_size = 8 * 32});
  CHECK(cramped.summary().kernels > 6);
  CHECK(cramped.summary().kernels < 20);
  check_simulates(example, cramped);
}

TEST_CASE("a row too long for UB is worked through in parts") {
  ExampleBuilder b;
  const Example example = b.finish("softmax", {b.op("Softmax", {b.data({2, 3000})})});
  CHECK(kernels_of(example) == "Softmax");
  CHECK(kernels_of(example, {}).starts_with("ReduceMax "));
}

TEST_CASE("a user's operator fuses by its index map alone") {
  ExampleBuilder b;
  const Example example = b.finish("cube", {b.add<Cube>({b.conv(b.data({1, 4, 9, 9}), 4, 3)})});
  CHECK(kernels_of(example, {}) == "Conv+Cube");
  CHECK(plan(example).tasks()[0].kernel->kind == KernelKind::custom);
}

TEST_CASE("a user's patterns replace or extend the built-in ones") {
  const Example example = conv_stack(1, 6, 2);
  const CompileOptions options{.bindings = {.inputs = example.inputs}};
  const Program alone = compile<TinyChip, OwnPatterns>(example.graph, options);
  CHECK(alone.tasks()[0].pattern == "only_conv_relu");
  CHECK(alone.tasks()[0].origins == std::vector<std::string>{"Conv_0", "Relu_1"});
  const Program both =
      compile<TinyChip>(example.graph, builtin_patterns() + OwnPatterns{}, options);
  CHECK(count_of(both, "only_conv_relu").applied == 2);
  CHECK(count_of(both, "conv_elemwise").applied == 0);
  CHECK(kernel_list(plan(example, {.fusion = false})) == "Conv Relu Conv Relu");
  CHECK(failure(ErrorKind::bad_argument, [&] {
          return plan(example, {.disabled = {"conv_elemwize"}});
        }) == "no pattern is named conv_elemwize; the nearest is conv_elemwise");
}

}  // namespace fusile::test

#include <numeric>

#include "failure.hpp"
#include "fusile/rules/vocabulary.hpp"
#include "rules/rewriting.hpp"

// Users' rules over the built-in operators.
namespace fusile::test::own {
namespace {

using namespace fusile::pattern;

struct NegateFilters : Rule<"negate_filters"> {
  using match = Neg<Conv<Any<"x">, Any<"w">>>;
  using replace = Conv<Any<"x">, Neg<Any<"w">>>;
};

struct NegateFirst : Rule<"negate_first"> {
  using match = Neg<Transpose<Any<"x">>>;
  using replace = Transpose<Neg<Any<"x">>>;
};

struct SigmoidAsTable : Rule<"sigmoid_as_table"> {
  using match = Sigmoid<DequantizeLinear<Any<"bytes">, Const<"scale">>>;
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    std::vector<double> bytes(256);
    std::iota(bytes.begin(), bytes.end(), 0);
    const ValueId all = b.constant(Tensor(DType::uint8, {256}, bytes));
    const ValueId table = b.add<op::Sigmoid>({b.add<op::DequantizeLinear>({all, m["scale"_c]})});
    return b.add<op::Gather>({table, b.add<op::Cast>({m["bytes"_c]}, {{"to", 7}})});
  }
};

struct NegateScale : Rule<"negate_scale"> {
  using match = Neg<MatMul<Any<"x">, DequantizeLinear<Const<"w">, Const<"scale">>>>;
  using replace = MatMul<Any<"x">, DequantizeLinear<Any<"w">, Neg<Any<"scale">>>>;
};

struct Noise {
  static constexpr std::string_view domain = "test";
  static constexpr std::string_view name = "Noise";
  static constexpr std::array operands{operand("x")};
  static constexpr bool foldable = false;
  static TensorTypes infer(const Signature& node) { return {node.type(0)}; }
  static void evaluate(const Call& call) { copy(call.input(0), call.output()); }
};

struct Restless : Rule<"restless"> {
  using match = Op<Noise, Const<"c">>;
  using replace = Op<Noise, Any<"c">>;
};

struct OwnRules : PatternSet<NegateFilters, NegateFirst, SigmoidAsTable, NegateScale, Restless> {};

std::string after_own_rules(ExampleBuilder& b, ValueId y) {
  const Example example = b.finish("own", {y});
  const Graph graph = optimize(example.graph, OwnRules{}).graph;
  CHECK(mismatch(example, reference::run(graph, example.inputs)) == "");
  return operators(graph);
}

TEST_CASE("an attribute is at its default if the operator would spell it out so") {
  ExampleBuilder b;
  const auto negated = [&](const Attributes& given) {
    return after_own_rules(
        b, b.op("Neg", {b.op("Conv", {b.data({1, 2, 8, 8}), b.weights({2, 2, 3, 3})}, given)}));
  };
  CHECK(negated({}) == "Conv");
  CHECK(negated({{"strides", {1, 1}}, {"auto_pad", "VALID"}}) == "Conv");
  CHECK(negated({{"dilations", {2, 2}}}) == "Conv Neg");
  CHECK(negated({{"strides", {2, 2}}}) == "Conv Neg");
  CHECK(negated({{"auto_pad", "SAME_UPPER"}}) == "Conv Neg");
  CHECK(after_own_rules(b, b.op("Neg", {b.transpose(b.op("Neg", {b.data({2, 2, 2})}),
                                                    {1, 0, 2})})) == "Neg Neg Transpose");
  const Graph turned =
      b.finish("turned", {b.op("Neg", {b.transpose(b.data({2, 3}), {1, 0})})}).graph;
  const Graph after = optimize(turned, OwnRules{}).graph;
  CHECK(after.is<op::Transpose>(after.producer(after.output(0))));
}

TEST_CASE("a rule's new DequantizeLinear folds into a table, but not into a layer's weights") {
  ExampleBuilder b;
  const ValueId real =
      b.op("DequantizeLinear", {b.data({9}, 0, 255, DType::uint8), b.scalar(0.02)});
  CHECK(after_own_rules(b, b.op("Sigmoid", {real})) == "Cast Gather");
  const ValueId weights =
      b.op("DequantizeLinear", {b.weights({3, 4}, -9, 9, DType::int8), b.scalar(0.1)});
  CHECK(after_own_rules(b, b.op("Neg", {b.op("MatMul", {b.data({2, 3}), weights})})) ==
        "DequantizeLinear MatMul");
}

TEST_CASE("a rule that loops for want of folding names the operator") {
  ExampleBuilder b;
  const ValueId y = b.add<Noise>({b.scalar(1)});
  CHECK(failure(ErrorKind::bad_rule, [&] {
          return after_own_rules(b, y);
        }).ends_with("restless; a new Noise of constants stays, as it is not foldable"));
}

}  // namespace
}  // namespace fusile::test::own

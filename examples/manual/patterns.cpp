#include "fusile/compile/compile.hpp"
#include "fusile/legalize/planned_for.hpp"
#include "fusile/pattern/pattern.hpp"
#include "fusile/rules/rewrite.hpp"
#include "fusile/rules/vocabulary.hpp"
#include "fusile/testing/rule_checker.hpp"
#include "manual/manual.hpp"
#include "manual/model.hpp"

namespace manual {
namespace {

using namespace fusile;
using namespace fusile::pattern;

// a @ w + b  ->  linear(a, w, b)
struct MatMulBias : Rule<"matmul_bias"> {
  using Product = MatMul<Any<"a">, Const<"w", Shaped<"_, n">>>;
  using match = Add<Product, Const<"b", Floating, Shaped<"n">>>;
  using replace = Linear<Any<"a">, Any<"w">, Any<"b">>;
};

struct MyPatterns : PatternSet<MatMulBias> {};

PatternList<Graph> my_rules() { return MyPatterns{}; }

struct Pointwise {
  static bool test(const Graph& graph, NodeId node) {
    return graph.is<op::Conv>(node) &&
           element_count(graph.attributes(node).integers("kernel_shape")) == 1;
  }
};

struct PointwiseRelu : Scope<"pointwise_relu"> {
  using match = Chain<Pointwise, Relu<>>;
};

template <FixedString Name, class X>
using Projection = Local<Name, Add<MatMul<Outer<X>, Const<"w">>, Const<"b">>>;

struct Gate : Scope<"gate"> {  // binds up.w, up.b, gate.w, gate.b and x
  using match = Mul<Projection<"up", Any<"x">>, Sigmoid<Projection<"gate", Any<"x">>>>;
};

struct SubtractConstant : Rule<"subtract_constant"> {
  using match = Sub<Any<"x", Floating>, Const<"c">>;
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return b.add<op::Add>({m["x"_c], b.add<op::Neg>({m["c"_c]})});
  }
};

struct DivideByConstant : Rule<"divide_by_constant"> {
  static double reciprocal(double number) { return 1 / number; }

  using match = Div<Any<"x", Typed<DType::float32>>, Const<"c", Rank<0>>>;
  using replace = Mul<Any<"x">, Computed<reciprocal, Finding<>>>;

  static std::optional<double> when(const auto& m) {
    const double divisor = *m["c"_c].scalar();
    return std::isnormal(static_cast<float>(1 / divisor)) ? std::optional(divisor) : std::nullopt;
  }
};

struct NegAsMul : LegalRule<"neg_as_mul"> {
  using match = Neg<Any<"x", Floating>>;
  using replace = Mul<Any<"x">, Scalar<-1>>;
  static bool when(const auto& m) { return !runs_on_chip(m.graph(), m.root()); }
};

void check_legal_rule() {
  static constexpr std::array only_mul{supported<op::Mul>()};
  Target chip = builtin_targets().at(1);
  chip.operators = only_mul;
  GraphBuilder b;
  b.output("y", b.add<op::Neg>({b.input("x", {64})}));
  const Graph graph = b.finish();
  expect(compile(chip, graph, {}).summary().scalar_kernels == 1);
  expect(compile(chip, graph, PatternSet<NegAsMul>{}).summary().scalar_kernels == 0);
}

struct MorePatterns : PatternSet<PointwiseRelu, Gate, SubtractConstant, DivideByConstant> {};

void check_scopes(const PatternList<Graph>& list) {
  GraphBuilder b;
  const auto x = b.input("x", {1, 4, 4, 4});
  const auto conv = [&](std::int64_t width) {
    return b.add<op::Relu>({b.add<op::Conv>({x, b.weights({4, 4, width, width})})});
  };
  const auto project = [&](ValueId from) {
    return b.add<op::Add>({b.add<op::MatMul>({from, b.weights({4, 4})}), b.weights({4})});
  };
  const auto gate = [&](ValueId second) {
    return b.add<op::Mul>({project(x), b.add<op::Sigmoid>({project(second)})});
  };
  const std::array values{conv(1), conv(3), gate(x), gate(b.input("other", {1, 4, 4, 4}))};
  for (const ValueId value : values) b.output(std::to_string(index_of(value)), value);
  const Graph graph = b.finish();

  const auto matches = [&](std::string_view name, ValueId value) {
    return explain(graph, list, name, graph.producer(value)).matched;
  };
  const auto before = [&](ValueId value) { return graph.operand(graph.producer(value), 0); };
  expect(matches("pointwise_relu", before(values[0])));
  expect(!matches("pointwise_relu", before(values[1])));
  expect(matches("gate", values[2]) && !matches("gate", values[3]));
}

}  // namespace

void patterns_page() {
  Graph graph = onnx::load("model.onnx");
  const Statistics counts = rewrite(graph, MyPatterns{});
  expect(counts[0].applied == 1 && are_right(reference::run(graph, model_inputs())));

  PatternList<Graph> all = my_rules() + MorePatterns{};
  all.disable("matmul_bias");
  expect(!all.find("matmul_bias")->enabled);
  check_scopes(all);
  check_legal_rule();
  expect(testing::check_rule(all, "subtract_constant"));
  expect(testing::check_rule(all, "divide_by_constant"));

  const testing::RuleCheck result = testing::check_rule<MatMulBias>();
  if (!result) std::puts(result.report.c_str());
  expect(result);
}

void rules_page() {
  const auto [graph, statistics] = fusile::optimize(
      fusile::onnx::load("model.onnx"), fusile::builtin_rules(), {.disabled = {"mul_add"}});
  expect(to_string(graph).find("Linear") != std::string::npos);
  expect(are_right(reference::run(graph, model_inputs())));
}

}  // namespace manual

#include "fusile/pattern/rewrite.hpp"

#include <doctest/doctest.h>

#include <array>
#include <optional>

#include "failure.hpp"
#include "fusile/pattern/print.hpp"
#include "operators.hpp"

namespace fusile::test {
namespace {

template <class Match, class Replace>
struct Inline : Rule<"inline"> {
  using match = Match;
  using replace = Replace;
};

std::string after(const PatternList<Graph>& rules, std::string_view text,
                  const Shape& shape = {2, 3}) {
  Graph graph = parse(text, shape);
  rewrite(graph, rules);
  // Nothing dead is left behind.
  CHECK(erase_dead_nodes(graph) == 0);
  return expressions(graph);
}

template <class Match, class Replace>
const PatternList<Graph> rule = PatternSet<Inline<Match, Replace>>{};

struct FuseMulAdd : Rule<"mul_add"> {
  using match = Add<Mul<X, Y>, Z>;
  using replace = MulAdd<X, Y, Z>;
};

struct DoubleNegation : Rule<"double_negation"> {
  using match = Neg<Neg<X>>;
  using replace = X;
};

struct Tidying : PatternSet<FuseMulAdd, DoubleNegation> {};

}  // namespace

TEST_CASE("a commutative operator matches in both orders, with complete backtracking") {
  const auto& repeated = rule<Add<Mul<X, Y>, X>, Sub<X, Y>>;
  CHECK(after(repeated, "Add(Mul(a, b), b)") == "Sub(b, a)");
  CHECK(after(repeated, "Add(a, Mul(a, b))") == "Sub(a, b)");
  CHECK(after(repeated, "Add(c, Mul(a, b))") == "Add(c, Mul(a, b))");
}

TEST_CASE("a value that is still read is not destroyed") {
  CHECK(after(Tidying{}, "m = Mul(a, b); Add(m, c)") == "MulAdd(a, b, c)");
  CHECK(after(Tidying{}, "m = Mul(a, b); Add(m, c); m") == "Add(Mul(a, b), c); Mul(a, b)");
  CHECK(after(Tidying{}, "m = Mul(a, b); Add(m, m)") == "Add(Mul(a, b), Mul(a, b))");
  CHECK(after(rule<Neg<Shared<Neg<X>>>, X>, "n = Neg(a); Neg(n); n") == "a; Neg(a)");
}

TEST_CASE("one name is one value, so a pattern can be a DAG") {
  const auto& swish = rule<Mul<As<"y", Relu<X>>, Sigmoid<Y>>, Neg<X>>;
  CHECK(after(swish, "r = Relu(a); Mul(Sigmoid(r), r)") == "Neg(a)");
  CHECK(after(swish, "Mul(Sigmoid(Relu(a)), Relu(a))") == "Mul(Sigmoid(Relu(a)), Relu(a))");
  // Spelt twice, it matches one node or two.
  const auto& twice = rule<Sub<Relu<X>, Sigmoid<Relu<X>>>, Neg<X>>;
  CHECK(after(twice, "r = Relu(a); Sub(r, Sigmoid(r))") == "Neg(a)");
  CHECK(after(twice, "Sub(Relu(a), Sigmoid(Relu(a)))") == "Neg(a)");
}

TEST_CASE("a replacement of another shape is refused, and the next way is tried") {
  const auto& first = rule<Add<X, Y>, Relu<X>>;
  CHECK(after(first, "Add(W, a)") == "Relu(a)");
  Graph graph = parse("Sub(W, a)");
  CHECK(rewrite(graph, rule<Sub<X, Y>, Relu<X>>) == Statistics{{"inline", 1, 0}});
  CHECK(graph.node_count() == 1);
}

TEST_CASE("a rule declines an attribute that it does not account for") {
  const auto& plain = rule<Softmax<X>, Relu<X>>;
  CHECK(after(plain, "Softmax(a)") == "Relu(a)");
  CHECK(after(plain, "Softmax(a, axis=0)") == "Softmax(a, axis=0)");
  const auto& last = rule<Softmax<X, Attr<"axis", AxisAt<-1>>>, Relu<X>>;
  CHECK(after(last, "Softmax(a, axis=1); Softmax(a, axis=-2)") == "Relu(a); Softmax(a, axis=-2)");
  CHECK(after(last, "Softmax(a, scale=0.5)") == "Softmax(a, scale=0.5)");
}

TEST_CASE("attributes, optional operands and constants carry over") {
  CHECK(after(rule<Add<As<"c", Conv<X, Y, AnyAttrs>>, Const<"z">>, Conv<X, Y, Z, AttrsOf<"c">>>,
              "Add(Z, Conv(a, W, group=3)); Add(Conv(a, W, Y), Z)") ==
        "Conv(a, W, Z, group=3); Add(Conv(a, W, Y), Z)");
  CHECK(after(rule<Relu<Conv<X, Y, Optional<Z>, Attr<"group", Any<"g">>>>,
                   Conv<X, Y, Z, Attr<"group", Any<"g">>, Attr<"mode", Text<"relu">>>>,
              "Relu(Conv(a, W, group=2)); Relu(Conv(a, W, Z))") ==
        R"(Conv(a, W, group=2, mode="relu"); Conv(a, W, Z, mode="relu"))");
  CHECK(after(rule<Softmax<Mul<X, Const<"s">>>, Softmax<X, Attr<"scale", Any<"s">>>>,
              "Softmax(Mul(0.5, a)); Softmax(Mul(W, a))") ==
        "Softmax(a, scale=0.5); Softmax(Mul(W, a))");
}

TEST_CASE("optional nodes match and are built only when their captures are there") {
  using Scaled = Relu<Maybe<Mul<Sigmoid<X>, Const<"y">>>>;
  CHECK(after(rule<Scaled, Maybe<Sub<Neg<X>, Y>>>, "Relu(Sigmoid(a)); Relu(Mul(2, Sigmoid(a)))") ==
        "Neg(a); Sub(Neg(a), 2)");
  CHECK(after(rule<Scaled, Sub<X, OneOf<Y, Scalar<1>>>>, "Relu(Sigmoid(a))") == "Sub(a, 1)");
}

TEST_CASE("ranges are spliced, producers first") {
  CHECK(after(rule<Chain<X, Repeat<Sub<Prev, Const<"c">>, 2, 3>>, Sum<X, Any<"c">>>,
              "Sub(Sub(Sub(Sub(a, 1), 2), 3), 4)") == "Sum(Sub(a, 1), 2, 3, 4)");
  CHECK(after(rule<Sum<Each<Neg<X>, 2>>, Neg<Sum<X>>>, "Sum(Neg(a), Neg(b)); Sum(Neg(a), b)") ==
        "Neg(Sum(a, b)); Sum(Neg(a), b)");
  CHECK(after(rule<Sum<Scalar<0>, X, Rest<"y">>, Sum<X, Y>>, "Sum(0, 0, a, b, c)") ==
        "Sum(a, b, c)");
}

TEST_CASE("side outputs and siblings become one node, unless that makes a cycle") {
  const auto& side = rule<Sub<Out<"m", Mul<X, Y>>, Z>, Multi<X, Y, Z>>;
  CHECK(after(side, "m = Mul(a, b); Sub(m, c); Relu(m)") ==
        "Multi(a, b, c).0; Relu(Multi(a, b, c).1)");
  CHECK(after(side, "m = Mul(a, b); Sub(m, Relu(m))") == "Sub(Mul(a, b), Relu(Mul(a, b)))");
  const auto& siblings = rule<Siblings<MatMul<Same<"x">, Y>>, Multi<X, Y>>;
  CHECK(after(siblings, "MatMul(a, W); MatMul(a, Y); MatMul(b, Z)") ==
        "Multi(a, Y, W).1; Multi(a, Y, W).0; MatMul(b, Z)");
  CHECK(after(siblings, "MatMul(a, Relu(MatMul(a, W)))") == "MatMul(a, Relu(MatMul(a, W)))");
  using Both = Multi<X>;
  CHECK(after(rule<Together<Relu<X>, Neg<Sigmoid<X>>>, Together<Result<1, Both>, Both>>,
              "Relu(a); Neg(Sigmoid(a))") == "Multi(a).1; Multi(a).0");
}

TEST_CASE("dimensions are captured, compared and used") {
  const auto& flatten = rule<Sub<Any<"x", Shaped<"2 * n, m">>, Any<"y", Shaped<"..., n">>>,
                             Reshape<Reshape<X, IntsOf<"m * n, 2">>, IntsOf<"n + n, m">>>;
  CHECK(after(flatten, "Sub(a, W)", {6, 3}) == "Reshape(Reshape(a, [9, 2]), [6, 3])");
  CHECK(after(flatten, "Sub(a, W)", {4, 3}) == "Sub(a, W)");
}

TEST_CASE("reshapes and transposes match by their net effect") {
  const auto& heads =
      rule<Relu<Rearranged<"b s (h d) -> b h d s", Neg<X>>>, Reshape<X, IntsOf<"b, h, d, s">>>;
  const Shape shape{Dim::symbol("B"), Dim::symbol("S"), 6};
  CHECK(after(heads, "Relu(Transpose(Reshape(Neg(a), [B, S, 2, 3]), perm=[0, 2, 3, 1]))", shape) ==
        "Reshape(a, [B, 2, 3, S])");
  CHECK(after(heads, "Relu(Reshape(Transpose(Neg(a), perm=[0, 2, 1]), [B, 2, 3, S]))", shape) ==
        "Reshape(a, [B, 2, 3, S])");
  CHECK(after(heads, "Relu(Reshape(Neg(a), [B, 2, 3, S]))", shape).starts_with("Relu"));
  const auto& groups =
      rule<Relu<Rearranged<"g d -> (g r) d", Neg<X>>>, Reshape<X, IntsOf<"g * r, d">>>;
  CHECK(after(groups, "Relu(Reshape(Expand(Reshape(Neg(a), [2, 1, 3]), [2, 4, 3]), [8, 3]))") ==
        "Reshape(a, [8, 3])");
  CHECK(after(groups, "Relu(Reshape(Expand(Neg(a), [4, 2, 3]), [8, 3]))").starts_with("Relu"));
}

namespace {

template <FixedString Name, class Input>
using Projection = Local<Name, Add<MatMul<Outer<Input>, Const<"w">>, Const<"b">>>;

struct ByFunction : Rule<"by_function"> {
  using match = Sub<X, Const<"c">>;
  static bool when(const auto& m) { return m["c"_c].scalar() != 7; }
  static std::optional<ValueId> rewrite(const auto& m, NodeBuilder& b) {
    if (m["c"_c].rank() != 0) return std::nullopt;
    return b.add<toy::Add>({m["x"_c], b.add<toy::Neg>({m["c"_c]})});
  }
};

struct Small : Rule<"small"> {
  using match = Relu<Sigmoid<X>>;
  using replace = Softmax<X>;
};
struct Early : Rule<"early"> {
  static constexpr int priority = 1;
  using match = Sigmoid<Neg<X>>;
  using replace = Sub<X, X>;
};

struct Ping : Rule<"ping"> {
  using match = Relu<X>;
  using replace = Sigmoid<X>;
};
struct Pong : Rule<"pong"> {
  using match = Sigmoid<X>;
  using replace = Relu<X>;
};

}  // namespace

TEST_CASE("an alias keeps its inner captures to itself") {
  CHECK(after(rule<Sub<Projection<"q", X>, Projection<"k", X>>, Sum<X, Any<"q.w">, Any<"k.b">>>,
              "Sub(Add(MatMul(a, W), X), Add(Z, MatMul(a, Y)))") == "Sum(a, W, Z)");
  CHECK(after(rule<Sub<Projection<"", X>, Projection<"", X>>, X>,
              "Sub(Add(MatMul(a, W), X), Add(Z, MatMul(a, Y)))") == "a");
}

TEST_CASE("a function builds the replacement, may decline, and has its constants folded") {
  CHECK(after(PatternSet<ByFunction>{}, "Sub(a, 2); Sub(a, 7); Sub(a, W)") ==
        "Add(a, -2); Sub(a, 7); Sub(a, W)");
}

namespace {

struct Ratio {
  double factor;
  std::int64_t axis;
};

double halved(double number) { return number / 2; }
std::optional<double> size_if_small(const Graph& graph, ValueId value) {
  const auto size = static_cast<double>(element_count(graph.type(value).shape).value());
  return size < 10 ? std::optional(size) : std::nullopt;
}
ValueId twice_negated(NodeBuilder& b, ValueId value) {
  return b.add<toy::Neg>({b.add<toy::Neg>({value})});
}
std::vector<ValueId> backwards(const SmallVector<ValueId, 8>& values) {
  return {values.rbegin(), values.rend()};
}
Tensor counting(const Dim& length) { return {DType::float32, {}, std::vector{length.value()}}; }

struct Handing : Rule<"handing"> {
  using match = Relu<Sub<X, Const<"c">>>;
  using Scaled = Mul<X, Computed<halved, Finding<&Ratio::factor>>>;
  using replace = Softmax<Scaled, Attr<"axis", Finding<&Ratio::axis>>>;
  static std::optional<Ratio> when(const auto& m) {
    if (!m["c"_c].scalar()) return std::nullopt;
    return Ratio{*m["c"_c].scalar(), 0};
  }
};

struct HandingToFunction : Rule<"handing_to_function"> {
  using match = Sub<X, Const<"c">>;
  static std::optional<double> when(const auto& m) { return m["c"_c].scalar(); }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return b.add<toy::Add>({m["x"_c], b.scalar(-m.finding())});
  }
};

}  // namespace

TEST_CASE("a guard hands what it has worked out to the replacement") {
  CHECK(after(PatternSet<Handing>{}, "Relu(Sub(a, 6)); Relu(Sub(a, W))") ==
        "Softmax(Mul(a, 3), axis=0); Relu(Sub(a, W))");
  CHECK(after(PatternSet<HandingToFunction>{}, "Sub(a, 6); Sub(a, W)") == "Add(a, -6); Sub(a, W)");
  CHECK(describe<Handing>().ends_with(
      "Softmax(Mul(x, halved(finding.factor)), axis = finding.axis)"));
}

TEST_CASE("functions compute operands, constants and attributes, or decline") {
  const auto& sized =
      rule<Relu<X>,
           Softmax<Sub<Computed<size_if_small, X>, X>, Attr<"scale", Computed<halved, Is<3>>>>>;
  CHECK(after(sized, "Relu(a)") == "Softmax(Sub(6, a), scale=1.5)");
  CHECK(after(sized, "Relu(a)", {4, 3}) == "Relu(a)");
  CHECK(after(rule<Relu<X>, Computed<twice_negated, Sigmoid<X>>>, "Relu(a)") ==
        "Neg(Neg(Sigmoid(a)))");
  CHECK(after(rule<Sum<Each<Neg<X>>>, Sum<Computed<backwards, X>>>, "Sum(Neg(a), Neg(b))") ==
        "Sum(b, a)");
  CHECK(after(rule<Relu<Any<"x", Shaped<"_, n">>>, Mul<X, Computed<counting, Any<"n">>>>,
              "Relu(a)") == "Mul(a, 3)");
  // Two functions of one argument are two values.
  using Both = Sub<Mul<X, Computed<halved, Is<8>>>, Mul<X, Computed<size_if_small, X>>>;
  CHECK(after(rule<Relu<X>, Both>, "Relu(a)") == "Sub(Mul(a, 4), Mul(a, 6))");
}

TEST_CASE("a new node may be like a matched one") {
  using Either = As<"y", OneOf<Conv<Neg<X>, Z, AnyAttrs>, MatMul<Neg<X>, Z>>>;
  CHECK(after(rule<Either, Neg<Like<"y", X, Z>>>, "Conv(Neg(a), W, group=2); MatMul(Neg(a), W)") ==
        "Neg(Conv(a, W, group=2)); Neg(MatMul(a, W))");
  CHECK(after(rule<Either, Like<"y", X, Z, Attr<"group", Is<3>>>>,
              "Conv(Neg(a), W, group=2); MatMul(Neg(a), W)") ==
        "Conv(a, W, group=3); MatMul(Neg(a), W)");
}

TEST_CASE("siblings among very many readers all merge") {
  GraphBuilder b;
  const ValueId x = b.input("a", {2, 3});
  for (int count = 0; count < 1000; ++count)
    b.output(std::to_string(count), b.add<toy::MatMul>({x, b.scalar(count)}));
  Graph graph = b.finish();
  rewrite(graph, rule<Siblings<MatMul<Same<"x">, Y>>, Multi<X, Y>>);
  CHECK(graph.node_count() == 125);
}

TEST_CASE("lists join by priority, which holds across the whole graph") {
  PatternList<Graph> rules = PatternList<Graph>(PatternSet<Small, Tidying>{}) + PatternSet<Early>{};
  CHECK(rules.patterns().front().name == "early");
  CHECK(after(rules, "Relu(Sigmoid(Neg(a)))") == "Relu(Sub(a, a))");
  rules.disable("early");
  Graph graph = parse("Relu(Neg(Neg(Sigmoid(Neg(a)))))");
  CHECK(rewrite(graph, rules) ==
        Statistics{{"early", 0, 0}, {"small", 1, 1}, {"mul_add", 0, 0}, {"double_negation", 1, 1}});
  CHECK(expressions(graph) == "Softmax(Neg(a))");
  CHECK(failure(ErrorKind::bad_argument, [&] { rules.disable("erly"); }) ==
        "no pattern is named erly");
}

TEST_CASE("a pattern that is joined later replaces one of its name") {
  const PatternList<Graph> joined =
      rule<Relu<X>, Neg<X>> + Tidying{} + rule<Sigmoid<X>, Softmax<X>>;
  CHECK(joined.patterns().size() == 3);
  CHECK(after(joined, "Relu(Sigmoid(Neg(Neg(a))))") == "Relu(Softmax(a))");
  CHECK(after(joined + joined, "Relu(Sigmoid(Neg(Neg(a))))") == "Relu(Softmax(a))");
}

TEST_CASE("a rule gets another go when a second reader goes away") {
  CHECK(after(rule<Sub<X, Y>, X> + Tidying{}, "m = Mul(a, b); s = Sub(c, m); Add(m, s)") ==
        "MulAdd(a, b, c)");
}

TEST_CASE("names and origins survive") {
  Graph graph = parse("product = Mul(a, b); total = Add(product, c); total");
  rewrite(graph, Tidying{});
  CHECK(graph.origins(node_named(graph, "total")) == std::vector<std::string>{"Mul_0", "Add_1"});
  CHECK(graph.name(graph.output(0)) == "total");
}

TEST_CASE("rules that loop, or build nonsense, are named, and the graph stays valid") {
  Graph graph = parse("Neg(Neg(Relu(a)))");
  CHECK(failure(ErrorKind::bad_rule, [&] {
          rewrite(graph, PatternSet<Ping, Pong, DoubleNegation>{});
        }) == "rewriting does not settle; these rules keep applying: ping, pong");
  verify(graph);
  graph = parse("Relu(a)");
  CHECK(failure(ErrorKind::bad_rule,
                [&] { rewrite(graph, rule<Relu<X>, Add<Neg<X>, Ints<1, 2>>>); }) ==
        "node Relu_0: rule inline failed: node Add#2: shapes [2, 3] and [2] do not broadcast");
  CHECK(failure(ErrorKind::bad_rule, [&] { rewrite(graph, rule<As<"y", Relu<>>, Neg<Y>>); }) ==
        "node Relu_0: rule inline failed: its replacement reads a value that it replaces");
  CHECK(expressions(graph) == "Relu(a)");
  CHECK(graph.node_count() == 1);
}

TEST_CASE("a deep graph in which each rewrite enables the next needs no deep recursion") {
  GraphBuilder b;
  ValueId value = b.add<toy::Relu>({b.input("a", {2})});
  constexpr std::size_t depth = 20'000;
  for (std::size_t step = 0; step < depth; ++step) value = b.add<toy::Sigmoid>({value});
  b.output("y", value);
  Graph graph = b.finish();
  CHECK(rewrite(graph, rule<Sigmoid<Relu<X>>, Relu<X>>) == Statistics{{"inline", depth, depth}});
  CHECK(expressions(graph) == "Relu(a)");
}

}  // namespace fusile::test

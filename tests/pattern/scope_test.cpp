#include <doctest/doctest.h>

#include "failure.hpp"
#include "fusile/pattern/explain.hpp"
#include "fusile/pattern/scopes.hpp"
#include "operators.hpp"

namespace fusile::test {
namespace {

struct ConvPath : Scope<"conv_path"> {
  using match = Chain<Conv<>, Repeat<Elementwise, 1, 3>>;
};
struct ConvRegion : Scope<"conv_region"> {
  using match = Chain<Conv<>, Region<Elementwise>, Maybe<Softmax<>>>;
};
struct Gated : Scope<"gated"> {
  using match = Chain<Contraction, Mul<Prev, Sigmoid<Prev>>>;
};
struct TreeShaped : Scope<"tree"> {
  using match = Sub<Relu<X>, Neg<X>>;
};

struct KeepsRows {
  static bool test(const Graph& graph, NodeId node) { return !graph.is<toy::Softmax>(node); }
};
struct RowRun : Stride<"row_run"> {
  using match = Region<KeepsRows, 2>;
};
struct EndsInRelu : Stride<"ends_in_relu"> {
  using match = Region<As<"y", Elementwise>, 1, 3>;
  static bool when(const auto& m) {
    return m.graph().template is<toy::Relu>(m["y"_c].back().node());
  }
};

struct Grouping : PatternSet<ConvPath, ConvRegion, Gated, TreeShaped, RowRun, EndsInRelu> {};
const PatternList<Graph> grouping = Grouping{};

std::string joined_names(const Graph& graph, std::span<const NodeId> nodes) {
  std::string text;
  for (const NodeId node : nodes) text += graph.name(node);
  return text;
}

/// All that the pattern offers at the node `c` to a planner that refuses everything.
std::string offers(std::string_view name, std::string_view text, std::string_view taken = {}) {
  const Graph graph = parse(text);
  ScopeFinder finder(graph, grouping);
  std::string seen;
  finder.offer(
      *grouping.find(name), node_named(graph, "c"),
      [&](NodeId node) { return graph.name(node) != taken; },
      [&](const PatternInfo&, std::span<const NodeId> members) {
        seen += (seen.empty() ? "" : " ") + joined_names(graph, members);
        return false;
      });
  return seen;
}

std::string runs(std::string_view name, std::string_view text) {
  const Graph graph = parse(text);
  const std::vector<NodeId> schedule = graph.sorted_nodes();
  std::string seen;
  for (const auto run : ScopeFinder(graph, grouping).runs(*grouping.find(name), schedule)) {
    seen += (seen.empty() ? "" : " ") + joined_names(graph, run);
  }
  return seen;
}

constexpr std::string_view silu =
    "c = Conv(x, W); s = Sigmoid(c); m = Mul(c, s); n = Softmax(m); n";

}  // namespace

TEST_CASE("a chain is offered longest first, through any operand, while its nodes are free") {
  const auto text =
      "c = Conv(x, W, group=2); a = Sub(x, c); r = Relu(a); n = Neg(r); s = Neg(n); s; a";
  CHECK(offers("conv_path", text) == "carn car ca");
  CHECK(offers("conv_path", text, "r") == "ca");
  CHECK(offers("conv_path", text, "c").empty());
}

TEST_CASE("a region grows over all consumers") {
  CHECK(offers("conv_region", silu) == "csmn csm cs");
  CHECK(offers("conv_region", "c = Conv(x, W); a = Relu(c); b = Neg(c); a; b") == "cab ca");
  CHECK(offers("gated", silu) == "csm");
  CHECK(offers("tree", "r = Relu(x); n = Neg(x); c = Sub(r, n); c; r") == "rnc");
}

TEST_CASE("no scope is offered that would make a cycle") {
  const auto text = "c = Conv(x, W); r = Relu(c); p = MatMul(r, W); a = Add(r, p); a";
  CHECK(offers("conv_path", text) == "cr");
  CHECK(offers("conv_region", text) == "cr");
}

TEST_CASE("scope patterns go in order until one is accepted, and are counted") {
  const Graph graph = parse(silu);
  ScopeFinder finder(graph, grouping);
  CHECK(finder.offer(
      node_named(graph, "c"), [](NodeId) { return true; },
      [](const PatternInfo&, std::span<const NodeId> members) { return members.size() == 4; }));
  CHECK(finder.statistics()[0] == PatternCount{"conv_path", 1, 0});
  CHECK(finder.statistics()[1] == PatternCount{"conv_region", 1, 1});
  CHECK(failure(ErrorKind::bad_argument, [&] { return finder.runs(*grouping.find("tree"), {}); }) ==
        "tree is a scope, not a stride");
}

TEST_CASE("a stride gives the maximal runs that its guard accepts") {
  CHECK(runs("row_run",
             "a = Relu(x); b = Neg(a); c = Softmax(b); d = Neg(c); e = Softmax(d); "
             "f = Neg(e); g = Conv(f, W); h = Neg(g); h") == "ab fgh");
  CHECK(runs("ends_in_relu",
             "a = Neg(x); b = Relu(a); c = Neg(b); d = Neg(c); e = Neg(d); "
             "f = Relu(e); f") == "ab def");
}

namespace {

struct BiasedConv : Rule<"biased_conv"> {
  using match = Add<Conv<X, Any<"w">, Attr<"group", Is<1>>>, Const<"b", Rank<1>>>;
  using replace = Conv<X, Any<"w">, Any<"b">>;
};
struct Halved : Rule<"halved"> {
  using match = Sub<Mul<X, Scalar<0.5>>, X>;
  using replace = Neg<X>;
  static bool when(const auto& m) { return m["x"_c].shape()[0] != 5; }
};
struct Narrowing : Rule<"narrowing"> {
  using match = MatMul<X, Y>;
  using replace = X;
};
const PatternList<Graph> explained =
    PatternList<Graph>(PatternSet<BiasedConv, Halved, Narrowing>{}) + grouping;

std::string why(std::string_view name, std::string_view text, const Shape& shape = {2, 3}) {
  const Graph graph = parse(text, shape);
  const auto found = explain(graph, explained, name, node_named(graph, "n"));
  CHECK(found.matched == found.reason.empty());
  return found.reason;
}

}  // namespace

TEST_CASE("an explanation gives the nearest miss") {
  CHECK(why("biased_conv", "n = Add(Z, Conv(x, W)); n").empty());
  CHECK(why("biased_conv", "n = Relu(x); n") == "n is Relu, not Add");
  CHECK(why("biased_conv", "c = Conv(x, W); n = Add(Z, c); r = Relu(c); n; r") ==
        "c has a second reader, r");
  CHECK(why("biased_conv", "c = Conv(x, W); n = Add(c, Z); n; c") == "c is also a graph output");
  CHECK(why("biased_conv", "n = Add(y, Conv(x, W)); n") ==
        "n reads input y, which is not constant");
  CHECK(why("biased_conv", "n = Add(Conv(x, W), 1); n") ==
        "n reads a constant, which is float32[], not Rank(1)");
  CHECK(why("biased_conv", "c = Conv(x, W, group=2); n = Add(c, Z); n") ==
        "c has group = 2, where the pattern wants 1");
  CHECK(why("biased_conv", "c = Conv(x, W, mode=full); n = Add(c, Z); n") ==
        R"(c has mode = "full", which the pattern does not account for)");
  CHECK(why("biased_conv", "c = Conv(x, W, Y); n = Add(c, Z); n") ==
        "c has more operands than the pattern lists");
  CHECK(why("halved", "m = Mul(x, 0.25); n = Sub(m, x); n") ==
        "m reads a constant, which is float32[] [0.25], not Scalar(0.5)");
  CHECK(why("halved", "n = Sub(Mul(x, 0.5), y); n") == "x would be both input x and input y");
  CHECK(why("halved", "m = Mul(2, 0.5); n = Sub(m, 3); n") ==
        "x would be both the constant float32[] [2] that m reads and the constant float32[] [3] "
        "that n reads");
  CHECK(why("halved", "n = Sub(Mul(x, 0.5), x); n", {5}) ==
        "the nodes match, but the pattern's guard refuses them");
  CHECK(why("narrowing", "n = MatMul(W, x); n") ==
        "the replacement would change the result's type or shape");
  CHECK(why("conv_path", "n = Conv(x, W); s = Softmax(n); s") == "s is Softmax, not elementwise");
  CHECK(why("row_run", "n = Softmax(x); n") == "n is Softmax, not KeepsRows");
}

TEST_CASE("nearest misses come first") {
  const Graph graph =
      parse("far = Add(x, y); c = Conv(x, W); near = Add(c, Z); far; near; Relu(c)");
  const auto misses = nearest_misses(graph, explained, "biased_conv");
  REQUIRE(misses.size() == 2);
  CHECK(graph.name(misses[0].node) == "near");
  CHECK(nearest_misses(graph, explained, "biased_conv", 1).size() == 1);
}

TEST_CASE("patterns print themselves") {
  CHECK(describe<BiasedConv>() ==
        "Add(Conv(x, w, group = 1), b: constant & Rank(1)) => Conv(x, w, b)");
  CHECK(describe<Halved>() == "Sub(Mul(x, Scalar(0.5)), x) when its guard holds => Neg(x)");
  CHECK(to_string(*grouping.find("conv_path")) == "(Conv -> Repeat(1..3; elementwise))");
}

}  // namespace fusile::test

#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "failure.hpp"
#include "fusile/graph/bind.hpp"
#include "fusile/graph/builder.hpp"
#include "fusile/graph/dump.hpp"
#include "fusile/graph/fold.hpp"
#include "fusile/graph/verify.hpp"

namespace fusile::test {
namespace {

/// a + scale * b
struct Axpy {
  static constexpr std::string_view name = "Axpy";
  static constexpr std::array operands{operand("a"), operand("b")};
  static constexpr std::array attributes{attribute("scale", 1.0)};

  static TensorTypes infer(const Signature& node) {
    return {{node.dtype(0), broadcast(node.shape(0), node.shape(1))}};
  }

  static void evaluate(const Call& call) {
    auto sums = read<double>(call.input(0).broadcast_to(call.output().extents));
    const auto terms = read<double>(call.input(1).broadcast_to(call.output().extents));
    for (std::size_t i = 0; i < sums.size(); ++i)
      sums[i] += call.attributes.real("scale") * terms[i];
    write(call.output(), sums);
  }
};

Graph two_sums() {
  GraphBuilder b;
  const auto x = b.input("x", {Dim::symbol("batch"), 3});
  const auto two = b.add<Axpy>({b.scalar(1), b.scalar(0.5)}, {{"scale", 2}});
  b.output("y", b.add<Axpy>({x, two}));
  return b.finish();
}

}  // namespace

TEST_CASE("a graph prints itself, folded") {
  CHECK(to_string(fold_constants(two_sums())) ==
        "%0 = input x : float32[batch, 3]\n"
        "%1 = constant float32[] [2]\n"
        "%2 = Axpy(%0, %1, scale=1) : float32[batch, 3]  # Axpy_1\n"
        "output y = %2\n");
}

TEST_CASE("a bad node is refused by name and leaves the graph as it was") {
  GraphBuilder b;
  const auto x = b.input("x", {2, 3});
  const auto y = b.input("y", {4});
  CHECK(failure(ErrorKind::bad_graph, [&] { return b.add<Axpy>({x, y}); }) ==
        "node Axpy_0: shapes [2, 3] and [4] do not broadcast");
  CHECK(failure(ErrorKind::bad_graph, [&] { return b.add<Axpy>({x}); }) ==
        "node Axpy_0: Axpy lacks its operand b");
  CHECK(failure(ErrorKind::bad_graph, [&] { return b.add<Axpy>({x, x}, {{"scael", 1}}); }) ==
        "node Axpy_0: Axpy has no attribute scael");
  CHECK(b.graph().node_count() == 0);
  CHECK(b.graph().use_count(x) == 0);
}

TEST_CASE("large constants fold into recipes, of bounded length") {
  GraphBuilder b;
  auto sum = b.constant(Tensor(DType::float64, {5000}, std::vector(5000, 1.0)));
  b.output("once", b.add<Axpy>({sum, sum}));
  for (int doubling = 0; doubling < 40; ++doubling) sum = b.add<Axpy>({sum, sum});
  b.output("often", sum);
  const Graph graph = fold_constants(b.finish());
  CHECK(graph.node_count() == 0);
  CHECK(graph.constant(graph.output(0))->tensor() == nullptr);
  CHECK(graph.constant(graph.output(1))->evaluate().values<double>().back() == 0x1p40);
}

TEST_CASE("bindings fix dimensions, and are checked") {
  const Graph bound = bind_inputs(two_sums(), {.shapes = {{"x", {5, 3}}}});
  CHECK(bound.type(bound.output(0)).shape == Shape{5, 3});
  const auto refusal = [](const Bindings& bindings) {
    return failure(ErrorKind::bad_argument,
                   [&] { require_static_shapes(bind_inputs(two_sums(), bindings)); });
  };
  CHECK(refusal({}).starts_with("dimension batch of input x is not bound"));
  CHECK(refusal({.dims = {{"n", 1}}}) == "no input has a dimension n; they have [batch]");
  CHECK(refusal({.shapes = {{"x", {5}}}}) == "input x must have shape [batch, 3], not [5]");
  CHECK(refusal({.dims = {{"batch", 2}}, .shapes = {{"x", {5, 3}}}}) ==
        "input x must have shape [batch, 3], here [2, 3], not [5, 3]");
  CHECK(refusal({.inputs = {{"x", Tensor(DType::int8, {5, 3})}}}) ==
        "input x must be float32, not int8");
}

TEST_CASE("an input with a fallback is a constant only if it is not given") {
  GraphBuilder b;
  const Tensor zeros(DType::float32, {2});
  b.output("y", b.add<Axpy>({b.input("w", zeros), b.scalar(1)}));
  const Graph graph = b.finish();
  CHECK(fold_constants(graph).node_count() == 1);
  CHECK(fold_constants(bind_inputs(graph, {.inputs = {{"w", zeros}}})).node_count() == 1);
  CHECK(fold_constants(bind_inputs(graph, {})).node_count() == 0);
}

TEST_CASE("the verifier finds cycles and stale types") {
  Graph graph = two_sums();
  verify(graph);
  const NodeId last = graph.producer(graph.output(0));
  SUBCASE("cycle") {
    graph.redirect({last, 1}, graph.output(0));
    CHECK(failure(ErrorKind::bad_graph, [&] { verify(graph); }) ==
          "node Axpy_1: it depends on its own result");
  }
  SUBCASE("type") {
    graph.redirect({last, 0}, graph.operand(last, 1));
    CHECK(failure(ErrorKind::bad_graph, [&] { verify(graph); }) ==
          "node Axpy_1: result 0 is recorded as float32[batch, 3] but its operands give float32[]");
  }
}

TEST_CASE("a name is taken for as long as an input bears it") {
  Graph graph;
  const TensorType type{DType::float32, {2}};
  const auto refusal = [&](std::string_view name) {
    return failure(ErrorKind::bad_graph, [&] { graph.add_input(name, type); });
  };
  graph.rename(graph.add_input("a", type), "b");
  CHECK(refusal("b") == "two inputs are named b");
  graph.freeze_input(graph.add_input("a", type), Tensor(DType::float32, {2}));
  graph.add_input("a", type);
  CHECK(refusal("a") == "two inputs are named a");
  CHECK(graph.inputs().size() == 2);
}

TEST_CASE("attributes are equal only if their bits are, and then nodes share them") {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  CHECK(Attribute(nan) == Attribute(nan));
  CHECK(Attribute(0.0) != Attribute(-0.0));
  CHECK(Attribute(std::vector{1.0, 0.0}) != Attribute(std::vector{1.0, -0.0}));
  CHECK(Attribute(std::vector{1.0}) != Attribute(1.0));
  CHECK(Attribute(std::vector{1.0}) != Attribute(std::vector<double>()));

  GraphBuilder b;
  const auto x = b.input("x", {2});
  const auto scaled_by = [&](double scale) {
    const ValueId sum = b.add<Axpy>({x, x}, {{"scale", scale}});
    return &b.graph().attributes(b.graph().producer(sum));
  };
  const Attributes* zero = scaled_by(0.0);
  CHECK(std::signbit(scaled_by(-0.0)->real("scale")));
  CHECK(scaled_by(0.0) == zero);
}

TEST_CASE("a name in a message is valid UTF-8 that cannot steer a terminal") {
  const auto shown = [](std::string_view name) {
    Graph graph;
    graph.add_input(name, {DType::float32, {2}});
    const std::string message =
        failure(ErrorKind::bad_graph, [&] { graph.add_input(name, {DType::float32, {2}}); });
    return message.substr(message.rfind(' ') + 1);
  };
  CHECK(shown("poids_é_重") == "poids_é_重");
  CHECK(shown("a\n\x1b") == R"(a\x0a\x1b)");
  CHECK(shown("latin_\xe9") == R"(latin_\xe9)");
  CHECK(shown("\xc2\x9b") == R"(\xc2\x9b)");
  CHECK(shown("\xe2\x80\xa8") == R"(\xe2\x80\xa8)");
}

TEST_CASE("a replacement inherits names and origins") {
  Graph graph = two_sums();
  const std::vector<NodeId> old = graph.sorted_nodes();
  const NodeId heir =
      graph.add_node(op_info<Axpy>(), std::array{graph.inputs()[0], graph.inputs()[0]});
  for (const NodeId node : {old[1], old[0], old[1]}) graph.inherit(heir, node);
  graph.replace_all_uses(graph.output(0), graph.result(heir));
  CHECK(erase_dead_nodes(graph) == 2);
  CHECK(graph.name(heir) == "Axpy_1");
  CHECK(graph.origins(heir) == std::vector<std::string>{"Axpy_0", "Axpy_1"});
  CHECK(graph.output_name(0) == "y");
}

}  // namespace fusile::test

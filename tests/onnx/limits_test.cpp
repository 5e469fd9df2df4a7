// Small files that ask for a lot. Each would take hours or terabytes without its limit.
#include "fusile/graph/fold.hpp"
#include "models.hpp"

namespace fusile::test {
namespace {

using namespace proto;
using detail::join_text;

constexpr std::int64_t huge = std::int64_t{1} << 40U;

Graph folded(const List& nodes, const List& initializers, const List& outputs = {"y"}) {
  return fold_constants(load_bytes(model(graph({}, nodes, outputs, initializers))));
}

std::string list_of(std::string_view name, const Numbers& numbers) {
  return integers(name, {std::ssize(numbers)}, numbers);
}

/// Makes `v1` of `v0` with `make`, then `v2`, and so on.
List chain(int length, const auto& make) {
  List nodes;
  for (int at = 0; at < length; ++at)
    nodes.push_back(make(join_text('v', at), join_text('v', at + 1)));
  return nodes;
}

std::string doubled(const std::string& from, const std::string& to) {
  return node("Concat", {from, from}, {to}) + with_integer("axis", 0);
}

std::string loop_over(const List& nodes) {
  return node("Loop", {"count", "", "w"}, {"y"}) +
         with_graph("body", graph({untyped("i"), untyped("on"), untyped("a")}, nodes, {"on", "b"}));
}

TEST_CASE("a huge constant is left to the run, but may be measured") {
  const List given{list_of("s", {huge}), floats("one", {1}, {1}), integers("zero", {}, {0}),
                   integers("end", {}, {huge}), integers("step", {}, {1})};
  CHECK(operators_of(folded({node("ConstantOfShape", {"s"}, {"y"})}, given)) == "ConstantOfShape ");
  CHECK(operators_of(folded({node("Expand", {"one", "s"}, {"y"})}, given)) == "Expand ");
  CHECK(operators_of(folded({node("Tile", {"one", "s"}, {"y"})}, given)) == "Tile ");
  CHECK(operators_of(folded({node("Range", {"zero", "end", "step"}, {"y"})}, given)) == "Range ");
  const Graph measured =
      folded({node("ConstantOfShape", {"s"}, {"c"}), node("Size", {"c"}, {"y"})}, given);
  CHECK(measured.constant(measured.output(0))->evaluate().values<std::int64_t>() == Numbers{huge});
}

TEST_CASE("an empty tensor counts by its other axes") {
  CHECK(operators_of(folded({node("ArgMax", {"w"}, {"y"}) + with_integer("axis", 1)},
                            {floats("w", {0, huge}, {})})) == "ArgMax ");
}

TEST_CASE("the limit is on all of a graph's folding together") {
  List nodes;
  List outputs;
  for (int at = 0; at < 100; ++at) {
    nodes.push_back(node("ConstantOfShape", {"s"}, {outputs.emplace_back(join_text('y', at))}));
  }
  CHECK(folded(nodes, {list_of("s", {30'000'000})}, outputs).node_count() == 96);

  // Each reader of a recipe runs it again.
  for (int at = 0; at < 100; ++at) nodes[at] = node("Slice", {"c", "zero", "n"}, {outputs[at]});
  nodes.push_back(node("ConstantOfShape", {"s"}, {"c"}));
  const List given{list_of("s", {30'000'000}), list_of("zero", {0}), list_of("n", {5000})};
  CHECK(folded(nodes, given, outputs).node_count() == 97);
}

TEST_CASE("a chain that doubles stops folding") {
  // Each is read by the next alone, so that none is long enough to be evaluated at once.
  const List nodes =
      chain(40, [](const auto& from, const auto& to) { return node("Tile", {from, "two"}, {to}); });
  CHECK(folded(nodes, {floats("v0", {1}, {1}), list_of("two", {2})}, {"v40"}).node_count() == 14);
  CHECK(folded(chain(40, doubled), {tensor("v0", int8, {1}) + field(5, 1)}, {"v40"}).node_count() >=
        14);
}

TEST_CASE("work that outgrows the tensors counts too") {
  const std::string square = node("ConstantOfShape", {"s"}, {"c"});
  const List given{list_of("s", {4000, 4000})};
  CHECK(operators_of(folded({square, node("MatMul", {"c", "c"}, {"y"})}, given)) == "MatMul ");
  CHECK(operators_of(folded({node("Einsum", {"v", "v", "v", "v", "v", "v"}, {"y"}) +
                             with_text("equation", "a,b,c,d,e,f->")},
                            {floats("v", {100}, Floats(100))})) == "Einsum ");
  constexpr std::int64_t wide = 1'000'000'000;
  CHECK(operators_of(
            folded({node("MaxPool", {"w"}, {"y"}) + with_integers("kernel_shape", {wide, wide}) +
                    with_integers("pads", {wide, wide, 0, 0})},
                   {floats("w", {1, 1, 1, 1}, {1})})) == "MaxPool ");
  CHECK(has(failure(ErrorKind::unsupported,
                    [&] {
                      return folded({square, node("NonZero", {"c"}, {"y"})},
                                    {list_of("s", {100'000'000})});
                    }),
            "takes too long to fold"));
}

TEST_CASE("a model may compute in proportion to its weights") {
  Graph graph;
  const auto weights = [&](const Extents& extents) {
    return graph.add_constant(Constant::lazy(DType::float32, extents, [] { return Tensor(); }));
  };
  const auto add = [&](std::string_view op, const std::vector<ValueId>& operands) {
    return graph.result(graph.add_node(*builtin_ops().find("", op), operands, {}));
  };
  for (int layer = 0; layer < 200; ++layer) {
    const ValueId adapter = add("MatMul", {weights({8192, 64}), weights({64, 8192})});
    graph.add_output(join_text('w', layer),
                     add("Transpose", {add("Add", {weights({8192, 8192}), adapter})}));
  }
  CHECK(fold_constants(graph).node_count() == 0);
}

TEST_CASE("a small result of a long recipe is computed once") {
  int runs = 0;
  Graph graph;
  const ValueId large = graph.add_constant(Constant::lazy(DType::float32, {5000}, [&] {
    ++runs;
    return Tensor(DType::float32, {5000});
  }));
  graph.add_output(
      "y", graph.result(graph.add_node(*builtin_ops().find("", "ReduceSum"), {{large}}, {})));
  graph = fold_constants(graph);
  CHECK(runs == 0);
  CHECK(
      (graph.constant(graph.output(0))->evaluate() == graph.constant(graph.output(0))->evaluate()));
  CHECK(runs == 1);
}

TEST_CASE("a Loop on constants folds only if it ends soon") {
  const auto given = [](std::int64_t count) {
    return List{integers("count", {}, {count}), floats("w", {1}, {1})};
  };
  const std::string adding = loop_over({node("Add", {"a", "a"}, {"b"})});
  const Graph brief = folded({adding}, given(10));
  CHECK(brief.constant(brief.output(0))->evaluate().values<float>() == Floats{1024});
  CHECK(operators_of(folded({adding}, given(huge))) == "Loop ");

  const std::string growing = loop_over({doubled("a", "b")});
  const Graph grown = folded({growing}, given(10));
  CHECK(grown.type(grown.output(0)).shape == Shape{1024});
  CHECK(has(refusal(ErrorKind::unsupported, model(graph({}, {growing}, {"y"}, given(60)))),
            "finding the shapes of an If or a Loop on constants takes more than"));
}

TEST_CASE("bodies within bodies do not double the work") {
  std::string body = graph({}, {node("Neg", {"x"}, {"y"})}, {"y"});
  const std::string other = with_graph("else_branch", body);
  for (int depth = 0; depth < 40; ++depth) {
    std::string branch = node("If", {"c"}, {"y"}) + with_graph("then_branch", body);
    body = graph({}, {branch.append(other)}, {"y"});
  }
  const Graph open =
      load_bytes(model(body + fields(11, {value("x", {"n"}), value("c", {}, boolean)})));
  const Graph bound = bind_inputs(open, {.dims = {{"n", 3}}});
  CHECK(bound.type(bound.output(0)).shape == Shape{3});
}

TEST_CASE("pads that are worked out have the limit of those that are stated") {
  const auto cause = [](const std::string& windowed) {
    return refusal(ErrorKind::bad_graph, model(graph({value("x", {"1", "1", "4"})}, {windowed},
                                                     {"y"}, {floats("w", {1, 1, 1}, {1})})));
  };
  CHECK(has(cause(node("MaxPool", {"x"}, {"y"}) + with_text("auto_pad", "SAME_UPPER") +
                  with_integers("kernel_shape", {1 << 30}) + with_integers("dilations", {1 << 30})),
            "pads cannot be"));
  CHECK(has(cause(node("ConvTranspose", {"x", "w"}, {"y"}) + with_integers("output_shape", {1}) +
                  with_integers("output_padding", {huge})),
            "pads cannot be"));
}

TEST_CASE("a run is not limited") {
  const Graph graph = load_bytes(model(proto::graph(
      {value("x", {"1"})}, {node("Identity", {"x"}, {"w"}), loop_over({doubled("a", "b")})}, {"y"},
      {integers("count", {}, {25})})));
  CHECK(output_for(graph, float_tensor({1}, {1})).size() == 1 << 25);
}

TEST_CASE("a symbolic extent that blows up is unknown until it is bound") {
  List nodes =
      chain(30, [](const auto& from, const auto& to) { return node("Mul", {from, from}, {to}); });
  nodes.push_back(node("Shape", {"x"}, {"s"}) + with_integer("end", 1));
  nodes.push_back(node("Shape", {"x"}, {"t"}) + with_integer("start", 1));
  nodes.push_back(node("Sub", {"s", "t"}, {"v0"}));
  nodes.push_back(node("ConstantOfShape", {"v30"}, {"y"}));
  const Graph open = load_bytes(model(graph({value("x", {"m", "n"})}, nodes, {"y"})));
  CHECK(to_string(open.type(open.output(0))) == "float32[?0]");
  const Graph bound = fold_constants(bind_inputs(open, {.shapes = {{"x", {3, 2}}}}));
  CHECK(to_string(bound.type(bound.output(0))) == "float32[1]");

  Dim power = Dim::symbol("n");
  for (int squaring = 0; squaring < 60; ++squaring) power = power * power;
  CHECK(power.is_unknown());
}

TEST_CASE("a rank that doubles is refused") {
  const List nodes = chain(
      40, [](const auto& from, const auto& to) { return node("Gather", {from, from}, {to}); });
  CHECK(refusal(ErrorKind::unsupported,
                model(graph({value("v0", {"1", "1"}, int64)}, nodes, {"v40"}))) ==
        "node Gather_5: its result has more than 64 axes");
}

TEST_CASE("functions may not multiply a large node") {
  std::string bytes = model(graph({}, {node("f0", {}, {"y"}) + in_domain("local")}, {"y"}));
  for (int level = 0; level < 20; ++level) {
    const std::string next = join_text('f', level + 1);
    bytes += function(
        join_text('f', level), {},
        {node(next, {}, {"a"}) + in_domain("local"), node(next, {}, {"b"}) + in_domain("local")},
        {"b"});
  }
  bytes += function("f20", {},
                    {node("Constant", {}, {"b"}) + with_integers("value_ints", Numbers(5000, -1))},
                    {"b"});
  CHECK(
      has(refusal(ErrorKind::bad_file, bytes), "functions and nested graphs expand to more than"));
}

TEST_CASE("very many attributes or properties take no time") {
  std::string attributes;
  std::string properties;
  for (int at = 199'999; at >= 100'000; --at) {
    attributes += with_integer(join_text('a', at), 0);
    properties += entry(14, join_text('p', at), join_text(at));
  }
  const auto relu_with = [](const std::string& more) {
    return model(graph({value("x", {"2"})}, {node("Relu", {"x"}, {"y"}) + more}, {"y"}));
  };
  CHECK(refusal(ErrorKind::bad_graph, relu_with(attributes)) ==
        "node Relu_0: Relu has no attribute a100000");
  const Graph graph = load_bytes(relu_with("") + properties + entry(14, "p150000", "last"));
  CHECK(graph.metadata().text("property.p123456") == "123456");
  CHECK(graph.metadata().text("property.p150000") == "last");
  CHECK(!graph.metadata().contains("property.p2"));
}

}  // namespace
}  // namespace fusile::test

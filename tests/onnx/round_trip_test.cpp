#include "fusile/backend/reference/compare.hpp"
#include "fusile/graph/builder.hpp"
#include "fusile/onnx/save.hpp"
#include "models.hpp"

namespace fusile::test {
namespace {

using namespace proto;

struct RoundTrip {
  onnx::Saved saved;
  std::string bytes;
  Graph graph;
};

RoundTrip round_trip(const Graph& graph, const std::vector<onnx::NodeGroup>& groups = {}) {
  const Folder folder;
  const onnx::Saved saved = onnx::save(folder / "out.onnx", graph, groups);
  return {saved, folder.read("out.onnx"), onnx::load(folder / "out.onnx")};
}

/// Reads a model of an old opset, and writes it in that opset again.
void check_old_form(int opset, const List& nodes, const Tensor& x, const Tensor& expected,
                    const List& initializers = {}) {
  List axes;
  for (const std::int64_t extent : x.extents()) axes.push_back(std::to_string(extent));
  const Graph loaded =
      load_bytes(model(graph({value("x", axes)}, nodes, {"y"}, initializers), opset));
  const RoundTrip again = round_trip(loaded);
  CAPTURE(operators_of(loaded));
  CHECK(reference::compare(output_for(loaded, x), expected).description.empty());
  CHECK(reference::compare(output_for(again.graph, x), expected).description.empty());
  CHECK(again.saved.opset == opset);
}

ValueId add(GraphBuilder& builder, std::string_view op, const std::vector<ValueId>& operands,
            const Attributes& attributes = {}) {
  const OpInfo* info = builtin_ops().find("", op);
  return builder
      .add(info != nullptr ? *info : *builtin_ops().find("fusile", op), operands, attributes)
      .front();
}

Graph in_opset(int opset, GraphBuilder& builder, ValueId y) {
  builder.output("y", y);
  Graph graph = builder.finish();
  graph.metadata().set("opset", opset);
  return graph;
}

void check_same_results(const Graph& a, const Graph& b, const Extents& extents) {
  Random random(7);
  const Tensor x = random_tensor(random, DType::float32, extents);
  CHECK(reference::compare(output_for(b, x), output_for(a, x)).description.empty());
}

TEST_CASE("attributes that later became operands") {
  const Tensor x = float_tensor({1, 4}, {1, 4, 3, 2});
  const auto check = [&](const char* op, const std::string& attributes, const Tensor& y) {
    check_old_form(9, {node(op, {"x"}, {"y"}) + attributes}, x, y);
  };
  check("Clip", with_real("max", 2.5), float_tensor({1, 4}, {1, 2.5, 2.5, 2}));
  check("Pad", with_integers("pads", {0, 1, 0, -2}) + with_real("value", 9),
        float_tensor({1, 3}, {9, 1, 4}));
  check("ReduceMax", with_integers("axes", {1}) + with_integer("keepdims", 0),
        float_tensor({1}, {4}));
  check("ReduceSum", with_integers("axes", {0}), x);
  check("Slice",
        with_integers("starts", {1}) + with_integers("ends", {3}) + with_integers("axes", {1}),
        float_tensor({1, 2}, {4, 3}));
  check("Squeeze", with_integers("axes", {0}), x.reshaped({4}));
  check("Unsqueeze", with_integers("axes", {2}), x.reshaped({1, 4, 1}));
  check("Dropout", with_real("ratio", 0.75), x);
  check_old_form(9, {node("TopK", {"x"}, {"y", "i"}) + with_integer("k", 2)}, x,
                 float_tensor({1, 2}, {4, 3}));
  const std::string split = node("Split", {"x"}, {"a", "y"}) + with_integer("axis", 1);
  check_old_form(11, {split}, x, float_tensor({1, 2}, {3, 2}));
  check_old_form(11, {split + with_integers("split", {3, 1})}, x, float_tensor({1, 1}, {2}));
}

TEST_CASE("Softmax before opset 13 runs over all later axes") {
  const Tensor zeros(DType::float32, {1, 2, 2});
  const List softmax{node("Softmax", {"x"}, {"y"})};
  check_old_form(11, softmax, zeros, float_tensor({1, 2, 2}, Floats(4, 0.25)));
  check_old_form(13, softmax, zeros, float_tensor({1, 2, 2}, Floats(4, 0.5)));
}

TEST_CASE("Upsample and the first Resize are asymmetric") {
  const Tensor x = float_tensor({1, 4}, {1, 2, 3, 4});
  const auto scaled = [&](const char* op, int opset, const char* mode, const Floats& scales,
                          const Tensor& y) {
    check_old_form(opset, {node(op, {"x", "s"}, {"y"}) + with_text("mode", mode)}, x, y,
                   {floats("s", {2}, scales)});
  };
  scaled("Upsample", 9, "linear", {1, 2}, float_tensor({1, 8}, {1, 1.5, 2, 2.5, 3, 3.5, 4, 4}));
  scaled("Resize", 10, "nearest", {1, 1.5}, float_tensor({1, 6}, {1, 1, 2, 3, 3, 4}));
  scaled("Resize", 10, "nearest", {2, 0.6F}, float_tensor({2, 2}, {1, 3, 1, 3}));
  check_old_form(
      7, {node("Upsample", {"x"}, {"y"}) + attribute("scales", 6, field(7, raw(Floats{2, 1})))}, x,
      float_tensor({2, 4}, {1, 2, 3, 4, 1, 2, 3, 4}));
  check_old_form(11, {node("Resize", {"x", "none", "none", "sizes"}, {"y"})}, x,
                 float_tensor({1, 2}, {1, 3}),
                 {floats("none", {0}, {}), integers("sizes", {2}, {1, 2})});
}

TEST_CASE("GroupNormalization in opset 18 scales each group") {
  check_old_form(
      18, {node("GroupNormalization", {"x", "s", "b"}, {"y"}) + with_integer("num_groups", 2)},
      float_tensor({1, 4, 1}, {-1, 1, 5, 3}), float_tensor({1, 4, 1}, {-2, 2, 13, 7}),
      {floats("s", {2}, {2, 3}), floats("b", {2}, {0, 10})});
}

TEST_CASE("branches read the values around them, however deeply they lie") {
  const auto choice = [](const char* result, const std::string& then,
                         const std::string& otherwise) {
    return node("If", {"c"}, {result}) + with_graph("then_branch", then) +
           with_graph("else_branch", otherwise);
  };
  const std::string inner =
      choice("i", graph({}, {node("Mul", {"late", "w"}, {"m"})}, {"m"}), graph({}, {}, {"x"}));
  const List nodes{choice("y", graph({}, {inner}, {"i"}), graph({}, {}, {"x"})),
                   node("Neg", {"x"}, {"late"}), node("ReduceSum", {"x"}, {"sum"}),
                   node("Cast", {"sum"}, {"c"}) + with_integer("to", boolean)};
  const List weights{floats("w", {}, {3})};
  check_old_form(13, nodes, float_tensor({2}, {1, 2}), float_tensor({2}, {-3, -6}), weights);
  check_old_form(13, nodes, float_tensor({2}, {1, -1}), float_tensor({2}, {1, -1}), weights);
}

TEST_CASE("of a branch on a known condition only the one taken need be valid") {
  const std::string squeezed = graph({}, {node("Squeeze", {"x", "zero"}, {"s"})}, {"s"});
  const List nodes{node("Shape", {"x"}, {"n"}), node("Equal", {"n", "one"}, {"c"}),
                   node("If", {"c"}, {"y"}) + with_graph("then_branch", squeezed) +
                       with_graph("else_branch", graph({}, {}, {"x"}))};
  const List constants{integers("zero", {1}, {0}), integers("one", {1}, {1})};
  check_old_form(13, nodes, float_tensor({1}, {5}), float_tensor({}, {5}), constants);
  check_old_form(13, nodes, float_tensor({2}, {5, 6}), float_tensor({2}, {5, 6}), constants);
}

TEST_CASE("a fault among a branch's constants counts only if the branch is taken") {
  const std::string faulty = graph({}, {node("Gather", {"table", "beyond"}, {"g"})}, {"g"});
  const List nodes{node("Cast", {"x"}, {"c"}) + with_integer("to", boolean),
                   node("If", {"c"}, {"y"}) + with_graph("then_branch", faulty) +
                       with_graph("else_branch", graph({}, {}, {"x"}))};
  const Graph loaded =
      load_bytes(model(graph({value("x", {"1"})}, nodes, {"y"},
                             {floats("table", {2}, {1, 2}), integers("beyond", {1}, {7})}),
                       13));
  CHECK(output_for(loaded, float_tensor({1}, {0})) == float_tensor({1}, {0}));
  CHECK_THROWS_AS(output_for(loaded, float_tensor({1}, {1})), Error);
}

TEST_CASE("a loop's carried value may grow") {
  const std::string body =
      graph({untyped("i"), untyped("go"), untyped("so_far")},
            {node("Shape", {"so_far"}, {"n"}),
             node("Cast", {"n"}, {"length"}) + with_integer("to", float32),
             node("Mul", {"length", "x"}, {"item"}),
             node("Concat", {"so_far", "item"}, {"next"}) + with_integer("axis", 0)},
            {"go", "next"});
  check_old_form(13, {node("Loop", {"trips", "", "x"}, {"y"}) + with_graph("body", body)},
                 float_tensor({1}, {2}), float_tensor({4}, {2, 2, 4, 6}),
                 {integers("trips", {}, {3})});
}

TEST_CASE("fused operators, and those that the opset lacks, become shared functions") {
  GraphBuilder b;
  ValueId y = b.input("x", {Dim::symbol("batch"), 5, 8});
  for (int layer = 0; layer < 3; ++layer) {
    y = add(b, "Gelu", {add(b, "Linear", {y, b.weights({8, 8}), b.weights({8})})});
    y = add(b, "LayerNormalization", {y, b.weights({8}), b.weights({8})});
  }
  Graph graph = in_opset(11, b, y);
  const RoundTrip old = round_trip(graph);
  CHECK(old.saved.opset == 11);
  CHECK(old.saved.nodes == 9);
  CHECK(old.saved.functions == 3);
  check_same_results(graph, old.graph, {2, 5, 8});
  graph.metadata().set("opset", 20);
  CHECK(round_trip(graph).saved.functions == 1);
}

TEST_CASE("a norm that was fused from several nodes keeps their arithmetic in any opset") {
  GraphBuilder b;
  const ValueId x = b.input("x", {2, 8});
  const ValueId replaced = add(b, "Neg", {x});
  const ValueId y = add(b, "LayerNormalization", {x, b.weights({8})});
  Graph graph = in_opset(17, b, y);
  CHECK(operators_of(round_trip(graph).graph) == "LayerNormalization ");
  graph.inherit(graph.producer(y), graph.producer(replaced));
  CHECK(has(operators_of(round_trip(graph).graph), "ReduceMean Sub "));
}

/// `y`, as if a rule had made it of several nodes.
Graph as_fused(int opset, GraphBuilder& b, ValueId y) {
  const ValueId replaced = add(b, "Identity", {y});
  Graph graph = in_opset(opset, b, y);
  graph.inherit(graph.producer(y), graph.producer(replaced));
  return graph;
}

TEST_CASE("fused integer products are written in the forms that runtimes have") {
  const auto written = [](std::string_view op, DType weights, DType result, double spread) {
    const bool convolves = op == "QLinearConv";
    const Extents extents = convolves ? Extents{1, 2, 5} : Extents{2, 2};
    GraphBuilder b;
    const ValueId scale = b.scalar(1.0 / 64);
    const ValueId zero = b.scalar(-3, DType::int8);
    const ValueId x = add(b, "QuantizeLinear", {b.input("x", to_shape(extents)), scale, zero});
    std::vector operands{x,
                         scale,
                         zero,
                         b.weights(convolves ? Extents{3, 2, 2} : Extents{2, 3}, 0, 99, weights),
                         b.constant(float_tensor({3}, {1.0F / 64, 1.0F / 128, 1.0F / 256})),
                         b.weights({3}, 9, 9 + spread, weights),
                         b.scalar(1.0 / 32),
                         b.scalar(60, result)};
    if (convolves) operands.push_back(b.weights({3}, -999, 999, DType::int32));
    const Graph graph = as_fused(
        13, b, add(b, op, operands, convolves ? Attributes{{"pads", {1, 1}}} : Attributes()));
    const Graph again = round_trip(graph).graph;
    check_same_results(graph, again, extents);
    return operators_of(again);
  };
  CHECK(written("QLinearConv", DType::int8, DType::int8, 0) == "QuantizeLinear QLinearConv ");
  CHECK(has(written("QLinearConv", DType::int8, DType::int8, 50), "ConvInteger Sub "));
  CHECK(has(written("QLinearConv", DType::uint8, DType::int8, 0), "ConvInteger "));
  CHECK(written("QLinearMatMul", DType::int8, DType::int8, 50) == "QuantizeLinear QLinearMatMul ");
  CHECK(has(written("QLinearMatMul", DType::int8, DType::uint8, 50), "MatMulInteger "));
}

TEST_CASE("a ConvInteger is written without a zero point for each channel") {
  GraphBuilder b;
  const ValueId x = add(b, "QuantizeLinear", {b.input("x", {1, 2, 5}), b.scalar(1.0 / 64)});
  const ValueId y = add(b, "ConvInteger",
                        {x, b.weights({3, 2, 2}, 0, 99, DType::uint8), ValueId::none,
                         b.weights({3}, 9, 60, DType::uint8)});
  const Graph graph = in_opset(13, b, y);
  const Graph again = round_trip(graph).graph;
  CHECK(has(operators_of(again), "ConvInteger Sub "));
  check_same_results(graph, again, {1, 2, 5});
}

TEST_CASE("a fused node is decomposed if a file's floats cannot hold its attribute") {
  const auto written = [](double alpha) {
    GraphBuilder b;
    const ValueId y = add(b, "Swish", {b.input("x", {2}, DType::float64)}, {{"alpha", alpha}});
    return operators_of(round_trip(as_fused(24, b, y)).graph);
  };
  CHECK(written(0.5) == "Swish ");
  CHECK(written(1e-60) == "Mul Sigmoid Mul ");
}

TEST_CASE("a fused node is decomposed where runtimes lack its kernel") {
  const auto written = [](std::string_view op, int opset, DType dtype) {
    GraphBuilder b;
    const ValueId y = add(b, op, {b.input("x", {2}, dtype)});
    return operators_of(round_trip(as_fused(opset, b, y)).graph);
  };
  CHECK(has(written("Swish", 25, DType::float32), "Sigmoid Mul "));
  CHECK(written("Gelu", 25, DType::float32) == "Gelu ");
  CHECK(!has(written("Gelu", 20, DType::float64), "Gelu"));
}

TEST_CASE("before opset 22, a pool that drops its last window is cut to its true extents") {
  const auto written = [](int opset, std::int64_t width) {
    GraphBuilder b;
    const ValueId y = add(b, "MaxPool", {b.input("x", {1, 1, width})},
                          {{"kernel_shape", Extents{2}},
                           {"strides", Extents{2}},
                           {"pads", {1, 1}},
                           {"ceil_mode", 1}});
    const Graph graph = in_opset(opset, b, y);
    const Graph again = round_trip(graph).graph;
    check_same_results(graph, again, {1, 1, width});
    return operators_of(again);
  };
  CHECK(written(17, 9) == "MaxPool Slice ");
  CHECK(written(17, 8) == "MaxPool ");
  CHECK(written(22, 9) == "MaxPool ");
}

TEST_CASE("a symbolic extent of a Reshape may turn out to be 0 or -1") {
  // y is the shape of w[2, 6] reshaped to [n - 1, rest], for x of [n].
  const auto shape_for = [](std::int64_t n, std::int64_t rest) {
    const List nodes{node("Shape", {"x"}, {"n"}), node("Sub", {"n", "one"}, {"less"}),
                     node("Concat", {"less", "rest"}, {"target"}) + with_integer("axis", 0),
                     node("Reshape", {"w", "target"}, {"r"}), node("Shape", {"r"}, {"y"})};
    const Graph loaded =
        load_bytes(model(graph({value("x", {"n"})}, nodes, {"y", "r"},
                               {floats("w", {2, 6}, Floats(12)), integers("one", {1}, {1}),
                                integers("rest", {1}, {rest})})));
    return output_for(round_trip(loaded).graph, Tensor(DType::float32, {n})).values<std::int64_t>();
  };
  CHECK(shape_for(4, 4) == Numbers{3, 4});
  CHECK(shape_for(0, 4) == Numbers{3, 4});
  CHECK(shape_for(1, 6) == Numbers{2, 6});
  CHECK(shape_for(1, -1) == Numbers{2, 6});
  CHECK(shape_for(5, -1) == Numbers{4, 3});
}

TEST_CASE("each part of a model keeps its description and properties") {
  const auto notes = [](const std::string& part, std::uint32_t description,
                        std::uint32_t properties) {
    return field(description, "about " + part) + entry(properties, "of", part);
  };
  const List nodes{
      node("Add", {"x", "w"}, {"s"}) + notes("node", 6, 9),
      node("Elu", {"s"}, {"y"}) + attribute("alpha", 1, float_field(2, 2) + field(13, "slope"))};
  const std::string main_graph = graph({value("x", {"2"}) + notes("input", 3, 4)}, nodes, {},
                                       {floats("w", {2}, {1, 2}) + notes("weight", 12, 16)}) +
                                 field(12, value("y", {"2"}) + notes("output", 3, 4)) +
                                 field(13, value("s", {"2"}) + notes("sum", 3, 4));
  const std::string bytes = round_trip(load_bytes(model(main_graph))).bytes;
  for (const std::string& kept :
       {notes("node", 6, 9), notes("weight", 12, 16), notes("sum", 3, 4), field(13, "slope"),
        field(3, "about input"), entry(4, "of", "input"), field(3, "about output"),
        entry(4, "of", "output")})
    CHECK(has(bytes, kept));
}

TEST_CASE("a window over a symbolic extent is written with auto_pad alone") {
  GraphBuilder b;
  const ValueId y =
      add(b, "MaxPool", {b.input("x", {1, 1, Dim::symbol("width")})},
          {{"kernel_shape", Extents{3}}, {"strides", Extents{2}}, {"auto_pad", "SAME_UPPER"}});
  const Graph graph = in_opset(13, b, y);
  const RoundTrip again = round_trip(graph);
  CHECK(has(again.bytes, "auto_pad"));
  CHECK(!has(again.bytes, "pads"));
  check_same_results(graph, again.graph, {1, 1, 6});
}

TEST_CASE("the opset rises only for a node that it cannot state") {
  GraphBuilder b;
  const ValueId x = b.input("x", {3, 3});
  const Graph graph =
      in_opset(9, b, add(b, "Resize", {x, ValueId::none, ValueId::none, b.integers({4, 5})}));
  const RoundTrip again = round_trip(graph);
  CHECK(again.saved.opset == 11);
  check_same_results(graph, again.graph, {3, 3});
}

TEST_CASE("a group is one call, even when other nodes lie between its own") {
  GraphBuilder b;
  const ValueId x = b.input("x", {4});
  const ValueId first = add(b, "Exp", {x});
  const ValueId reader = add(b, "Neg", {first});
  const ValueId fed = add(b, "Abs", {x});
  const ValueId last = add(b, "MulAdd", {first, fed, x});
  const ValueId y = add(b, "Sub", {last, reader});
  const Graph graph = in_opset(13, b, y);
  const RoundTrip again =
      round_trip(graph, {{"scope", {graph.producer(first), graph.producer(last)}}});
  CHECK(again.saved.nodes == 4);
  CHECK(again.saved.functions == 2);
  check_same_results(graph, again.graph, {4});
  CHECK(has(failure(ErrorKind::bad_argument,
                    [&] {
                      return round_trip(graph, {{"s", {graph.producer(first), graph.producer(y)}}});
                    }),
            "would wait for itself"));
}

TEST_CASE("symbolic dimensions are worked out from the inputs' shapes") {
  const Dim n = Dim::symbol("n");
  const Dim m = Dim::symbol("m");
  for (const int opset : {10, 18}) {
    GraphBuilder b;
    b.input("x", {n, m});
    const ValueId y = b.integers(
        {(n * m * 2) - 1, 7, floor_div(n - 8, 3), min(n, m), max(n, 4), broadcast(n, m * 3)});
    const RoundTrip again = round_trip(in_opset(opset, b, y));
    CHECK(again.saved.opset == opset);
    CHECK(output_for(again.graph, Tensor(DType::float32, {1, 2})).values<std::int64_t>() ==
          Numbers{3, 7, -3, 1, 4, 6});
  }
}

TEST_CASE("names, overridable initializers and metadata are kept") {
  const std::string main_graph =
      graph({value("x", {"batch", "2"}), value("w", {"2"})}, {node("Add", {"x", "w"}, {"t0"})},
            {"t0", "x", "k"}, {floats("w", {2}, {1, 2}), floats("k", {}, {3})}) +
      field(2, "my graph");
  Graph loaded = load_bytes(model(main_graph) + entry(14, "author", "é") + field(6, "about"));
  loaded.add_output("twice", loaded.output(0));
  const Graph again = round_trip(loaded).graph;
  REQUIRE(again.output_count() == 4);
  for (std::size_t index = 0; index < 4; ++index) {
    CHECK(again.output_name(index) == loaded.output_name(index));
    CHECK(again.type(again.output(index)) == loaded.type(loaded.output(index)));
  }
  CHECK(again.fallback(find_input(again, "w"))->evaluate().values<float>() == Floats{1, 2});
  CHECK(again.metadata().text("property.author") == "é");
  CHECK(again.metadata().text("doc_string") == "about");
  CHECK(again.metadata().text("graph_name") == "my graph");
}

TEST_CASE("an output keeps the name of a dimension that inference knows as a number") {
  const Graph loaded =
      load_bytes(model(graph({value("x", {"3"})}, {node("Neg", {"x"}, {"y"})}, {}) +
                       field(12, value("y", {"classes"}))));
  CHECK(round_trip(loaded).graph.metadata().text("output_dim.0.y") == "classes");
}

TEST_CASE("large weights go to a data file, and a model may replace itself") {
  GraphBuilder b;
  const ValueId x = b.input("x", {1, 513});
  const ValueId y =
      add(b, "MatMul", {add(b, "MatMul", {x, b.weights({513, 513})}), b.weights({513, 9})});
  const Graph graph = in_opset(13, b, y);
  const Folder folder;
  CHECK(onnx::save(folder / "m.onnx", graph).data_file == folder / "m.onnx.data");
  onnx::save(folder / "m.onnx", onnx::load(folder / "m.onnx"));
  CHECK(folder.listing() == "m.onnx m.onnx.data ");
  CHECK(folder.read("m.onnx").size() < 1000);
  check_same_results(graph, onnx::load(folder / "m.onnx"), {1, 513});

  // The old data now belongs to a model of another name.
  std::filesystem::rename(folder / "m.onnx", folder / "old.onnx");
  const std::string old_data = folder.read("m.onnx.data");
  const Graph old = onnx::load(folder / "old.onnx");
  CHECK(onnx::save(folder / "m.onnx", old).data_file == folder / "m.onnx.2.data");
  CHECK(has(
      failure(ErrorKind::bad_argument, [&] { return onnx::save(folder / "./m.onnx.data", old); }),
      "would replace the weights"));
  CHECK((folder.read("m.onnx.data") == old_data));
  check_same_results(graph, onnx::load(folder / "m.onnx"), {1, 513});
}

TEST_CASE("a failed save leaves the old files") {
  GraphBuilder b;
  const auto broken = []() -> Tensor { detail::fail(ErrorKind::fault, "no weights"); };
  const ValueId sum = add(b, "Add", {b.input("x", {1}), b.weights({1 << 19})});
  const Graph graph = in_opset(
      13, b, add(b, "Add", {sum, b.constant(Constant::lazy(DType::float32, {1 << 19}, broken))}));
  const Folder folder;
  folder.write("m.onnx.data", "old data");
  CHECK(failure(ErrorKind::fault,
                [&] { return onnx::save(folder.write("m.onnx", "old"), graph); }) == "no weights");
  CHECK(folder.listing() == "m.onnx m.onnx.data ");
  CHECK(folder.read("m.onnx") + folder.read("m.onnx.data") == "oldold data");
}

}  // namespace
}  // namespace fusile::test

#include <limits>

#include "models.hpp"

namespace fusile::test {
namespace {

using namespace proto;

/// y = x + w, for two elements.
std::string adding(const std::string& weight) {
  return model(graph({value("x", {"2"})}, {node("Add", {"x", "w"}, {"y"})}, {"y"}, {weight}));
}

Floats weights_of(const Graph& graph) {
  return output_for(graph, float_tensor({2}, {0, 0})).values<float>();
}

std::string with_nodes(const List& nodes) {
  return model(graph({value("x", {"2"})}, nodes, {"y"}));
}

TEST_CASE("small weights stay in the file's image, which outlives it") {
  const Graph graph = load_bytes(model(
      proto::graph({}, {}, {"a", "b"}, {floats("a", {2}, {1, 2}), floats("b", {2}, {3, 4})})));
  const auto address = [&](std::size_t output) {
    return graph.constant(graph.output(output))->tensor()->bytes().data();
  };
  CHECK(address(1) - address(0) == field(5, floats("b", {2}, {3, 4})).size());
  CHECK(graph.constant(graph.output(1))->evaluate().values<float>() == Floats{3, 4});
}

TEST_CASE("elements may be in typed fields, packed or not") {
  const std::string header = tensor("w", float32, {2});
  CHECK(weights_of(load_bytes(adding(header + field(4, raw(Floats{1, 2}))))) == Floats{1, 2});
  CHECK(weights_of(load_bytes(adding(header + float_field(4, 3) + float_field(4, 4)))) ==
        Floats{3, 4});
  const auto elements = [](int type, const Numbers& numbers) {
    const Graph graph = load_bytes(
        model(proto::graph({}, {}, {"w"}, {tensor("w", type, {2}) + fields(5, numbers)})));
    return graph.constant(graph.output(0))->evaluate().values<float>();
  };
  CHECK(elements(int8, {-128, 5}) == Floats{-128, 5});
  CHECK(elements(float16, {0x3c00, 0xc000}) == Floats{1, -2});
  CHECK(elements(boolean, {0, 7}) == Floats{0, 1});
}

TEST_CASE("external data may be unaligned, and behind a link only as in a model hub's cache") {
  using std::filesystem::create_symlink;
  const Folder folder;
  const std::string bytes = adding(tensor("w", float32, {2}) + external("./w.bin", "3"));
  const std::string plain = folder.write("snapshot/plain.onnx", bytes);
  create_symlink(folder.write("blobs/1f", "odd" + raw(Floats{5, 6})), folder / "snapshot/w.bin");
  create_symlink(folder.write("blobs/2e", bytes), folder / "snapshot/m.onnx");
  CHECK(weights_of(onnx::load(folder / "snapshot/m.onnx")) == Floats{5, 6});

  create_symlink(folder / "blobs", folder / "snapshot/sub");
  const std::string nested = folder.write(
      "snapshot/nested.onnx", adding(tensor("w", float32, {2}) + external("sub/1f", "3")));
  for (const std::string& path : {plain, nested}) {
    CHECK(has(failure(ErrorKind::bad_file, [&] { return onnx::load(path); }),
              "links to a file outside the model's folder"));
  }
}

TEST_CASE("a large weight is the one that was loaded, or an error, whatever becomes of its file") {
  constexpr std::int64_t count = 300'000;
  const auto weight = [&](float element) { return floats("w", {count}, Floats(count, element)); };
  const auto inside = [&](float element) {
    return model(graph({}, {}, {"w", "v"}, {weight(element), floats("v", {1}, {7})}));
  };
  const auto in_node = [&](float element) {
    const std::string constant =
        node("Constant", {}, {"w"}) + attribute("value", 4, field(5, weight(element)));
    return model(graph({}, {constant}, {"w", "v"}, {floats("v", {1}, {7})}));
  };
  const std::string outside =
      model(graph({}, {}, {"w", "v"},
                  {tensor("w", float32, {count}) + external("file", "0"), floats("v", {1}, {7})}));
  const auto check = [&](const std::string& old, const std::string& other, bool is_data) {
    const Folder folder;
    const auto load = [&] {
      const std::string file = folder.write("file", old);
      return onnx::load(is_data ? folder.write("model", outside) : file);
    };
    const auto read = [](const Graph& graph) {
      return graph.constant(graph.output(0))->evaluate();
    };
    const Tensor ones = float_tensor({count}, Floats(count, 1));
    const Graph replaced = load();
    std::filesystem::rename(folder.write("new", other), folder / "file");
    CHECK(read(replaced) == ones);
    for (const std::string& contents : {other, std::string()}) {
      const Graph graph = load();
      const Tensor before = read(graph);
      folder.write("file", contents);
      CHECK(before == ones);
      CHECK(graph.constant(graph.output(1))->evaluate() == float_tensor({1}, {7}));
      CHECK(has(failure(ErrorKind::bad_file, [&] { return read(graph); }), "has changed since"));
    }
  };
  check(inside(1), inside(2), false);
  check(in_node(1), in_node(2), false);
  check(raw(Floats(count, 1)), raw(Floats(count, 2)), true);
  CHECK(has(refusal(ErrorKind::bad_file, inside(1).substr(0, 1'100'000)), "truncated"));
}

TEST_CASE("of two imports of ONNX's domain the higher counts") {
  const std::string softmax =
      graph({value("x", {"1", "2", "2"})},
            {node("Softmax", {"x"}, {"y"}) + with_integer("axis", 1)}, {"y"});
  for (const auto& [first, second] : {std::pair(11, 13), {13, 11}}) {
    const Graph graph =
        load_bytes(model(softmax, first) + field(8, field(1, "ai.onnx") + field(2, second)));
    CHECK(output_for(graph, Tensor(DType::float32, {1, 2, 2})).values<float>() == Floats(4, 0.5));
    CHECK(graph.metadata().integer("opset") == 13);
  }
}

TEST_CASE("an output must have the type that it declares") {
  const std::string relu = graph({value("x", {"2"})}, {node("Relu", {"x"}, {"y"})}, {});
  CHECK(refusal(ErrorKind::bad_graph, model(relu + field(12, value("y", {"2"}, int64)))) ==
        "output y is declared as int64, but is computed as float32");
}

TEST_CASE("the bounds of an old Clip default to those of float32") {
  constexpr int float64 = 11;
  constexpr double largest = std::numeric_limits<float>::max();
  const Graph graph = load_bytes(
      model(proto::graph({value("x", {"3"}, float64)}, {node("Clip", {"x"}, {"y"})}, {"y"}), 9));
  CHECK(output_for(graph, Tensor(DType::float64, {3}, std::vector{-1e300, 2.0, 1e300}))
            .values<double>() == std::vector{-largest, 2.0, largest});
}

TEST_CASE("external data must be there, whole, and within the model's folder") {
  const Folder folder;
  const std::string outside = folder.write("outside.bin", raw(Floats{1, 2}));
  folder.write("m/w.bin", raw(Floats{1, 2}));
  folder.write("m/lfs.bin", "version https://git-lfs.github.com/spec/v1\n");
  const auto cause = [&](const std::string& location, const char* offset = "0") {
    const std::string bytes = adding(tensor("w", float32, {2}) + external(location, offset));
    return failure(ErrorKind::bad_file,
                   [&] { return onnx::load(folder.write("m/m.onnx", bytes)); });
  };
  CHECK(has(cause("gone.bin"), "gone.bin is missing"));
  CHECK(has(cause("w.bin", "1"), "truncated: tensor w needs 8 bytes at offset 1"));
  CHECK(has(cause("w.bin", "9223372036854775807"), "truncated"));
  CHECK(has(cause("w.bin", "-4"), "not a count of bytes"));
  CHECK(has(cause("lfs.bin"), "Git LFS pointer"));
  for (const std::string& location : List{"../outside.bin", "a/../../outside.bin", outside}) {
    CHECK(has(cause(location), "outside the model's folder"));
  }
}

TEST_CASE("dimensions keep their names, and nameless ones get their own") {
  const Graph graph = load_bytes(model(proto::graph(
      {value("x", {"batch", "", "-1", "3"}), value("z", {"?", "?", "x_1"})}, {}, {"x", "z"})));
  CHECK(to_string(graph.type(graph.inputs()[0])) == "float32[batch, x_1_2, x_2, 3]");
  CHECK(to_string(graph.type(graph.inputs()[1])) == "float32[z_0, z_1, x_1]");
}

TEST_CASE("an input without a shape needs one from the caller") {
  const Folder folder;
  const std::string input = field(1, "x") + field(2, field(1, field(1, float32)));
  const onnx::Model opened(
      folder.write("m.onnx", model(graph({input}, {node("Relu", {"x"}, {"y"})}, {"y"}))));
  CHECK(has(failure(ErrorKind::bad_argument, [&] { return opened.graph(); }), "declares no shape"));
  const Graph graph = opened.graph(Bindings{.shapes = {{"x", {4, 5}}}});
  CHECK(to_string(graph.type(graph.output(0))) == "float32[4, 5]");
}

TEST_CASE("an initializer that is listed as an input can be overridden, from IR version 4 on") {
  const std::string listed =
      graph({value("w", {"2"}), value("x", {"2"})}, {node("Add", {"x", "w"}, {"y"})}, {"y"},
            {floats("w", {2}, {1, 2})});
  const Graph recent = load_bytes(model(listed));
  CHECK(weights_of(recent) == Floats{1, 2});
  CHECK(recent.fallback(find_input(recent, "w")) != nullptr);
  CHECK(load_bytes(model(listed, 8, 3)).inputs().size() == 1);

  const Folder folder;
  const onnx::Model opened(folder.write("m.onnx", model(listed)));
  const Tensor any = float_tensor({2}, {0, 0});
  CHECK(opened.name_inputs({{"", any}})[0].name == "x");
  CHECK(opened.name_inputs({{"w", any}})[0].name == "w");
  CHECK(has(
      failure(ErrorKind::bad_argument, [&] { return opened.name_inputs({{"", any}, {"x", any}}); }),
      "input x is given twice"));
}

TEST_CASE("nodes may be unsorted, unnamed or named alike") {
  const Graph graph = load_bytes(with_nodes({
      node("Neg", {"c"}, {"y"}) + named("n"),
      node("Relu", {"x"}, {"a"}),
      node("Abs", {"b"}, {"c"}) + named("Relu_1"),
      node("Exp", {"a"}, {"b"}) + named("n"),
  }));
  List names;
  for (const NodeId node : graph.sorted_nodes()) names.emplace_back(graph.name(node));
  CHECK(operators_of(graph) == "Relu Exp Abs Neg ");
  CHECK(names == List{"Relu_1_2", "n_2", "Relu_1", "n"});
  CHECK(graph.metadata().integer("nodes") == 4);
}

TEST_CASE("shape arithmetic folds while dimensions are unbound") {
  const Graph graph = load_bytes(
      model(proto::graph({value("x", {"batch", "4", "6"})},
                         {node("Shape", {"x"}, {"s"}),
                          node("Constant", {}, {"first"}) + with_integers("value_ints", {0}),
                          node("Gather", {"s", "first"}, {"n"}),
                          node("Concat", {"n", "rest"}, {"target"}) + with_integer("axis", 0),
                          node("Reshape", {"x", "target"}, {"y"})},
                         {"y"}, {integers("rest", {1}, {24})})));
  CHECK(operators_of(graph) == "Reshape ");
  CHECK(to_string(graph.type(graph.output(0))) == "float32[batch, 24]");
}

TEST_CASE("functions are inlined, with their attributes, defaults and opsets") {
  const std::string from_slope = attribute("alpha", 1, field(21, "slope"));
  const std::string default_slope = field(11, field(1, "slope") + float_field(2, 0.5));
  const std::string functions = function("Outer", {"a"},
                                         {node("Inner", {"a"}, {"b"}) + in_domain("local") +
                                          attribute("slope", 1, field(21, "steep"))},
                                         {"b"}) +
                                function("Inner", {"x"},
                                         {node("LeakyRelu", {"x"}, {"t"}) + from_slope,
                                          node("Clip", {"t"}, {"y"}) + with_real("max", 1)},
                                         {"y"}, 9, default_slope);
  const auto result = [&](const std::string& attributes) {
    const Graph graph = load_bytes(
        with_nodes({node("Outer", {"x"}, {"y"}) + in_domain("local") + attributes}) + functions);
    return output_for(graph, float_tensor({2}, {-4, 4})).values<float>();
  };
  CHECK(result(with_real("steep", 2)) == Floats{-8, 1});
  CHECK(result("") == Floats{-2, 1});
}

TEST_CASE("functions that recur or explode are refused") {
  const auto call = [](const std::string& name, const char* from, const char* to) {
    return node(name, {from}, {to}) + in_domain("local");
  };
  const std::string calling = with_nodes({call("f0", "x", "y")});
  CHECK(has(
      refusal(ErrorKind::bad_file, calling + function("f0", {"a"}, {call("f0", "a", "b")}, {"b"})),
      "function f0 calls itself"));
  const auto doubling = [&](int levels) {
    std::string bytes = calling;
    for (int level = 0; level < levels; ++level) {
      const std::string next = detail::join_text('f', level + 1);
      bytes += function(detail::join_text('f', level), {"a"},
                        {call(next, "a", "b"), call(next, "b", "c")}, {"c"});
    }
    return bytes +
           function(detail::join_text('f', levels), {"a"}, {node("Neg", {"a"}, {"b"})}, {"b"});
  };
  CHECK(load_bytes(doubling(3)).node_count() == 8);
  CHECK(has(refusal(ErrorKind::bad_file, doubling(40)), "functions expand to more than"));
  CHECK(has(refusal(ErrorKind::bad_file, doubling(70)), "nest more than 64 deep"));
}

TEST_CASE("all that is unsupported is listed at once") {
  const std::string sequence = field(1, "s") + field(2, field(4, ""));
  const std::string branch = graph({}, {node("Mystery", {"x"}, {"z"})}, {"z"});
  CHECK(refusal(ErrorKind::unsupported,
                model(graph({value("x", {"2"}, text), sequence},
                            {node("Odd\nName", {"x"}, {"a"}) + in_domain("com.acme"),
                             node("Cast", {"a"}, {"b"}) + with_integer("to", 14),
                             node("If", {"b"}, {"y"}) + with_graph("then_branch", branch)},
                            {"y"}),
                      5)) ==
        "unsupported: operators Mystery, com.acme.Odd\\x0aName; element types complex64, string; "
        "opset 5 (6 to 29 are read); sequences as inputs or outputs");
}

TEST_CASE("a graph that breaks ONNX's rules is refused with the cause") {
  const auto cause = [](const List& nodes) {
    return refusal(ErrorKind::bad_graph, with_nodes(nodes));
  };
  CHECK(has(cause({node("Add", {"x", "a"}, {"y"}), node("Neg", {"y"}, {"a"})}), "has a cycle"));
  CHECK(cause({node("Add", {"x", "ghost"}, {"y"}) + named("sum")}) ==
        "node sum: value ghost is read, but nothing defines it");
  CHECK(has(cause({node("Neg", {"x"}, {"y"}), node("Abs", {"x"}, {"y"})}), "y is defined twice"));
  CHECK(has(cause({node("Neg", {"x"}, {"z"})}), "value y is read"));
  CHECK(has(refusal(ErrorKind::bad_file, adding(tensor("w", float32, {-2}))), "negative extent"));
  CHECK(has(refusal(ErrorKind::bad_file, adding(tensor("w", float32, {1LL << 40, 0, 1LL << 40}))),
            "overflows"));
  const auto with_input = [](const List& axes) {
    return refusal(ErrorKind::bad_graph, model(graph({value("x", axes)}, {}, {"x"})));
  };
  CHECK(with_input({"-2"}) == "input x has the negative extent -2");
  CHECK(with_input({"4294967296", "n", "4294967296"}) ==
        "input x has a size that overflows 64 bits");
  CHECK(has(refusal(ErrorKind::bad_file, adding(floats("w", {1LL << 40}, {1}))), "but it has 4"));
}

TEST_CASE("graphs that nest too deeply are refused") {
  std::string nested = graph({}, {}, {"x"});
  for (int depth = 0; depth < 1000; ++depth) {
    nested = graph({}, {node("If", {"c"}, {"y"}) + with_graph("then_branch", nested)}, {"y"});
  }
  CHECK(has(refusal(ErrorKind::bad_file, model(nested)), "nest more than 64 deep"));
}

TEST_CASE("another kind of file is named as what it is") {
  const auto cause = [](const std::string& bytes) { return refusal(ErrorKind::bad_file, bytes); };
  CHECK(has(cause(""), "an empty file"));
  CHECK(
      has(cause("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), "Git LFS pointer"));
  CHECK(has(cause("PK\x03\x04 archive/data.pkl"), "PyTorch checkpoint"));
  CHECK(has(cause("\x80\x02\x8a\x0a\x6c\xfc\x9c"), "PyTorch checkpoint"));
  CHECK(has(cause(raw(Numbers{2}) + "{\"w\":{}}"), "safetensors"));
  CHECK(has(cause("some notes\n"), "not an ONNX model"));
  CHECK(has(cause(floats("w", {2}, {1, 2})), "not an ONNX model"));
}

TEST_CASE("every truncation of a model is refused, and no damage does worse than an error") {
  const std::string whole = adding(floats("w", {2}, {1, 2}));
  const Folder folder;
  const auto cause = [&](const std::string& bytes) {
    return failure(ErrorKind::bad_file, [&] { return onnx::load(folder.write("m.onnx", bytes)); });
  };
  for (std::size_t size = 3; size < whole.size(); ++size) {
    CHECK(has(cause(whole.substr(0, size)), "truncated"));
  }
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::string damaged = whole;
    damaged[random.integer(0, std::ssize(whole) - 1)] = static_cast<char>(random.bits());
    refused += cause(damaged) != "(no error)" ? 1 : 0;
  }
  CHECK(refused > 250);
}

}  // namespace
}  // namespace fusile::test

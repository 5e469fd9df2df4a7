#include "seeds.hpp"

#include "fusile/onnx/save.hpp"
#include "onnx/files.hpp"
#include "ops/node_text.hpp"
#include "tflite/files.hpp"

namespace fusile::fuzz {
namespace {

namespace proto = test::proto;

/// The first operand is an input, and the others are constants.
Graph graph_of(const test::TextNode& node) {
  Graph graph;
  std::vector<ValueId> operands;
  operands.reserve(node.operands.size());
  for (const Tensor& operand : node.operands) {
    operands.push_back(operand.dtype() == DType::none ? ValueId::none
                       : operands.empty()             ? graph.add_input("x", operand.type())
                                                      : graph.add_constant(operand));
  }
  const NodeId added = graph.add_node(*node.op, operands, node.attributes, node.result_count);
  for (std::size_t index = 0; index < node.result_count; ++index) {
    graph.add_output(detail::join_text('y', index), graph.result(added, index));
  }
  return graph;
}

std::vector<std::string> spelt_out_models() {
  using namespace proto;
  const List x{value("x", {"batch", "1", "4", "4"})};
  const auto with_nodes = [&](const List& nodes, const List& initializers = {}, int opset = 18) {
    return model(graph(x, nodes, {"y"}, initializers), opset);
  };
  const auto branch = [](const char* op) { return graph({}, {node(op, {"x"}, {"z"})}, {"z"}); };
  const std::string growing =
      graph({untyped("i"), untyped("on"), untyped("v")},
            {node("Concat", {"v", "v"}, {"w"}) + with_integer("axis", 0)}, {"on", "w", "i"});
  const std::string slope = field(11, field(1, "slope") + float_field(2, 0.5));
  return {
      with_nodes({node("Add", {"x", "w"}, {"y"})},
                 {tensor("w", float32, {4}) + external("weights.bin", "3")}) +
          entry(14, "author", "a"),
      with_nodes({node("Shape", {"x"}, {"s"}), node("Mul", {"s", "s"}, {"t"}),
                  node("Div", {"t", "n"}, {"u"}), node("ConstantOfShape", {"u"}, {"y"})},
                 {tensor("n", int64, {1}) + field(7, 2)}),
      with_nodes({node("Size", {"x"}, {"n"}), node("Cast", {"n"}, {"c"}) + with_integer("to", 9),
                  node("If", {"c"}, {"y"}) + with_graph("then_branch", branch("Neg")) +
                      with_graph("else_branch", branch("Abs"))}),
      with_nodes({node("Loop", {"n", "", "x"}, {"y", "all"}) + with_graph("body", growing)},
                 {integers("n", {}, {2})}),
      with_nodes({node("Loop", {"n", "", "w"}, {"y", "all"}) + with_graph("body", growing)},
                 {integers("n", {}, {2}), floats("w", {1}, {1})}),
      with_nodes({node("F", {"x"}, {"y"}) + in_domain("local") + with_real("slope", 2)}) +
          function("F", {"a"},
                   {node("LeakyRelu", {"a"}, {"b"}) + attribute("alpha", 1, field(21, "slope"))},
                   {"b"}, 9, slope),
      with_nodes({node("Pad", {"x"}, {"a"}) + with_integers("pads", {0, 0, 1, 1, 0, 0, 1, 1}),
                  node("Upsample", {"a", "s"}, {"b"}), node("Softmax", {"b"}, {"c"}),
                  node("Clip", {"c"}, {"y"}) + with_real("max", 1)},
                 {floats("s", {4}, {1, 1, 2, 2})}, 9),
  };
}

}  // namespace

std::vector<std::string> onnx_seeds() {
  std::vector<std::string> seeds = spelt_out_models();
  const test::Folder folder;
  Random random(1);
  for (const std::string& text : test::sample_nodes()) {
    onnx::save(folder / "seed", graph_of(test::TextNode(text, random)));
    seeds.push_back(folder.read("seed"));
  }
  return seeds;
}

std::vector<std::string> tflite_seeds() {
  std::vector<std::string> seeds;
  for (const DType dtype : {DType::int8, DType::float32}) {
    for (const auto& [name, file] : test::lite::models(dtype)) seeds.push_back(file);
  }
  return seeds;
}

std::vector<std::string> npy_seeds() {
  using namespace proto;
  const std::string elements = raw(Numbers{1, 2, 3, 4, 5, 6});
  return {npy("<f4", "(2, 3)", elements),
          npy(">i8", "(2L, 3L)", elements, true),
          npy("|b1", "(9,)", elements),
          npy("<f2", "()", elements),
          integers("raw", {2}, {1, 2}),
          tensor("typed", float16, {2}) + fields(5, Numbers{1, 2}),
          tensor("packed", float32, {12}) + field(4, elements),
          tensor("outside", int8, {5}) + external("weights.bin", "3")};
}

}  // namespace fusile::fuzz

#include "fusile/compile/import.hpp"

#include "pointer_ir/adapter.hpp"
#include "support/targets.hpp"

namespace fusile::test {
namespace {

/// The built-in graph is its own adapter, with types, constants and attributes.
ImportSpec<Graph> all_of(const Graph& graph) {
  ImportSpec<Graph> spec;
  for (const ValueId input : graph.inputs())
    spec.inputs.push_back({std::string(graph.name(input)), input});
  for (std::size_t index = 0; index < graph.output_count(); ++index)
    spec.outputs.push_back({graph.output_name(index), graph.output(index)});
  return spec;
}

std::string operators_of(const Graph& graph, const std::vector<NodeId>& nodes) {
  std::vector<std::string_view> names;
  names.reserve(nodes.size());
  for (const NodeId node : nodes) names.push_back(graph.op(node).key.name);
  return detail::join_text(names);
}

}  // namespace

TEST_CASE("an imported IR is planned, and its tasks and scopes lead back to its nodes") {
  Example example = small_cnn();
  Graph& ir = example.graph;
  // Names need not tell nodes apart.
  for (const NodeId node : ir.sorted_nodes()) ir.rename(node, "layer");
  const ImportedGraph imported(ir, all_of(ir));
  const Program program = compile<RichChip>(imported.graph(), {.l2 = false});
  check_simulates(example, program);
  const std::vector<NodeId> first = imported.nodes_of(program.tasks()[0]);
  CHECK(operators_of(ir, first) == "[Conv, BatchNormalization, Relu, MaxPool]");
  CHECK(imported.tasks_of(program, first[1]) == std::vector<std::size_t>{0});
  for (const NodeId node : ir.sorted_nodes())
    CHECK(imported.tasks_of(program, node).empty() == (ir.op(node).key.name == "Flatten"));

  const auto scopes = find_scopes(imported.graph(), builtin_patterns(), target_of<RichChip>);
  std::vector<std::string> found;
  found.reserve(scopes.size());
  for (const FusedScope& scope : scopes)
    found.push_back(operators_of(ir, imported.nodes_of(imported.graph(), scope.nodes)));
  CHECK(mentions(detail::join_text(found), "[BatchNormalization, Relu], [Conv, Clip]"));
}

TEST_CASE("only the part between the inputs and outputs is imported") {
  const Example example = conv_stack(1, 4, 3);
  const std::vector<NodeId> nodes = example.graph.sorted_nodes();
  const ImportedGraph middle(example.graph, {.inputs = {{"in", example.graph.result(nodes[1])}},
                                             .outputs = {{"out", example.graph.result(nodes[3])}}});
  CHECK(middle.graph().node_count() == 2);
  CHECK(middle.nodes_of(compile<TinyChip>(middle.graph()).tasks()[0]) ==
        std::vector{nodes[2], nodes[3]});
}

TEST_CASE("what cannot be imported is named") {
  const Example example = conv_stack(1, 4, 1);
  ImportSpec<Graph> spec = all_of(example.graph);
  const auto import_it = [&] { return ImportedGraph(example.graph, spec); };
  spec.translate = [](NodeBuilder& b, NodeId /*node*/, const std::vector<ValueId>& operands) {
    return b.add(*builtin_ops().find("", "Flatten"), {operands[0]});
  };
  CHECK(
      failure(ErrorKind::bad_graph, import_it) ==
      "node Conv_0#0: it gives float32[1, 8, 4, 4] in your IR, but float32[1, 128] when imported");
  spec.translate = [](NodeBuilder& /*b*/, NodeId /*node*/, const std::vector<ValueId>& operands) {
    return operands;
  };
  CHECK(failure(ErrorKind::bad_argument, import_it) ==
        "node Conv_0#0: it has 1 results, and its translation 3");
  spec.inputs.clear();
  CHECK(failure(ErrorKind::bad_argument, import_it) ==
        "node Conv_0#0: a value that is read is no input, constant or result");

  tiny::Function function;
  auto* x = function.add(tiny::Opcode::argument);
  ImportSpec<tiny::Adapter> untyped{.inputs = {{"x", x}},
                                    .outputs = {{"y", function.add(tiny::Opcode::neg, {x})}}};
  const auto import_tiny = [&] { return ImportedGraph(tiny::Adapter{&function}, untyped); };
  CHECK(failure(ErrorKind::bad_argument, import_tiny) == "input x needs a type");
  untyped.inputs[0].type = {DType::float32, {2}};
  CHECK(failure(ErrorKind::unsupported, import_tiny) ==
        "node neg#0: no operator has its name; translate it, or list it as an input");
}

}  // namespace fusile::test

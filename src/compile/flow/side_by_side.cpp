// For explanations and the report, which look at one graph.
#include <utility>

#include "cuts.hpp"
#include "fusile/graph/fold.hpp"
#include "fusile/rules/rewrite.hpp"
#include "plan_flow.hpp"

namespace fusile::detail {
namespace {

void lay_beside(const Graph& source, const std::string& prefix, Graph& all) {
  const CutGraph parts = cut_graph(source, {});
  const Graph& graph = parts.graph;
  std::vector<ValueId> copies(graph.value_limit(), ValueId::none);
  const auto copy = [&](ValueId value) {
    if (value == ValueId::none) return value;
    ValueId& copied = copies[index_of(value)];
    if (copied != ValueId::none) return copied;
    return copied = graph.is_constant(value) ? all.add_constant(*graph.constant(value))
                                             : all.add_dims(graph.type(value), *graph.dims(value));
  };
  for (const ValueId input : graph.inputs())
    copies[index_of(input)] =
        all.add_input(join_text(prefix, graph.name(input)), graph.type(input));
  for (const NodeId node : graph.sorted_nodes()) {
    std::vector<ValueId> operands;
    for (const ValueId operand : graph.operands(node)) operands.push_back(copy(operand));
    const NodeId added = all.add_node(graph.op(node), operands, graph.attributes(node),
                                      graph.result_count(node), graph.name(node));
    for (std::size_t index = 0; index < graph.result_count(node); ++index)
      copies[index_of(graph.result(node, index))] = all.result(added, index);
  }
  const auto show = [&](const std::string& name, ValueId value) {
    if (graph.producer(value) != NodeId::none) all.add_output(prefix + name, copy(value));
  };
  for (std::size_t index = 0; index < graph.output_count(); ++index)
    show(graph.output_name(index), graph.output(index));
  for (const FlowCut& cut : parts.cuts) {
    for (std::size_t index = 0; index < cut.operands.size(); ++index)
      show(join_text(cut.name, " operand ", index), cut.operands[index]);
    for (std::size_t index = 0; cut.is_nested && index < cut.graphs.size(); ++index) {
      const std::string_view part = cut.graphs.size() == 1 ? "body" : index == 0 ? "then" : "else";
      lay_beside(*cut.graphs[index], join_text(prefix, cut.name, '/', part, '/'), all);
    }
  }
}

}  // namespace

std::optional<Graph> side_by_side(const Graph& bound, const Compilation& compilation) {
  // Rules may unroll a loop, and folding may settle a size.
  if (!needs_flow(bound, true) ||
      !needs_flow(optimize(bound, compilation.patterns, {compilation.options.disabled}).graph,
                  true))
    return std::nullopt;
  Graph all;
  all.metadata() = bound.metadata();
  lay_beside(fold_constants(bound), {}, all);
  return all;
}

}  // namespace fusile::detail

// Keeps a quantised model's float operators on a chip that has only integers.
#include <algorithm>

#include "fusile/graph/fold.hpp"
#include "fusile/legalize/legalize.hpp"
#include "fusile/ops/builtin.hpp"

namespace fusile::detail {
namespace {

bool is_onnx(const Graph& graph, NodeId node, std::string_view name) {
  return node != NodeId::none && graph.op(node).key.domain.empty() &&
         graph.op(node).key.name == name;
}

/// Whether a QuantizeLinear or DequantizeLinear converts bytes with one ordinary float32 scale.
bool has_one_scale(const Graph& graph, NodeId node, ValueId integers) {
  const auto is_one_number = [&](ValueId value) {
    return graph.constant(value) != nullptr && graph.constant(value)->size() == 1;
  };
  const auto parameters = graph.operands(node).subspan(1);
  const Attributes& given = graph.attributes(node);
  if (!std::all_of(parameters.begin(), parameters.end(), is_one_number) ||
      size_of(graph.type(integers).dtype) != 1 || given.integer("block_size") != 0 ||
      graph.type(parameters[0]).dtype != DType::float32 ||
      (given.contains("precision") && given.integer("precision") != 0))
    return false;
  const double scale = graph.constant(parameters[0])->evaluate().values<double>().front();
  return scale > 1e-18 && scale < 1e18;
}

void add_parameters(Graph& graph, NodeId node, DType dtype, std::vector<ValueId>& operands) {
  for (const std::size_t index : {1, 2}) {
    const ValueId given = graph.operand(node, index);
    operands.push_back(graph.add_constant(given == ValueId::none
                                              ? Tensor(dtype, {})
                                              : graph.constant(given)->evaluate().reshaped({})));
  }
}

/// The integer operator for the float one that `quantize` reads, if all that that reads is
/// dequantised.
const OpInfo* integer_form_of(const Graph& graph, NodeId quantize) {
  if (!is_onnx(graph, quantize, "QuantizeLinear")) return nullptr;
  const ValueId real = graph.operand(quantize, 0);
  const NodeId inner = graph.producer(real);
  if (!(is_onnx(graph, inner, "Add") || is_onnx(graph, inner, "GlobalAveragePool")) ||
      !graph.has_one_use(real) || graph.type(real).dtype != DType::float32 ||
      !has_one_scale(graph, quantize, graph.result(quantize)))
    return nullptr;
  for (const ValueId operand : graph.operands(inner)) {
    const NodeId source = graph.producer(operand);
    if (!is_onnx(graph, source, "DequantizeLinear") ||
        !has_one_scale(graph, source, graph.operand(source, 0)))
      return nullptr;
  }
  return builtin_ops().find("fusile", join_text("QLinear", graph.op(inner).key.name));
}

}  // namespace

Graph compose_integer_steps(Graph graph, const NodeTest& runs) {
  bool composed = false;
  for (const NodeId quantize : graph.sorted_nodes()) {
    const OpInfo* op = integer_form_of(graph, quantize);
    if (op == nullptr) continue;
    const NodeId inner = graph.producer(graph.operand(quantize, 0));
    if (runs(graph, inner)) continue;
    std::vector<NodeId> replaced{inner, quantize};
    std::vector<ValueId> operands;
    for (std::size_t index = 0; index < graph.operand_count(inner); ++index) {
      const NodeId source = replaced.emplace_back(graph.producer(graph.operand(inner, index)));
      operands.push_back(graph.operand(source, 0));
      add_parameters(graph, source, graph.type(operands.back()).dtype, operands);
    }
    add_parameters(graph, quantize, graph.type(graph.result(quantize)).dtype, operands);
    const NodeId step = graph.add_node(*op, operands);
    if (!runs(graph, step)) {
      graph.erase(step);
      continue;
    }
    for (const NodeId old : replaced) graph.inherit(step, old);
    graph.replace_all_uses(graph.result(quantize), graph.result(step));
    composed = true;
  }
  if (composed) erase_dead_nodes(graph);
  return graph;
}

}  // namespace fusile::detail

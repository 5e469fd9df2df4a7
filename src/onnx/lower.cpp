#include "lower.hpp"

#include <functional>
#include <queue>
#include <unordered_map>
#include <utility>

#include "fusile/graph/builder.hpp"
#include "fusile/graph/fold.hpp"
#include "fusile/ops/builtin.hpp"
#include "messages.hpp"

namespace fusile::detail {
namespace {

/// The node as `opset` spells it, if it can. Another domain's operator is left to its owner's
/// runtime only when it has no decomposition.
std::optional<NodeForm> form_in_opset(Graph& graph, NodeId node, int opset) {
  const OpInfo& op = graph.op(node);
  if (portable_decomposition(graph, node, opset) != nullptr) return std::nullopt;
  const auto operands = graph.operands(node);
  NodeForm form{op.key.name,
                {operands.begin(), operands.end()},
                graph.attributes(node),
                graph.result_count(node)};
  if (op.key.domain.empty() ? !downgrade(graph, form, opset) : op.decompose != nullptr) {
    return std::nullopt;
  }
  while (!form.operands.empty() && form.operands.back() == ValueId::none) form.operands.pop_back();
  return form;
}

void add_groups(LoweredGraph& lowered, std::span<const onnx::NodeGroup> groups) {
  const Graph& graph = lowered.graph;
  std::vector<bool> grouped(graph.node_limit());
  for (const auto& [function, nodes] : groups) {
    for (const NodeId node : nodes) {
      if (index_of(node) >= graph.node_limit() || !graph.contains(node)) {
        fail(ErrorKind::bad_argument, "group ", printable(function), " has a node of no graph");
      }
      if (grouped[index_of(node)]) {
        throw Error(ErrorKind::bad_argument, "it is in two groups", graph.label(node));
      }
      grouped[index_of(node)] = true;
      if (nodes.size() > 1) lowered.call_of[index_of(node)] = lowered.calls.size();
    }
    if (nodes.empty()) continue;
    lowered.calls.push_back({function.empty() ? "group" : function,
                             std::string(graph.name(nodes.front())), LoweredGraph::top});
  }
}

/// False if a node that `opset` lacks has no decomposition.
bool decompose_into_calls(LoweredGraph& lowered, int opset) {
  Graph& graph = lowered.graph;
  for (std::size_t id = 0; id < graph.node_limit(); ++id) {
    const auto node = static_cast<NodeId>(id);
    if (!graph.contains(node) || form_in_opset(graph, node, opset)) continue;
    int depth = 0;
    for (auto call = lowered.call_of[id]; call != LoweredGraph::top; ++depth) {
      call = lowered.calls[call].caller;
    }
    const Decomposition portable = portable_decomposition(graph, node, opset);
    const Decomposition decomposition = portable != nullptr ? portable : graph.op(node).decompose;
    if (decomposition == nullptr || depth == deepest_nesting) return false;
    lowered.calls.push_back(
        {std::string(graph.op(node).key.name), std::string(graph.name(node)), lowered.call_of[id]});
    decompose_by(graph, node, decomposition);
    lowered.call_of.resize(graph.node_limit(), lowered.calls.size() - 1);
  }
  return true;
}

}  // namespace

ValueId add_builtin(NodeBuilder& b, std::string_view op, const std::vector<ValueId>& operands,
                    Attributes attributes) {
  return b.add(*builtin_ops().find("", op), operands, std::move(attributes)).front();
}

bool LoweredGraph::lies_in(NodeId node, std::size_t call) const {
  if (node == NodeId::none) return false;
  std::size_t around = call_of[index_of(node)];
  while (around != call && around != top) around = calls[around].caller;
  return around == call;
}

std::vector<LoweredGraph::Step> LoweredGraph::steps(std::size_t call,
                                                    std::span<const NodeId> nodes) const {
  std::vector<Step> found;
  std::vector<std::vector<std::size_t>> readers;
  std::vector<std::size_t> waits;
  std::unordered_map<NodeId, std::size_t> step_of_node;
  std::unordered_map<std::size_t, std::size_t> step_of_call;
  for (const NodeId node : nodes) {
    std::size_t callee = call_of[index_of(node)];
    while (callee != call && calls[callee].caller != call) callee = calls[callee].caller;
    const std::size_t step =
        callee == call ? found.size() : step_of_call.emplace(callee, found.size()).first->second;
    if (step == found.size()) {
      found.push_back({callee, {}});
      readers.emplace_back();
      waits.push_back(0);
    }
    found[step].nodes.push_back(node);
    step_of_node[node] = step;
    for (const ValueId operand : form(node).operands) {
      if (operand == ValueId::none) continue;
      const auto producer = step_of_node.find(graph.producer(operand));
      if (producer == step_of_node.end() || producer->second == step) continue;
      readers[producer->second].push_back(step);
      ++waits[step];
    }
  }
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  for (std::size_t step = 0; step < found.size(); ++step) {
    if (waits[step] == 0) ready.push(step);
  }
  std::vector<Step> ordered;
  while (!ready.empty()) {
    const std::size_t step = ready.top();
    ready.pop();
    ordered.push_back(std::move(found[step]));
    for (const std::size_t reader : readers[step]) {
      if (--waits[reader] == 0) ready.push(reader);
    }
  }
  if (ordered.size() != found.size()) {
    fail(ErrorKind::bad_argument, "a group of nodes cannot be one call: it would wait for itself");
  }
  return ordered;
}

std::unique_ptr<const LoweredGraph> lower(const Graph& graph,
                                          std::span<const onnx::NodeGroup> groups, int opset) {
  auto lowered = std::make_unique<LoweredGraph>();
  Graph& copy = lowered->graph = graph;
  lowered->call_of.resize(copy.node_limit(), LoweredGraph::top);
  add_groups(*lowered, groups);
  erase_dead_nodes(copy);
  if (!decompose_into_calls(*lowered, opset)) return nullptr;
  erase_dead_nodes(copy);
  for (const NodeId node : copy.sorted_nodes()) {
    cut_to_last_window(copy, node, opset);
    lowered->call_of.resize(copy.node_limit(), std::size_t{lowered->call_of[index_of(node)]});
  }
  compute_dims_from_shapes(copy, opset);
  lowered->call_of.resize(copy.node_limit(), LoweredGraph::top);
  lowered->forms.resize(copy.node_limit());
  for (const NodeId node : copy.sorted_nodes()) {
    std::optional<NodeForm> form = form_in_opset(copy, node, opset);
    if (!form) return nullptr;
    for (const auto& [name, value] : form->attributes) {
      if (value.kind() != AttributeKind::graph) continue;
      const Graph& body = form->attributes.graph(name);
      lowered->bodies[&body] = lower(body, {}, opset);
      if (lowered->bodies[&body] == nullptr) return nullptr;
    }
    lowered->forms[index_of(node)] = std::move(*form);
  }
  return lowered;
}

}  // namespace fusile::detail

#include "fusile/legalize/legalize.hpp"

#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/graph/fold.hpp"
#include "fusile/program/detail/demands.hpp"

namespace fusile::detail {

std::optional<IndexMap> index_map_of(const Graph& graph, NodeId node) {
  if (graph.op(node).index_map == nullptr) return std::nullopt;
  const auto facts = graph.facts(graph.operands(node));
  TensorTypes results;
  for (std::size_t index = 0; index < graph.result_count(node); ++index) {
    results.push_back(graph.type(graph.result(node, index)));
  }
  return graph.op(node).index_map(
      {{facts.data(), facts.size()}, graph.attributes(node), results.size()},
      {results.data(), results.size()});
}

bool is_virtual(const Graph& graph, NodeId node) {
  const OpInfo& op = graph.op(node);
  if (op.op_class == OpClass::view) return graph.result_count(node) == 1;
  const Aliasing aliasing = op.properties.aliasing;
  if (aliasing == Aliasing::picks || aliasing == Aliasing::repeats)
    return index_map_of(graph, node).has_value();
  return aliasing != Aliasing::none;
}

namespace {

DataTypes data_types(const Graph& graph, NodeId node) {
  DataTypes dtypes;
  for (std::size_t index = 0; index < graph.result_count(node); ++index)
    dtypes.push_back(graph.type(graph.result(node, index)).dtype);
  const auto add_operand = [&](std::size_t index) {
    if (const ValueId operand = graph.operand(node, index); operand != ValueId::none)
      dtypes.push_back(graph.type(operand).dtype);
  };
  add_operand(0);
  if (graph.op(node).op_class == OpClass::contraction) add_operand(graph.op(node).second_factor());
  return dtypes;
}

}  // namespace

bool is_in_library(const Graph& graph, NodeId node, const Target& target) {
  return !target.library.empty() &&
         is_listed(target.library, graph.op(node).key, data_types(graph, node));
}

std::string why_unsupported(const Graph& graph, NodeId node, const Target& target) {
  const OpInfo& op = graph.op(node);
  if (op.index_map == nullptr) return join_text(op.key.name, " has no index map to tile it by");
  std::string missing = missing_capability(op, data_types(graph, node), target);
  if (!missing.empty() || target.supports == nullptr) return missing;
  const auto facts = graph.facts(graph.operands(node));
  const Signature signature{
      {facts.data(), facts.size()}, graph.attributes(node), graph.result_count(node)};
  if (target.supports(op, signature)) return {};
  return join_text(target.name, " has no ", op.key.name, " for these operands and attributes");
}

namespace {

/// Folds a part if it can. Its shape may wait on an earlier part that has only just folded.
bool settle(Graph& graph, NodeId part) {
  graph.reinfer(part);
  return try_fold(graph, part);
}

/// Tries the decomposition beside the node, where nothing reads it, and takes it away again.
bool runs_in_parts(Graph& graph, NodeId node, const NodeTest& runs, int depth) {
  constexpr int deepest = 4;
  if (graph.op(node).decompose == nullptr || depth == deepest) return false;
  const std::size_t first = graph.node_limit();
  bool all_run = true;
  try {
    Expansion expansion(graph, node);
    graph.op(node).decompose(expansion);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    all_run = false;
  }
  const std::size_t limit = graph.node_limit();
  for (std::size_t id = first; all_run && id < limit; ++id) {
    const auto part = static_cast<NodeId>(id);
    all_run =
        settle(graph, part) || runs(graph, part) || runs_in_parts(graph, part, runs, depth + 1);
  }
  for (std::size_t id = limit; id-- > first;) graph.erase(static_cast<NodeId>(id));
  return all_run;
}

/// Whether `value` is computed by a kernel, for one reader alone.
bool can_stay_on_core(const Graph& graph, ValueId value) {
  return graph.use_count(value) == 1 && graph.producer(value) != NodeId::none &&
         !is_virtual(graph, graph.producer(value));
}

/// The transpose that is all that keeps an elementwise node from fusing with a producer.
NodeId transpose_in_the_way(const Graph& graph, NodeId node) {
  if (graph.op(node).op_class != OpClass::elementwise || graph.result_count(node) != 1)
    return NodeId::none;
  const Shape& shape = graph.type(graph.result(node)).shape;
  // An operator with an axis of its own, as a per-channel one has, would need that moved too.
  if (graph.op(node).find_attribute("axis") != nullptr) return NodeId::none;
  NodeId found = NodeId::none;
  for (const ValueId operand : graph.operands(node)) {
    if (operand == ValueId::none || graph.type(operand).rank() == 0) continue;
    if (graph.type(operand).rank() != shape.size()) return NodeId::none;
    if (graph.type(operand).shape != shape) continue;
    if (can_stay_on_core(graph, operand)) return NodeId::none;
    const NodeId producer = graph.producer(operand);
    if (producer != NodeId::none && graph.use_count(operand) == 1 && is_virtual(graph, producer) &&
        graph.op(producer).key.name == "Transpose" &&
        can_stay_on_core(graph, graph.operand(producer, 0))) {
      found = producer;
    }
  }
  return found != NodeId::none && index_map_of(graph, node) ? found : NodeId::none;
}

}  // namespace

Graph sink_transposes(Graph graph) {
  for (const NodeId node : graph.sorted_nodes()) {
    const NodeId transpose = transpose_in_the_way(graph, node);
    if (transpose == NodeId::none) continue;
    const Extents permutation = graph.attributes(transpose).integers("perm");
    Extents inverse(permutation.size());
    for (std::size_t axis = 0; axis < inverse.size(); ++axis)
      inverse[permutation[axis]] = static_cast<std::int64_t>(axis);
    NodeBuilder builder(graph);
    std::vector<ValueId> operands(graph.operands(node).begin(), graph.operands(node).end());
    std::vector<NodeId> added;
    for (ValueId& operand : operands) {
      if (operand == graph.result(transpose)) {
        operand = graph.operand(transpose, 0);
      } else if (operand != ValueId::none && graph.type(operand).rank() > 0) {
        operand = builder.add(graph.op(transpose), {operand}, {{"perm", inverse}}).front();
        added.push_back(graph.producer(operand));
      }
    }
    const ValueId moved = builder.add(graph.op(node), operands, graph.attributes(node)).front();
    const ValueId result =
        builder.add(graph.op(transpose), {moved}, {{"perm", permutation}}).front();
    graph.inherit(graph.producer(moved), node);
    graph.inherit(graph.producer(result), transpose);
    graph.replace_all_uses(graph.result(node), result);
    graph.erase(node);
    graph.erase(transpose);
    for (const NodeId view : added) try_fold(graph, view);
  }
  return graph;
}

Graph decompose_for(Graph graph, const NodeTest& runs) {
  std::vector<NodeId> pending = graph.sorted_nodes();
  bool decomposed = false;
  for (std::size_t next = 0; next < pending.size(); ++next) {
    const NodeId node = pending[next];
    if (graph.op(node).decompose == nullptr || runs(graph, node) ||
        !runs_in_parts(graph, node, runs, 0))
      continue;
    const std::size_t first = graph.node_limit();
    decompose(graph, node);
    decomposed = true;
    for (std::size_t id = first, limit = graph.node_limit(); id < limit; ++id) {
      if (!settle(graph, static_cast<NodeId>(id))) pending.push_back(static_cast<NodeId>(id));
    }
  }
  if (decomposed) erase_dead_nodes(graph);
  return graph;
}

}  // namespace fusile::detail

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

}  // namespace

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

#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/graph/concepts.hpp"
#include "fusile/ops/builtin.hpp"
#include "fusile/program/program.hpp"

namespace fusile {

/// Which part of your IR to import, and what its nodes mean.
template <MatchableGraph Ir>
struct ImportSpec {
  struct Input {
    std::string name;
    typename Ir::Value value;
    TensorType type;  ///< May be left out if the adapter has types.
  };

  struct Output {
    std::string name;
    typename Ir::Value value;
  };

  /// Importing goes back from the outputs, and stops at these and at constants.
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  /// Builds a node's results from its imported operands. If it is absent or gives none, the node
  /// becomes the operator in `ops` that has its schema's domain and name, with its attributes.
  std::function<std::vector<ValueId>(NodeBuilder&, typename Ir::Node, const std::vector<ValueId>&)>
      translate;
  OpSet ops = builtin_ops();
};

/// Your IR as a `Graph` to compile, which remembers the nodes that it came from. It holds their
/// handles, and no other reference to the IR.
template <MatchableGraph Ir>
class ImportedGraph {
 public:
  using Node = typename Ir::Node;
  using Value = typename Ir::Value;

  ImportedGraph(const Ir& ir, const ImportSpec<Ir>& spec) { Importer{ir, spec, *this}.run(); }

  [[nodiscard]] const Graph& graph() const { return graph_; }

  /// Your nodes whose work a task does, producers first. Those that only became strides or
  /// weights are in no task, and one that was decomposed may be in several.
  [[nodiscard]] std::vector<Node> nodes_of(const Task& task) const { return named(task.origins); }

  /// Likewise for the nodes of a scope, in `graph()` or in what was rewritten from it.
  [[nodiscard]] std::vector<Node> nodes_of(const Graph& rewritten,
                                           std::span<const NodeId> scope) const {
    std::vector<std::string> origins;
    for (const NodeId member : scope) {
      for (std::string& origin : rewritten.origins(member)) origins.push_back(std::move(origin));
    }
    return named(origins);
  }

  /// The places in `program.tasks()` of those that do a node's work.
  [[nodiscard]] std::vector<std::size_t> tasks_of(const Program& program, Node node) const {
    std::vector<std::size_t> tasks;
    for (std::size_t index = 0; index < program.tasks().size(); ++index) {
      const std::vector<Node> nodes = nodes_of(program.tasks()[index]);
      if (std::find(nodes.begin(), nodes.end(), node) != nodes.end()) tasks.push_back(index);
    }
    return tasks;
  }

 private:
  struct Importer;

  [[nodiscard]] std::vector<Node> named(const std::vector<std::string>& names) const {
    std::vector<std::size_t> places;
    for (const std::string& name : names) {
      if (const auto found = places_.find(name); found != places_.end())
        places.push_back(found->second);
    }
    std::sort(places.begin(), places.end());
    places.erase(std::unique(places.begin(), places.end()), places.end());
    std::vector<Node> nodes;
    nodes.reserve(places.size());
    for (const std::size_t place : places) nodes.push_back(nodes_[place]);
    return nodes;
  }

  Graph graph_;
  std::vector<Node> nodes_;
  std::unordered_map<std::string, std::size_t> places_;  ///< In `nodes_`, by name in `graph_`.
};

template <MatchableGraph Ir>
struct ImportedGraph<Ir>::Importer {
  const Ir& ir;
  const ImportSpec<Ir>& spec;
  ImportedGraph& into;
  /// Values need not be hashable, so they are found among those of their producer.
  std::unordered_map<Node, std::vector<std::pair<Value, ValueId>>> values{};

  void run() {
    for (const auto& input : spec.inputs) add_input(input);
    std::unordered_set<Node> needed;
    const auto need = [&](Value value) {
      if (value != no<Value>() && find(value) == ValueId::none) needed.insert(ir.producer(value));
    };
    for (const auto& output : spec.outputs) need(output.value);
    std::vector<Node> order;
    for (const Node node : ir.sorted_nodes()) order.push_back(node);
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      for (std::size_t index = 0; needed.contains(*node) && index < ir.operand_count(*node);
           ++index)
        need(ir.operand(*node, index));
    }
    for (const Node node : order) {
      if (needed.contains(node)) add_node(node);
    }
    for (const auto& output : spec.outputs)
      into.graph_.add_output(output.name, require(output.value));
  }

  void add_input(const typename ImportSpec<Ir>::Input& input) {
    TensorType type = input.type;
    if constexpr (TypedGraph<Ir>) {
      if (type.dtype == DType::none) type = ir.type(input.value);
    }
    if (type.dtype == DType::none)
      detail::fail(ErrorKind::bad_argument, "input ", detail::printable(input.name),
                   " needs a type");
    values[ir.producer(input.value)].emplace_back(input.value,
                                                  into.graph_.add_input(input.name, type));
  }

  /// None if the value is yet to be made. A constant is imported when it is first asked for.
  ValueId find(Value value) {
    auto& known = values[ir.producer(value)];
    for (const auto& [theirs, ours] : known) {
      if (theirs == value) return ours;
    }
    if constexpr (GraphWithConstants<Ir>) {
      if (const Constant* constant = ir.constant(value))
        return known.emplace_back(value, into.graph_.add_constant(*constant)).second;
    }
    return ValueId::none;
  }

  ValueId require(Value value) {
    const ValueId found = value == no<Value>() ? ValueId::none : find(value);
    if (found == ValueId::none)
      detail::fail(ErrorKind::bad_argument, "a value that is read is no input, constant or result");
    return found;
  }

  [[nodiscard]] std::string name_for(Node node) const {
    const OpSchema* schema = detail::schema_at(ir, node);
    std::string name(schema != nullptr ? schema->key.name : "node");
    if constexpr (requires { ir.label(node); }) name = ir.label(node);
    return detail::join_text(name, '#', into.nodes_.size());
  }

  void add_node(Node node) {
    const std::string name = name_for(node);
    into.places_[name] = into.nodes_.size();
    into.nodes_.push_back(node);
    detail::blaming(
        [&] { return detail::printable(name); },
        [&] {
          std::vector<ValueId> operands;
          for (std::size_t index = 0; index < ir.operand_count(node); ++index) {
            const Value operand = ir.operand(node, index);
            operands.push_back(operand == no<Value>() ? ValueId::none : require(operand));
          }
          std::vector<ValueId> results = translated(node, operands, name);
          if (results.empty()) results = same_operator(node, operands, name);
          if (results.size() != ir.result_count(node)) {
            detail::fail(ErrorKind::bad_argument, "it has ", ir.result_count(node),
                         " results, and its translation ", results.size());
          }
          for (std::size_t index = 0; index < results.size(); ++index) {
            check_type(ir.result(node, index), results[index]);
            values[node].emplace_back(ir.result(node, index), results[index]);
          }
        });
  }

  std::vector<ValueId> translated(Node node, const std::vector<ValueId>& operands,
                                  const std::string& name) {
    if (!spec.translate) return {};
    Graph& graph = into.graph_;
    const std::size_t first = graph.node_limit();
    NodeBuilder builder(graph);
    std::vector<ValueId> results = spec.translate(builder, node, operands);
    const std::size_t limit = graph.node_limit();
    if (first == limit) return results;
    // Only a node that is added with a name is an origin, so the parts inherit from such a twin.
    const auto part = static_cast<NodeId>(first);
    const std::vector<ValueId> read(graph.operands(part).begin(), graph.operands(part).end());
    const NodeId twin = graph.add_node(graph.op(part), read, graph.attributes(part),
                                       graph.result_count(part), name);
    for (std::size_t id = first; id < limit; ++id) graph.inherit(static_cast<NodeId>(id), twin);
    graph.erase(twin);
    return results;
  }

  std::vector<ValueId> same_operator(Node node, const std::vector<ValueId>& operands,
                                     const std::string& name) {
    const OpSchema* schema = detail::schema_at(ir, node);
    const OpInfo* op =
        schema == nullptr ? nullptr : spec.ops.find(schema->key.domain, schema->key.name);
    if (op == nullptr)
      detail::fail(ErrorKind::unsupported,
                   "no operator has its name; translate it, or list it as an input");
    Attributes attributes;
    if constexpr (GraphWithAttributes<Ir>) attributes = ir.attributes(node);
    const NodeId made =
        into.graph_.add_node(*op, operands, std::move(attributes), ir.result_count(node), name);
    std::vector<ValueId> results(ir.result_count(node));
    for (std::size_t index = 0; index < results.size(); ++index)
      results[index] = into.graph_.result(made, index);
    return results;
  }

  /// A wrong translation shows first in its type.
  void check_type([[maybe_unused]] Value theirs, [[maybe_unused]] ValueId ours) const {
    if constexpr (TypedGraph<Ir>) {
      const TensorType& stated = ir.type(theirs);
      const TensorType& inferred = into.graph_.type(ours);
      const auto may_agree = [](const Dim& a, const Dim& b) {
        return !a.is_static() || !b.is_static() || a == b;
      };
      if (stated.dtype == DType::none ||
          (stated.dtype == inferred.dtype &&
           std::equal(stated.shape.begin(), stated.shape.end(), inferred.shape.begin(),
                      inferred.shape.end(), may_agree)))
        return;
      detail::fail(ErrorKind::bad_graph, "it gives ", stated, " in your IR, but ", inferred,
                   " when imported");
    }
  }
};

}  // namespace fusile

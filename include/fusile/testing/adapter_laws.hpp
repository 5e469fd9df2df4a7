#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <string>
#include <vector>

#include "fusile/graph/concepts.hpp"

// What the matcher assumes of a graph's adapter, beyond what the concepts can say. Give these a
// small graph with shared values, outputs, and every kind of node that the adapter knows.
namespace fusile::detail::checking {

template <MatchableGraph G>
class AdapterLaws {
 public:
  using Node = typename G::Node;
  using Value = typename G::Value;

  explicit AdapterLaws(const G& graph) : graph_(&graph) {
    for (const Node node : graph.sorted_nodes()) nodes_.push_back(node);
  }

  std::vector<std::string> check() {
    if (nodes_.empty()) broken_.emplace_back("the graph has no nodes, so nothing was checked");
    for (std::size_t place = 0; place < nodes_.size(); ++place) {
      const Node node = nodes_[place];
      if (node == no<Node>() || place_of(node) != place)
        return {"sorted_nodes lists each node once"};
      if (static_cast<std::size_t>(graph_->op_id(node)) >= graph_->operators().size()) {
        return {"op_id is an index into operators()"};
      }
      check_operands(node, place);
      check_results(node);
      if (const OpSchema* schema = schema_at(*graph_, node)) check_schema(node, *schema);
    }
    return broken_;
  }

 private:
  void require(bool holds, Node node, std::string_view law) {
    if (!holds) broken_.push_back(join_text(law, " (at ", label_of(*graph_, node), ")"));
  }

  [[nodiscard]] std::size_t place_of(Node node) const {
    return static_cast<std::size_t>(std::find(nodes_.begin(), nodes_.end(), node) - nodes_.begin());
  }

  [[nodiscard]] std::size_t times_read(Node reader, Value value) const {
    std::size_t count = 0;
    for (std::size_t at = 0; at < graph_->operand_count(reader); ++at) {
      if (graph_->operand(reader, at) == value) ++count;
    }
    return count;
  }

  void check_operands(Node node, std::size_t place) {
    const std::size_t count = graph_->operand_count(node);
    require(count == 0 || graph_->operand(node, count - 1) != no<Value>(), node,
            "operand_count leaves out trailing absent operands");
    for (std::size_t at = 0; at < count; ++at) {
      const Value value = graph_->operand(node, at);
      if (value == no<Value>()) continue;
      check_value(node, value);
      const Node producer = graph_->producer(value);
      if (producer == no<Node>()) continue;
      require(place_of(producer) < place, node, "sorted_nodes lists producers first");
      bool listed = false;
      for (std::size_t index = 0; index < graph_->result_count(producer); ++index) {
        listed = listed || graph_->result(producer, index) == value;
      }
      require(listed, node, "a value is among its producer's results");
    }
  }

  void check_results(Node node) {
    for (std::size_t at = 0; at < graph_->result_count(node); ++at) {
      const Value value = graph_->result(node, at);
      require(value != no<Value>() && graph_->producer(value) == node, node,
              "a result's producer is its node");
      require(at == 0 || value != graph_->result(node, at - 1), node, "results differ");
      if (value != no<Value>()) check_value(node, value);
    }
  }

  void check_value(Node near, Value value) {
    std::vector<Node> readers;
    graph_->for_each_reader(value, [&](Node reader) { readers.push_back(reader); });
    auto accounted =
        static_cast<std::size_t>(std::count(readers.begin(), readers.end(), no<Node>()));
    bool exact = true;
    for (const Node node : nodes_) {
      const auto listed =
          static_cast<std::size_t>(std::count(readers.begin(), readers.end(), node));
      exact = exact && listed == times_read(node, value);
      accounted += listed;
    }
    require(exact && accounted == readers.size(), near, "for_each_reader gives each use once");
    require(count_uses(*graph_, value) == readers.size() &&
                has_one_use(*graph_, value) == (readers.size() == 1),
            near, "use_count and has_one_use agree with for_each_reader");
    if constexpr (GraphWithConstants<G>) {
      const Constant* constant = graph_->constant(value);
      require(is_constant(*graph_, value) == (constant != nullptr), near,
              "is_constant agrees with constant");
      if constexpr (TypedGraph<G>) {
        require(constant == nullptr || constant->type() == graph_->type(value), near,
                "a constant has its value's type");
      }
    }
    if constexpr (TypedGraph<G>) {
      const TensorType* first = &graph_->type(value);
      require(first == &graph_->type(value), near, "type returns a reference that lasts");
    }
  }

  void check_schema(Node node, const OpSchema& schema) {
    const std::size_t count = graph_->operand_count(node);
    bool fits = count >= schema.min_operands() && count <= schema.max_operands();
    for (std::size_t at = 0; fits && at < count; ++at) {
      fits = graph_->operand(node, at) != no<Value>() ||
             schema.operand(at).arity == OperandSpec::Arity::optional;
    }
    require(fits, node, "a node has the operands that its schema requires");
    require(graph_->result_count(node) >= 1 && graph_->result_count(node) <= schema.max_results,
            node, "a node has as many results as its schema allows");
    if constexpr (GraphWithAttributes<G>) {
      const Attributes& attributes = graph_->attributes(node);
      for (const auto& [name, attribute] : attributes) {
        const AttributeSpec* spec = schema.find_attribute(name);
        require(spec != nullptr && spec->kind == attribute.kind(), node,
                "attributes have the names and kinds in the schema");
      }
      for (const AttributeSpec& spec : schema.attributes) {
        require(!spec.has_default || attributes.contains(spec.name), node,
                "attributes include their defaults");
      }
    } else {
      require(schema.attributes.empty(), node, "an adapter shows the attributes of its operators");
    }
  }

  const G* graph_;
  std::vector<Node> nodes_;
  std::vector<std::string> broken_;
};

}  // namespace fusile::detail::checking

namespace fusile::testing {

/// The laws that `graph` breaks, as sentences; none if its adapter is sound.
template <MatchableGraph G>
[[nodiscard]] std::vector<std::string> broken_laws(const G& graph) {
  return detail::checking::AdapterLaws<G>(graph).check();
}

/// The same while it is edited: each node of the operator `Op` is replaced by a copy of itself, as
/// a rule would do it. The graph ends up equivalent to what it was.
template <Operator Op, EditableGraph G>
[[nodiscard]] std::vector<std::string> broken_editing_laws(G& graph) {
  using Value = typename G::Value;
  const auto nodes = graph.sorted_nodes();
  bool edited = false;
  for (const typename G::Node old : nodes) {
    const OpSchema* schema = detail::schema_at(graph, old);
    if (schema == nullptr || schema->key != schema_of<Op>.key) continue;
    edited = true;
    std::vector<Value> operands;
    operands.reserve(graph.operand_count(old));
    for (std::size_t at = 0; at < graph.operand_count(old); ++at) {
      operands.push_back(graph.operand(old, at));
    }
    Attributes attributes;
    if constexpr (GraphWithAttributes<G>) attributes = graph.attributes(old);
    const auto copy =
        graph.template insert<Op>(operands, Attributes(attributes), graph.result_count(old), old);
    bool faithful = detail::schema_at(graph, copy) != nullptr &&
                    detail::schema_at(graph, copy)->key == schema_of<Op>.key &&
                    graph.operand_count(copy) == operands.size() &&
                    graph.result_count(copy) == graph.result_count(old) &&
                    detail::is_unread(graph, copy);
    for (std::size_t at = 0; faithful && at < operands.size(); ++at) {
      faithful = graph.operand(copy, at) == operands[at];
    }
    if constexpr (GraphWithAttributes<G>)
      faithful = faithful && graph.attributes(copy) == attributes;
    if (!faithful) return {"insert makes the node that it is asked for"};
    for (std::size_t at = 0; at < graph.result_count(old); ++at) {
      const std::size_t uses = detail::count_uses(graph, graph.result(old, at));
      graph.replace_all_uses(graph.result(old, at), graph.result(copy, at));
      if (detail::count_uses(graph, graph.result(old, at)) != 0 ||
          detail::count_uses(graph, graph.result(copy, at)) != uses) {
        return {"replace_all_uses moves every use, outputs included"};
      }
    }
    graph.erase(old);
    if (graph.sorted_nodes().size() != nodes.size()) return {"erase removes one node"};
    if (std::vector<std::string> broken = broken_laws(graph); !broken.empty()) return broken;
  }
  if (!edited) return {detail::join_text("the graph has no ", Op::name, ", so nothing was edited")};
  return {};
}

}  // namespace fusile::testing

#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <string>

#include "fusile/graph/attributes.hpp"
#include "fusile/graph/constant.hpp"
#include "fusile/graph/detail/adapter_members.hpp"
#include "fusile/graph/ids.hpp"
#include "fusile/graph/op_schema.hpp"

// What the matcher asks of a graph. `Graph` models all of these concepts itself; for any other IR,
// write a class that wraps it, and test that with "fusile/testing/adapter_laws.hpp".
namespace fusile {

/// The handle that stands for no node or no value: `Handle::none`, or else a default-made one.
template <std::regular Handle>
constexpr Handle no() {
  if constexpr (requires { Handle::none; }) {
    return Handle::none;
  } else {
    return Handle{};
  }
}

/// An acyclic dataflow graph, seen through two cheap handles, `Node` and `Value`.
template <class G>
concept MatchableGraph = std::regular<typename G::Node> && std::regular<typename G::Value> &&
                         requires(const G& graph, typename G::Node node, typename G::Value value,
                                  std::size_t index, void (*visit)(typename G::Node)) {
                           // Every node, producers first.
                           {
                             *graph.sorted_nodes().begin()
                           } -> std::convertible_to<typename G::Node>;
                           // A schema for each operator id; null for operators that no pattern may
                           // touch.
                           { graph.operators()[index] } -> std::convertible_to<const OpSchema*>;
                           graph.operators().size();
                           static_cast<std::size_t>(graph.op_id(node));
                           // Trailing absent operands are not counted; others are no value.
                           { graph.operand_count(node) } -> std::convertible_to<std::size_t>;
                           { graph.operand(node, index) } -> std::same_as<typename G::Value>;
                           { graph.result_count(node) } -> std::convertible_to<std::size_t>;
                           { graph.result(node, index) } -> std::same_as<typename G::Value>;
                           // No node for an input.
                           { graph.producer(value) } -> std::same_as<typename G::Node>;
                           // Once for each use; with no node for a use by anything else, such as a
                           // graph output.
                           graph.for_each_reader(value, visit);
                         } &&
                         detail::check_adapter_members<G>();

/// Needed by constraints on types and shapes. With it, rewrites that change a type are refused.
template <class G>
concept TypedGraph = MatchableGraph<G> && detail::GivesTypes<G>;

/// Needed by patterns of constants. Any other value gives null.
template <class G>
concept GraphWithConstants = MatchableGraph<G> && detail::GivesConstants<G>;

/// Needed if any operator has attributes. Lists those in the schema, defaults included.
template <class G>
concept GraphWithAttributes = MatchableGraph<G> && detail::GivesAttributes<G>;

/// A graph that rules can rewrite. To be given a node of the operator `Op`, it must also have
///
///     template <Operator Op>
///     Node insert(std::span<const Value> operands, Attributes&&, std::size_t results, Node
///     replaced);
///
/// and to be given constants, `Value add_constant(Constant)`. If it has `inherit(heir, replaced)`,
/// that is called for each new node and each node that it stands for.
template <class G>
concept EditableGraph =
    MatchableGraph<G> && requires(G& graph, typename G::Node node, typename G::Value value) {
      graph.replace_all_uses(value, value);
      graph.erase(node);
    };

namespace detail {

template <MatchableGraph G>
std::size_t count_uses(const G& graph, typename G::Value value) {
  if constexpr (requires { graph.use_count(value); }) {
    return graph.use_count(value);
  } else {
    std::size_t count = 0;
    graph.for_each_reader(value, [&](typename G::Node) { ++count; });
    return count;
  }
}

template <MatchableGraph G>
bool has_one_use(const G& graph, typename G::Value value) {
  if constexpr (requires { graph.has_one_use(value); }) {
    return graph.has_one_use(value);
  } else {
    return count_uses(graph, value) == 1;
  }
}

template <GraphWithConstants G>
bool is_constant(const G& graph, typename G::Value value) {
  if constexpr (requires { graph.is_constant(value); }) {
    return graph.is_constant(value);
  } else {
    return graph.constant(value) != nullptr;
  }
}

template <MatchableGraph G>
bool is_unread(const G& graph, typename G::Node node) {
  for (std::size_t index = 0; index < graph.result_count(node); ++index) {
    if (count_uses(graph, graph.result(node, index)) != 0) return false;
  }
  return true;
}

template <MatchableGraph G>
const OpSchema* schema_at(const G& graph, typename G::Node node) {
  return graph.operators()[static_cast<std::size_t>(graph.op_id(node))];
}

/// No value if the operand is absent.
template <MatchableGraph G>
typename G::Value operand_at(const G& graph, typename G::Node node, std::size_t index) {
  return index < graph.operand_count(node) ? graph.operand(node, index) : no<typename G::Value>();
}

/// Calls `visit(node)` for each operand that a node makes.
template <MatchableGraph G>
void for_each_producer(const G& graph, typename G::Node node, const auto& visit) {
  for (std::size_t index = 0, count = graph.operand_count(node); index < count; ++index) {
    const auto value = graph.operand(node, index);
    if (value == no<typename G::Value>()) continue;
    if (const auto producer = graph.producer(value); producer != no<typename G::Node>()) {
      visit(producer);
    }
  }
}

/// Calls `visit(node)` for each use of any result by a node.
template <MatchableGraph G>
void for_each_consumer(const G& graph, typename G::Node node, const auto& visit) {
  for (std::size_t index = 0, count = graph.result_count(node); index < count; ++index) {
    graph.for_each_reader(graph.result(node, index), [&](typename G::Node reader) {
      if (reader != no<typename G::Node>()) visit(reader);
    });
  }
}

template <MatchableGraph G>
std::string label_of(const G& graph, typename G::Node node) {
  if constexpr (requires { graph.label(node); }) {
    return std::string(graph.label(node));
  } else {
    const OpSchema* schema = schema_at(graph, node);
    return schema == nullptr ? "an unknown node" : join_text("a ", schema->key.name, " node");
  }
}

}  // namespace detail
}  // namespace fusile

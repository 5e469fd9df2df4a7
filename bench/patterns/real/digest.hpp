#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>

#include "fusile/graph/dump.hpp"

namespace fusile::bench::real {

/// A hash of each node's operator, attributes and type, and of what it reads, down to the elements
/// of small constants. It depends neither on the IR nor on the nodes' order.
template <MatchableGraph G>
std::uint64_t digest_of(const G& graph) {
  std::unordered_map<typename G::Node, std::uint64_t> digests;
  std::uint64_t total = 0;
  for (const auto node : graph.sorted_nodes()) {
    const OpSchema* schema = detail::schema_at(graph, node);
    if (schema == nullptr) continue;
    std::string text = detail::join_text(schema->key.name, graph.type(graph.result(node, 0)));
    for (const auto& [name, value] : graph.attributes(node)) text += detail::join_text(name, value);
    for (std::size_t at = 0; at < graph.operand_count(node); ++at) {
      const auto value = graph.operand(node, at);
      text += detail::join_text(graph.type(value), digests[graph.producer(value)]);
      if (const Constant* constant = graph.constant(value); constant && constant->tensor()) {
        const auto bytes = constant->tensor()->bytes();
        text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      }
    }
    total += digests[node] = std::hash<std::string>()(text);
  }
  return total;
}

}  // namespace fusile::bench::real

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fusile/graph/graph.hpp"
#include "fusile/pattern/detail/syntax.hpp"

// What the oracle asks of single values. None of it binds a name.
namespace fusile::test {

/// Where a term is tried: at a value, or at an attribute of `reader`.
struct Place {
  ValueId value = ValueId::none;
  NodeId reader = NodeId::none;
  const Attribute* attribute = nullptr;
  std::int64_t result = 0;
  bool shared = false;
  bool described = false;
  std::vector<std::string> prefixes;

  [[nodiscard]] Place at(ValueId other, NodeId node) const {
    return {other, node, nullptr, 0, shared, false, prefixes};
  }
  [[nodiscard]] bool absent() const { return value == ValueId::none && attribute == nullptr; }
};

Extents integers(const Graph& graph, const Place& place);

/// Whether a constraint without children holds.
bool satisfies(const Graph& graph, const detail::matching::Head& head, const Place& place);

/// Whether the views from `from` to `to` move each element as `effect` does. Its names are `a`, `b`
/// and `c`, in that order on the left, and stand for `sizes`.
bool has_effect(const Graph& graph, ValueId from, ValueId to, std::string_view effect,
                const Extents& sizes);

}  // namespace fusile::test

#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

#include "fusile/graph/graph.hpp"
#include "fusile/pattern/detail/numbers.hpp"

// Whether an attribute is what its absence would have meant.
namespace fusile::detail::matching {

inline bool is_fixed_default(const AttributeSpec& spec, const Attribute& attribute) {
  if (!spec.has_default || spec.kind != attribute.kind()) return false;
  if (const auto* text = std::get_if<std::string>(&attribute.value())) {
    return *text == spec.default_text;
  }
  if (const auto* integer = std::get_if<std::int64_t>(&attribute.value())) {
    return *integer == spec.default_integer;
  }
  return Numbers(attribute).all_near(spec.default_real, 0);
}

/// For a default that the operator spells out from its operands, such as a window's strides.
[[gnu::noinline]] inline bool is_derived_default([[maybe_unused]] const Graph& graph,
                                                 [[maybe_unused]] NodeId node,
                                                 [[maybe_unused]] std::string_view name) {
#ifdef __cpp_exceptions
  const OpInfo& op = graph.op(node);
  if (op.normalize == nullptr) return false;
  Attributes without = graph.attributes(node);
  without.erase(name);
  const auto facts = graph.facts(graph.operands(node));
  try {
    complete_attributes(op, without);
    op.normalize({{facts.data(), facts.size()}, without, graph.result_count(node)}, without);
  } catch (const Error&) {
    return false;  // It must be given.
  }
  return without == graph.attributes(node);
#else
  return false;  // To try might end the program.
#endif
}

template <MatchableGraph G>
bool is_default(const G& graph, typename G::Node node, std::string_view name,
                const Attribute& attribute) {
  const AttributeSpec* spec = schema_at(graph, node)->find_attribute(name);
  if (spec != nullptr && is_fixed_default(*spec, attribute)) return true;
  if constexpr (std::is_same_v<G, Graph>) return is_derived_default(graph, node, name);
  return false;
}

}  // namespace fusile::detail::matching

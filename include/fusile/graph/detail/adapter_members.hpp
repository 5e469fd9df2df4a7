#pragma once

#include <concepts>

#include "fusile/graph/attributes.hpp"
#include "fusile/graph/constant.hpp"
#include "fusile/support/members.hpp"

// The optional members of an adapter.
namespace fusile::detail {

template <class G>
concept GivesTypes = requires(const G& graph, typename G::Value value) {
  { graph.type(value) } -> std::same_as<const TensorType&>;
};

template <class G>
concept GivesConstants = requires(const G& graph, typename G::Value value) {
  { graph.constant(value) } -> std::same_as<const Constant*>;
};

template <class G>
concept GivesAttributes = requires(const G& graph, typename G::Node node) {
  { graph.attributes(node) } -> std::same_as<const Attributes&>;
};

namespace adapter_members {
FUSILE_OPTIONAL_MEMBER(type, "a const function from a Value to a const TensorType&");
FUSILE_OPTIONAL_MEMBER(constant, "a const function from a Value to a const Constant*");
FUSILE_OPTIONAL_MEMBER(attributes, "a const function from a Node to a const Attributes&");
FUSILE_OPTIONAL_MEMBER(inherit, "a function of two Nodes");
FUSILE_OPTIONAL_MEMBER(label, "a const function of a Node");
FUSILE_OPTIONAL_MEMBER(has_one_use, "a const function of a Value");
FUSILE_OPTIONAL_MEMBER(use_count, "a const function of a Value");
FUSILE_OPTIONAL_MEMBER(is_constant, "a const function of a Value");
FUSILE_OPTIONAL_MEMBER(node_limit, "a const function, beside index_of(node)");
}  // namespace adapter_members

template <class G>
consteval bool check_adapter_members() {
  using namespace adapter_members;
#define FUSILE_CALLS(call) \
  requires(const G& graph, G& editable, typename G::Node node, typename G::Value value) { call; }
  type_check::verify<G, GivesTypes<G>>();
  constant_check::verify<G, GivesConstants<G>>();
  attributes_check::verify<G, GivesAttributes<G>>();
  inherit_check::verify<G, FUSILE_CALLS(editable.inherit(node, node))>();
  label_check::verify<G, FUSILE_CALLS(graph.label(node))>();
  has_one_use_check::verify<G, FUSILE_CALLS(graph.has_one_use(value))>();
  use_count_check::verify<G, FUSILE_CALLS(graph.use_count(value))>();
  is_constant_check::verify<G, FUSILE_CALLS(graph.is_constant(value))>();
  constexpr bool indexed = FUSILE_CALLS(index_of(node)) || FUSILE_CALLS(graph.index_of(node));
  node_limit_check::verify<G, indexed && FUSILE_CALLS(graph.node_limit())>();
#undef FUSILE_CALLS
  return true;
}

}  // namespace fusile::detail

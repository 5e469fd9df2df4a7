#include "fusile/tiling/body_cache.hpp"

#include <range/v3/algorithm/any_of.hpp>
#include <utility>

#include "../support/memo_key.hpp"
#include "fusile/graph/views.hpp"
#include "fusile/legalize/legalize.hpp"
#include "fusile/tiling/kernel_tiler.hpp"

namespace fusile::detail {
namespace {

/// All that the elements of a node's constant operands can change. They themselves mostly differ.
void describe_effect_of_constants(std::string& key, const Graph& graph, NodeId node,
                                  const Target& target) {
  const std::optional<IndexMap> map = index_map_of(graph, node);
  add_to_key(key, is_supported(graph, node, target), map.has_value());
  if (!map) return;
  add_list_to_key(key, map->undivided_axes);
  for (const auto* accesses : {&map->inputs, &map->other_outputs}) {
    add_to_key(key, accesses->size());
    for (const Access& access : *accesses) {
      add_to_key(key, access.size());
      for (const auto& [kind, axis, stride, offset, extent, divisor, shift] : access)
        add_to_key(key, kind, axis, stride, offset, extent, divisor, shift);
    }
  }
}

}  // namespace

const std::string& BodyCache::describe(const Graph& graph, std::span<const NodeId> members) {
  key_.clear();
  mentions_.resize(graph.value_limit());
  ++scopes_;
  std::size_t numbers = 0;
  const auto mention = [&](ValueId value) -> Mention& {
    Mention& found = mentions_[index_of(value)];
    if (found.scope != scopes_) found = {scopes_, numbers++, 0};
    // A graph keeps one copy of each type.
    add_to_key(key_, &graph.type(value), found.number);
    return found;
  };
  for (const NodeId node : members) {
    const bool knows_elements = ranges::any_of(given_operands(graph, node), [&](ValueId operand) {
      return graph.is_constant(operand) || graph.dims(operand);
    });
    add_to_key(key_, graph.op_id(node), graph.operand_count(node), graph.result_count(node),
               knows_elements);
    add_attributes_to_key(key_, graph.attributes(node));
    if (knows_elements) describe_effect_of_constants(key_, graph, node, *target_);
    for (const ValueId operand : graph.operands(node)) {
      if (operand == ValueId::none) {
        add_to_key(key_, 0);
      } else {
        ++mention(operand).reads;
      }
    }
    for (const ValueId result : results(graph, node)) mention(result);
  }
  // No operator has this id, so the list of nodes ends here.
  add_to_key(key_, OpId::none);
  for (const NodeId node : members) {
    for (const ValueId result : results(graph, node))
      key_ += graph.use_count(result) > mentions_[index_of(result)].reads ? 'y' : 'n';
  }
  return key_;
}

const BodyOrRefusal& BodyCache::fused(const Graph& graph, std::span<const NodeId> members,
                                      bool rolling) {
  describe(graph, members);
  add_to_key(key_, rolling);
  if (const auto known = fused_.find(key_); known != fused_.end()) return known->second;
  return fused_[key_] = fused_body(graph, members, *target_, rolling);
}

SharedBody BodyCache::untiled(const Graph& graph, NodeId node) {
  SharedBody& body = untiled_[describe(graph, {&node, 1})];
  if (!body) body = std::make_shared<const KernelBody>(untiled_body(graph, node, *target_));
  return body;
}

bool BodyCache::fits(const KernelBody& body) {
  const auto [known, is_new] = fits_.try_emplace(&body);
  if (is_new) known->second = can_fit(body, *target_);
  return known->second;
}

}  // namespace fusile::detail

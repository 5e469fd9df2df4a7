#include "claims.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "../driver/placements.hpp"
#include "fusile/ops/dtype_codes.hpp"
#include "written_graph.hpp"

namespace fusile::provider {
namespace {

/// Whether both sides lay the value out alike, so that it could pass between them.
bool can_cross(const Ort::ConstValueInfo& value) {
  const DType dtype = detail::dtype_of_code(element_type_of(value));
  return value.IsConstantInitializer() || (dtype != DType::none && bits_of(dtype) >= 8);
}

bool can_be_offered(const Ort::ConstNode& node, bool takes_bodies) {
  if (!takes_bodies && !node.GetSubgraphs().empty()) return false;
  const char* owner = nullptr;
  Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(node, &owner));
  return (owner == nullptr || *owner == '\0') &&
         std::ranges::all_of(values_read_by(node), can_cross) &&
         std::ranges::all_of(values_made_by(node), can_cross);
}

/// For each node, in an order in which they could run, the most nodes that are not `claimed` on any
/// path to it. A node of constants alone waits for its first reader, with which it can be folded.
std::vector<int> stages_of(const std::vector<Ort::ConstNode>& nodes,
                           const std::vector<bool>& claimed) {
  std::unordered_map<std::string, std::size_t> makers;
  std::vector<std::vector<std::size_t>> readers(nodes.size());
  std::vector<bool> is_constant = claimed;
  std::vector<int> stages(nodes.size());
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    for (const Ort::ConstValueInfo& value : values_read_by(nodes[index])) {
      const auto found = makers.find(value.GetName());
      if (found == makers.end()) {
        is_constant[index] = is_constant[index] && value.IsConstantInitializer();
        continue;
      }
      const std::size_t maker = found->second;
      readers[maker].push_back(index);
      is_constant[index] = is_constant[index] && is_constant[maker];
      stages[index] = std::max(stages[index], stages[maker] + (claimed[maker] ? 0 : 1));
    }
    for (const Ort::ConstValueInfo& value : values_made_by(nodes[index]))
      makers.emplace(value.GetName(), index);
  }
  for (std::size_t index = nodes.size(); index-- > 0;) {
    if (!is_constant[index] || readers[index].empty()) continue;
    stages[index] =
        stages[std::ranges::min(readers[index], {}, [&](std::size_t at) { return stages[at]; })];
  }
  return stages;
}

}  // namespace

std::vector<std::vector<const OrtNode*>> claim_nodes(const Ort::ConstGraph& graph,
                                                     const driver::Settings& settings,
                                                     bool takes_bodies,
                                                     const driver::WarningHandler& on_left) {
  const bool is_body = static_cast<const OrtNode*>(graph.GetParentNode()) != nullptr;
  if (is_body && !takes_bodies) return {};
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  std::vector<bool> refused;
  refused.reserve(nodes.size());
  for (const Ort::ConstNode& node : nodes) refused.push_back(!can_be_offered(node, takes_bodies));
  if (std::ranges::count(refused, false) == 0) return {};

  std::vector<bool> claimed;
  for (const auto& [name, op, placement, reason] : driver::place_nodes(
           WrittenGraph(graph).model(), settings.nearest_compilation(), settings.ops, refused)) {
    // A CPU runs a known operator at whatever rank comes, but branches may turn out to differ.
    const bool will_do = placement == driver::Placement::unknown &&
                         driver::is_cpu(settings.nearest_compilation().target) &&
                         nodes[claimed.size()].GetSubgraphs().empty();
    claimed.push_back(placement == driver::Placement::device || will_do);
    if (!claimed.back() && !reason.empty())
      on_left(detail::join_text(op, ' ', name, " is left to other providers: ", reason));
  }
  // Bodies are offered before the node that holds them, which is better taken whole.
  if (is_body && std::ranges::count(claimed, false) == 0) return {};

  std::map<int, std::vector<const OrtNode*>> by_stage;
  for (std::size_t index = 0; const int stage : stages_of(nodes, claimed)) {
    if (claimed[index]) by_stage[stage].push_back(nodes[index]);
    ++index;
  }
  std::vector<std::vector<const OrtNode*>> groups;
  groups.reserve(by_stage.size());
  for (auto& [stage, group] : by_stage) groups.push_back(std::move(group));
  return groups;
}

}  // namespace fusile::provider

#include "decoding.hpp"

#include <range/v3/algorithm/any_of.hpp>
#include <utility>

#include "fusile/ops/control.hpp"
#include "fusile/ops/movement.hpp"

namespace fusile::detail {
namespace {

using Symbols = std::unordered_set<std::string>;

void add_symbols(const auto& dims, Symbols& symbols) {
  for (const Dim& dim : dims) {
    for (std::string& symbol : dim.symbols()) symbols.insert(std::move(symbol));
  }
}

/// Those of its shape and, if it is a list of sizes, of its elements.
void add_symbols(const Graph& graph, ValueId value, Symbols& symbols) {
  if (value == ValueId::none) return;
  add_symbols(graph.type(value).shape, symbols);
  if (const Dims* dims = graph.dims(value)) add_symbols(*dims, symbols);
}

/// The node that makes an output of `past` and some more rows, if one does.
NodeId append_to(const Graph& graph, ValueId past) {
  for (const Use use : graph.uses(past)) {
    if (use.is_graph_output() || !graph.is<op::Concat>(use.node) || use.index != 0 ||
        graph.operand_count(use.node) != 2 ||
        !graph.type(past).shape[axis_of(graph, use.node)].symbol_name())
      continue;
    for (const Use later : graph.uses(graph.result(use.node))) {
      if (later.is_graph_output()) return use.node;
    }
  }
  return NodeId::none;
}

/// The symbols of all that meets one of the `lengths`, and of the integers and flags behind it:
/// a mask has a length of its own, which grows with the cache's.
Symbols symbols_beside(const Graph& graph, const Symbols& lengths) {
  Symbols found = lengths;
  std::vector<bool> is_behind(graph.value_limit());
  const std::vector<NodeId> order = graph.sorted_nodes();
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    Symbols own;
    for (const ValueId operand : graph.operands(*node)) add_symbols(graph, operand, own);
    const bool meets = graph.op(*node).op_class != OpClass::control &&
                       ranges::any_of(own, [&](const auto& it) { return lengths.contains(it); });
    if (!meets && !is_behind[index_of(graph.result(*node))]) continue;
    found.merge(own);
    for (const ValueId operand : graph.operands(*node)) {
      if (operand != ValueId::none && !is_float(graph.type(operand).dtype))
        is_behind[index_of(operand)] = true;
    }
  }
  return found;
}

}  // namespace

Growth find_growth(const Graph& graph, std::span<const ValueId> carried) {
  Growth growth;
  Symbols steady;
  for (const ValueId past : carried) {
    const NodeId append = append_to(graph, past);
    if (append == NodeId::none) continue;
    const std::size_t axis = axis_of(graph, append);
    growth.appends.insert(append);
    growth.lengths.emplace(*graph.type(past).shape[axis].symbol_name());
    add_symbols(graph, graph.operand(append, 1), steady);
  }
  if (growth.appends.empty() ||
      ranges::any_of(growth.lengths, [&](const auto& it) { return steady.contains(it); }))
    return {};
  growth.symbols = symbols_beside(graph, growth.lengths);
  for (const std::string& symbol : steady) growth.symbols.erase(symbol);
  return growth;
}

std::optional<std::size_t> growing_axis(const Graph& graph, ValueId input) {
  if (const NodeId append = append_to(graph, input); append != NodeId::none)
    return axis_of(graph, append);
  for (const Use use : graph.uses(input)) {
    if (use.is_graph_output() || !graph.is<op::If>(use.node) || use.index == 0) continue;
    for (const char* branch : {"then_branch", "else_branch"}) {
      const Graph& body = graph.attributes(use.node).graph(branch);
      if (const auto axis = growing_axis(body, body.inputs()[use.index - 1])) return axis;
    }
  }
  return std::nullopt;
}

}  // namespace fusile::detail

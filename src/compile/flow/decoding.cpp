#include "decoding.hpp"

#include <cmath>
#include <range/v3/algorithm/any_of.hpp>
#include <utility>

#include "fusile/graph/builder.hpp"
#include "fusile/graph/dump.hpp"
#include "fusile/graph/fold.hpp"
#include "fusile/ops/fused_attention.hpp"
#include "fusile/ops/movement.hpp"
#include "fusile/ops/slicing.hpp"

namespace fusile::detail {
namespace {

// The operands of a ScaledAttention.
constexpr std::size_t keys_operand = 1;
constexpr std::size_t values_operand = 2;
constexpr std::size_t first_mask_operand = 3;

void add_symbols(std::span<const Dim> dims, std::unordered_set<std::string>& symbols) {
  for (const Dim& dim : dims) {
    for (std::string& symbol : dim.symbols()) symbols.insert(std::move(symbol));
  }
}

void add_symbols(const TensorType& type, std::unordered_set<std::string>& symbols) {
  add_symbols({type.shape.data(), type.rank()}, symbols);
}

/// Whether the output is the input and some more rows, and only attention reads either.
bool is_appended(const Graph& graph, const CarriedPort& port) {
  const ValueId past = graph.inputs()[port.input];
  const ValueId present = graph.output(port.output);
  const NodeId node = graph.producer(present);
  if (!graph.is<op::Concat>(node) || graph.operand_count(node) != 2 ||
      graph.operand(node, 0) != past || !graph.has_one_use(past) ||
      graph.attributes(node).integer("axis") != Growth::axis ||
      !graph.type(past).shape[Growth::axis].symbol_name())
    return false;
  for (const Use use : graph.uses(present)) {
    const bool fits = use.is_graph_output()
                          ? use.index == port.output
                          : graph.is<op::ScaledAttention>(use.node) &&
                                (use.index == keys_operand || use.index == values_operand);
    if (!fits) return false;
  }
  return true;
}

/// The symbols of all that the values are computed from.
std::unordered_set<std::string> symbols_behind(const Graph& graph, std::vector<ValueId> open) {
  std::unordered_set<std::string> symbols;
  std::vector<bool> seen(graph.value_limit());
  while (!open.empty()) {
    const ValueId value = open.back();
    open.pop_back();
    if (value == ValueId::none || seen[index_of(value)]) continue;
    seen[index_of(value)] = true;
    if (graph.is_input(value)) add_symbols(graph.type(value), symbols);
    if (const Dims* dims = graph.dims(value)) add_symbols(*dims, symbols);
    if (graph.producer(value) == NodeId::none) continue;
    const auto operands = graph.operands(graph.producer(value));
    open.insert(open.end(), operands.begin(), operands.end());
  }
  return symbols;
}

/// The [b, g, t, d] that `value` repeats as [b, g * r, t, d], if it does.
ValueId before_repeating(const Graph& graph, ValueId value) {
  const auto unviewed = [&](ValueId view) {
    const NodeId node = graph.producer(view);
    return node != NodeId::none && graph.op(node).op_class == OpClass::view ? graph.operand(node, 0)
                                                                            : ValueId::none;
  };
  const ValueId repeated = unviewed(value);
  if (repeated == ValueId::none || !graph.is<op::Expand>(graph.producer(repeated)))
    return ValueId::none;
  const ValueId single = graph.operand(graph.producer(repeated), 0);
  const ValueId source = unviewed(single);
  const Shape& all = graph.type(repeated).shape;
  const bool repeats = source != ValueId::none && all.size() == 5 &&
                       graph.type(value).shape == Shape{all[0], all[1] * all[2], all[3], all[4]} &&
                       graph.type(single).shape == Shape{all[0], all[1], 1, all[3], all[4]} &&
                       graph.type(source).shape == Shape{all[0], all[1], all[3], all[4]};
  return repeats ? source : ValueId::none;
}

}  // namespace

Graph with_grouped_heads(Graph graph) {
  for (const NodeId node : graph.sorted_nodes()) {
    if (!graph.is<op::ScaledAttention>(node)) continue;
    const ValueId keys = before_repeating(graph, graph.operand(node, keys_operand));
    const ValueId values = before_repeating(graph, graph.operand(node, values_operand));
    if (keys == ValueId::none || values == ValueId::none ||
        graph.type(keys).shape[1] != graph.type(values).shape[1] ||
        graph.type(graph.operand(node, keys_operand)).shape[1] !=
            graph.type(graph.operand(node, 0)).shape[1])
      continue;
    graph.redirect({node, keys_operand}, keys);
    graph.redirect({node, values_operand}, values);
  }
  erase_dead_nodes(graph);
  return graph;
}

Growth find_growth(const Graph& graph, std::span<const CarriedPort> carried) {
  Growth growth;
  std::unordered_set<std::string> lengths;
  std::unordered_set<std::string> steady;
  for (const CarriedPort& port : carried) {
    if (!is_appended(graph, port)) continue;
    const NodeId append = graph.producer(graph.output(port.output));
    growth.appends.insert(append);
    lengths.emplace(*graph.type(graph.operand(append, 0)).shape[Growth::axis].symbol_name());
    add_symbols(graph.type(graph.operand(append, 1)), steady);
    for (const Use use : graph.uses(graph.result(append))) {
      if (!use.is_graph_output()) growth.attentions.insert(use.node);
    }
  }
  std::vector<ValueId> masks;
  for (const NodeId attention : growth.attentions) {
    const auto operands = graph.operands(attention);
    if (!growth.appends.contains(graph.producer(operands[keys_operand])) ||
        !growth.appends.contains(graph.producer(operands[values_operand])))
      return {};
    add_symbols(graph.type(operands[0]), steady);
    masks.insert(masks.end(), operands.begin() + first_mask_operand, operands.end());
  }
  if (ranges::any_of(lengths, [&](const std::string& length) { return steady.contains(length); }))
    return {};
  growth.symbols = symbols_behind(graph, std::move(masks));
  growth.symbols.merge(lengths);
  for (const std::string& symbol : steady) growth.symbols.erase(symbol);
  return growth;
}

ValueId AttentionWindows::padded(ValueId mask, DType dtype, const Dim& length) {
  const auto [known, is_new] =
      masks_.try_emplace(join_text(index_of(mask), ' ', dtype, ' ', length));
  if (!is_new) return known->second;
  NodeBuilder b(graph_);
  const auto scalar = [&](double value) {
    return b.constant(Tensor(dtype, {}, std::vector{value}));
  };
  const ValueId whole =
      b.add<op::Expand>({mask != ValueId::none ? mask : scalar(0), b.integers({length})});
  Shape pads(2 * graph_.type(whole).rank(), 0);
  pads.back() = (ceil_div(length, Flow::Variable::granule) * Flow::Variable::granule) - length;
  return known->second =
             b.add<op::Pad>({whole, b.integers(pads), scalar(is_float(dtype) ? -HUGE_VAL : 0)});
}

void AttentionWindows::attend(FlowCut& cut, const OpInfo& op, const Attributes& attributes,
                              const Dim& length) {
  Graph graph;
  NodeBuilder b(graph);
  FreshSymbols symbols;
  const Dim window = Dim::symbol("window");
  const std::vector<ValueId> given = std::exchange(cut.operands, {});
  const auto take = [&](ValueId operand, std::optional<std::size_t> axis, const Dim& extent) {
    TensorType type = graph_.type(cut.operands.emplace_back(operand));
    if (axis) type.shape[*axis] = 0;
    type = symbols.renamed(std::move(type), true);
    if (axis) type.shape[*axis] = extent;
    return graph.add_input(join_text("operand ", cut.operands.size() - 1), type);
  };
  const auto take_mask = [&](ValueId mask, DType dtype) {
    const ValueId whole = padded(mask, dtype, length);
    return take(whole, graph_.type(whole).rank() - 1, window);
  };
  std::vector<ValueId> operands(std::max(given.size(), first_mask_operand + 1), ValueId::none);
  operands[0] = take(given[0], std::nullopt, 0);
  for (const std::size_t index : {keys_operand, values_operand}) {
    const ValueId room = take(given[index], Growth::axis, Dim::symbol(join_text("room.", index)));
    operands[index] = b.add<op::Slice>({room, b.integers({0}), b.integers({window}),
                                        b.integers({static_cast<std::int64_t>(Growth::axis)})});
  }
  // Even where it is not read, it makes sure that the other masks were as long as the keys.
  operands[first_mask_operand] = take_mask(ValueId::none, graph_.type(given[0]).dtype);
  for (std::size_t index = first_mask_operand; index < given.size(); ++index) {
    if (given[index] != ValueId::none)
      operands[index] = take_mask(given[index], graph_.type(given[index]).dtype);
  }
  graph.add_output("y", graph.result(graph.add_node(op, operands, attributes, 1, "attention")));
  std::shared_ptr<const Graph>& shared = windows_[to_string(graph)];
  if (shared == nullptr) shared = std::make_shared<const Graph>(std::move(graph));
  cut.graphs = {shared};
}

}  // namespace fusile::detail

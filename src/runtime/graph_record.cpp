// Graphs, which a program holds as the bodies of If and Loop.
#include <algorithm>

#include "check.hpp"
#include "records.hpp"

namespace fusile::detail::wire {
namespace {

/// As an absent operand is stored.
constexpr auto no_value = static_cast<std::size_t>(-1);

Dim factor_of(const FactorRecord& factor) {
  switch (factor.kind) {
    case DimAtom::Kind::floor_div: return floor_div(factor.left, factor.right);
    case DimAtom::Kind::min: return min(factor.left, factor.right);
    case DimAtom::Kind::max: return max(factor.left, factor.right);
    case DimAtom::Kind::broadcast: return broadcast(factor.left, factor.right);
    case DimAtom::Kind::symbol: break;
  }
  // A graph numbers its unknown extents "?0", "?1" and so on, and the new one starts again at 0.
  const bool numbered = factor.name.starts_with('?') && !factor.name.ends_with('?');
  return Dim::symbol(join_text(factor.name, numbered ? "?" : ""));
}

void add_literal(Graph& graph, const ValueRecord& literal, std::vector<ValueId>& values) {
  if (literal.constant) {
    values.push_back(graph.add_constant(*literal.constant, literal.name));
  } else if (element_count(literal.type.shape) == std::ssize(literal.dims)) {
    values.push_back(graph.add_dims(literal.type, literal.dims));
  } else {
    fail(ErrorKind::bad_file, literal.dims.size(), " dimensions do not fill ", literal.type);
  }
}

}  // namespace

Stored<Dim>::Record Stored<Dim>::save(Saving& /*saving*/, const Dim& value) {
  if (value.is_static()) return {{{value.value()}}};
  Record record;
  for (const DimTerm& term : DimAlgebra::polynomial(value)->terms) {
    TermRecord& item = record.items.emplace_back(TermRecord{term.coefficient});
    for (const auto& atom : term.factors)
      item.factors.push_back({atom->kind, atom->name, atom->left, atom->right});
  }
  return record;
}

Dim Stored<Dim>::load(Loading& /*loading*/, Record record) {
  if (record.items.empty()) return Dim::unknown();
  Dim sum = 0;
  for (const TermRecord& term : record.items) {
    Dim product = term.coefficient;
    for (const FactorRecord& factor : term.factors) {
      const Dim atom = factor_of(factor);
      // Multiplying out sums could take for ever.
      if (DimAlgebra::terms(atom).size() > 1) fail(ErrorKind::bad_file, atom, " is not one factor");
      product = product * atom;
    }
    sum = sum + product;
  }
  return sum;
}

GraphRecord record_of(const Graph& graph) {
  GraphRecord record;
  std::vector<std::size_t> numbers(graph.value_limit(), no_value);
  std::size_t count = 0;
  const auto add = [&](std::vector<ValueRecord>& list, ValueId value, const Constant* constant) {
    numbers[index_of(value)] = count++;
    ValueRecord& added = list.emplace_back(ValueRecord{graph.name(value), graph.type(value)});
    if (constant != nullptr) added.constant = *constant;
    if (const Dims* dims = graph.dims(value)) added.dims = *dims;
  };
  for (const ValueId input : graph.inputs()) add(record.inputs, input, graph.fallback(input));
  for (std::size_t id = 0; id < graph.value_limit(); ++id) {
    const auto value = static_cast<ValueId>(id);
    if (graph.producer(value) == NodeId::none && !graph.is_input(value) &&
        graph.use_count(value) != 0)
      add(record.literals, value, graph.constant(value));
  }
  for (const NodeId node : graph.sorted_nodes()) {
    NodeRecord& added = record.nodes.emplace_back(NodeRecord{
        &graph.op(node), graph.name(node), {}, graph.attributes(node), graph.result_count(node)});
    for (const ValueId operand : graph.operands(node))
      added.operands.push_back(operand == ValueId::none ? no_value : numbers[index_of(operand)]);
    for (std::size_t index = 0; index < added.result_count; ++index)
      numbers[index_of(graph.result(node, index))] = count++;
  }
  for (std::size_t index = 0; index < graph.output_count(); ++index)
    record.outputs.push_back({graph.output_name(index), numbers[index_of(graph.output(index))]});
  return record;
}

GraphRecord Stored<std::shared_ptr<const Graph>>::save(Saving& /*saving*/,
                                                       const std::shared_ptr<const Graph>& value) {
  return record_of(*value);
}

std::shared_ptr<const Graph> Stored<std::shared_ptr<const Graph>>::load(Loading& /*loading*/,
                                                                        Record record) {
  Graph graph;
  std::vector<ValueId> values;
  values.reserve(record.inputs.size());
  for (const ValueRecord& input : record.inputs) {
    values.push_back(input.constant ? graph.add_input(input.name, input.type, *input.constant)
                                    : graph.add_input(input.name, input.type));
  }
  for (const ValueRecord& literal : record.literals) add_literal(graph, literal, values);
  for (NodeRecord& node : record.nodes) {
    if (node.op == nullptr) fail(ErrorKind::bad_file, "a node has no operator");
    std::vector<ValueId> operands;
    operands.reserve(node.operands.size());
    for (const std::size_t number : node.operands)
      operands.push_back(number == no_value ? ValueId::none : entry_of(values, number, "value"));
    const NodeId added = graph.add_node(*node.op, operands, std::move(node.attributes),
                                        node.result_count, node.name);
    for (std::size_t index = 0; index < node.result_count; ++index) {
      values.push_back(graph.result(added, index));
      insist(graph.type(values.back()).rank() <= highest_rank, "a value has too many axes");
    }
  }
  for (const auto& [name, number] : record.outputs)
    graph.add_output(name, entry_of(values, number, "value"));
  return std::make_shared<const Graph>(std::move(graph));
}

}  // namespace fusile::detail::wire

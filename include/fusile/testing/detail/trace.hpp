#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusile/graph/bind.hpp"
#include "fusile/graph/builder.hpp"

namespace fusile::detail::checking {

[[noreturn]] inline void stuck() { fail(ErrorKind::bad_argument, "no example was found"); }

/// What every symbolic dimension stands for when a generated graph runs.
inline constexpr std::int64_t symbolic_extent = 5;

inline Extents concrete(const Shape& shape) {
  Extents extents;
  for (const Dim& dim : shape) {
    DimValues values;
    for (std::string& name : dim.symbols()) values.emplace_back(std::move(name), symbolic_extent);
    extents.push_back(substitute(dim, values).value());
  }
  return extents;
}

/// A graph, what a rule made of it, and inputs on which the first one runs. A value that both
/// graphs have has the same id in them.
struct Rewritten {
  const Graph& before;
  const Graph& after;
  NamedTensors inputs;
};

using Tensors = std::vector<Tensor>;

/// Infers the results' shapes from these very operands, whose types need not be the node's.
inline Tensors evaluate_on(const OpInfo& op, const Tensors& operands, Attributes attributes,
                           std::size_t result_count = 1) {
  std::vector<TensorType> types(operands.size());
  std::vector<std::optional<Constant>> constants(operands.size());
  std::vector<OperandFacts> facts(operands.size());
  for (std::size_t at = 0; at < operands.size(); ++at) {
    if (operands[at].dtype() == DType::none) continue;
    facts[at] = {&(types[at] = operands[at].type()), &constants[at].emplace(operands[at])};
  }
  const TensorTypes results = infer_node(op, facts, attributes, result_count);
  return evaluate(op, operands, attributes, {results.data(), results.size()});
}

inline Tensors evaluate_on(const Graph& graph, NodeId node, const Tensors& operands) {
  return evaluate_on(graph.op(node), operands, graph.attributes(node), graph.result_count(node));
}

/// Every value of a graph, as a `T`. An absent operand is `T{}`.
template <class T>
class Trace {
 public:
  /// `leaf(value)` gives an input or a constant, and `step(node, operands)` a node's results.
  Trace(const Graph& graph, const auto& leaf, const auto& step) : values_(graph.value_limit()) {
    const auto take = [&](ValueId value) {
      if (value == ValueId::none) return T{};
      std::optional<T>& held = values_[index_of(value)];
      if (!held) held = leaf(value);
      return *held;
    };
    for (const NodeId node : graph.sorted_nodes()) {
      std::vector<T> operands;
      for (const ValueId operand : graph.operands(node)) operands.push_back(take(operand));
      std::vector<T> results = step(node, std::move(operands));
      for (std::size_t at = 0; at < results.size(); ++at) {
        values_[index_of(graph.result(node, at))] = std::move(results[at]);
      }
    }
    for (std::size_t at = 0; at < graph.output_count(); ++at) {
      outputs_.push_back(take(graph.output(at)));
    }
  }

  [[nodiscard]] const T& operator[](ValueId value) const { return *values_[index_of(value)]; }
  [[nodiscard]] const std::vector<T>& outputs() const { return outputs_; }

 private:
  std::vector<std::optional<T>> values_;
  std::vector<T> outputs_;
};

/// The elements of an input, a constant or a list of dimensions.
inline Tensor leaf_tensor(const Graph& graph, ValueId value, NamedTensors inputs) {
  if (const Constant* constant = graph.constant(value)) return constant->evaluate();
  if (graph.is_input(value)) return *find_tensor(inputs, graph.name(value));
  const Extents numbers = concrete(Shape(graph.dims(value)->begin(), graph.dims(value)->end()));
  return {graph.type(value).dtype, concrete(graph.type(value).shape),
          std::vector(numbers.begin(), numbers.end())};
}

/// The reference's value of everything in `graph`.
inline Trace<Tensor> trace(const Graph& graph, NamedTensors inputs) {
  return {graph, [&](ValueId value) { return leaf_tensor(graph, value, inputs); },
          [&](NodeId node, const Tensors& operands) { return evaluate_on(graph, node, operands); }};
}

/// With each decomposition applied, as far as they go.
inline Graph decomposed(Graph graph) {
  // A decomposition may hold its own operator.
  const std::size_t limit = graph.node_limit() + 4096;
  for (std::size_t id = 0; id < std::min(graph.node_limit(), limit); ++id) {
    const auto node = static_cast<NodeId>(id);
    if (!graph.contains(node) || graph.op(node).decompose == nullptr) continue;
    try {
      decompose(graph, node);
    } catch (const Error&) {
      continue;  // It stays whole.
    }
  }
  return graph;
}

[[nodiscard]] inline bool is_builtin(const OpSchema& op, std::string_view name) {
  return op.key.name == name && op.key.in_builtin_domain();
}

}  // namespace fusile::detail::checking

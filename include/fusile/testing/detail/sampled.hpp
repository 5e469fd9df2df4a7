#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "fusile/graph/dump.hpp"
#include "fusile/testing/detail/trace.hpp"

namespace fusile::detail::checking {

/// One side of a rewrite as a prover sees it. One run on the reference backend gives each value's
/// shape, and the elements of the operands that decide shapes.
class Sampled {
 public:
  /// Over the reals it is decomposed as far as it goes. A decomposition may round differently, so
  /// over the floats it is left as it is.
  Sampled(const Graph& source, NamedTensors inputs, bool reals)
      : graph(reals ? decomposed(source) : source),
        samples(trace(graph, inputs)),
        over_reals(reals) {
    for (const NodeId node : graph.sorted_nodes()) {
      const OpInfo& op = graph.op(node);
      if (!op.foldable && !op.key.in_builtin_domain()) {
        fail(ErrorKind::unsupported, op.key.name, " may depend on more than its operands");
      }
    }
  }

  [[nodiscard]] Tensors operands(NodeId node) const {
    Tensors all;
    for (const ValueId value : graph.operands(node)) {
      all.push_back(value == ValueId::none ? Tensor() : samples[value]);
    }
    return all;
  }

  [[nodiscard]] const Tensor& result(NodeId node, std::size_t index = 0) const {
    return samples[graph.result(node, index)];
  }

  /// Whether each element of each result comes from the operands' elements that broadcast to it.
  /// The class alone does not say so: a scale may run along any axis.
  [[nodiscard]] bool is_pointwise(NodeId node) const {
    const OpInfo& op = graph.op(node);
    if (op.op_class != OpClass::elementwise || op.index_map == nullptr) return false;
    const Tensors given = operands(node);
    std::vector<TensorType> types(given.size());
    std::vector<OperandFacts> facts(given.size());
    for (std::size_t at = 0; at < given.size(); ++at) {
      if (given[at].dtype() != DType::none) facts[at].type = &(types[at] = given[at].type());
    }
    std::vector<TensorType> results;
    for (std::size_t at = 0; at < graph.result_count(node); ++at) {
      results.push_back(result(node, at).type());
      if (results.back().shape != results.front().shape) return false;
    }
    const auto map = op.index_map({facts, graph.attributes(node), results.size()}, results);
    if (!map || !map->undivided_axes.empty()) return false;
    for (std::size_t at = 0; at < given.size(); ++at) {
      if (facts[at].type != nullptr && given[at].size() != 1 &&
          map->inputs[at] != broadcast_access(types[at].shape, results[0].rank())) {
        return false;
      }
    }
    return true;
  }

  /// Whether the first result is the first operand, element for element.
  [[nodiscard]] bool only_copies(NodeId node) const {
    const OpInfo& op = graph.op(node);
    if (graph.result_count(node) != 1) return false;
    if (op.op_class == OpClass::view || is_builtin(op, "Dropout")) return true;
    if (!is_builtin(op, "Cast")) return false;
    const DType from = graph.type(graph.operand(node, 0)).dtype;
    const DType to = result(node).dtype();
    if (kind_of(from) != kind_of(to)) return false;
    const ValueId source = graph.operand(node, 0);
    if (graph.is_constant(source) &&
        samples[source].values<double>() == result(node).values<double>()) {
      return true;
    }
    // Rounding to the outputs' own type is an error like any other. To a narrower one, it is meant.
    const auto is_to = [&](const Tensor& output) { return output.dtype() == to; };
    return from == to || size_of(from) < size_of(to) ||
           std::all_of(samples.outputs().begin(), samples.outputs().end(), is_to);
  }

  /// Equal for two nodes only if they compute one function. All that is known of such a function is
  /// that it gives equal results for equal operands.
  [[nodiscard]] std::string function_of(NodeId node) const {
    const OpKey& key = graph.op(node).key;
    std::string text = join_text(key.domain, '.', key.name, '.', key.version);
    for (const auto& [name, attribute] : graph.attributes(node)) {
      text += join_text(' ', name, '=', attribute);
      // Their text leaves large tensors out.
      if (const auto* tensor = std::get_if<Tensor>(&attribute.value())) {
        text.append(reinterpret_cast<const char*>(tensor->bytes().data()), tensor->bytes().size());
      } else if (attribute.kind() == AttributeKind::graph) {
        text += join_text(reinterpret_cast<std::uintptr_t>(&graph.attributes(node).graph(name)));
      }
    }
    for (const Tensor& operand : operands(node)) text += join_text(' ', kind_of(operand.dtype()));
    return join_text(text, " -> ", kind_of(result(node).dtype()), ' ', graph.result_count(node));
  }

  /// Over the reals, all floats are alike.
  [[nodiscard]] DType kind_of(DType dtype) const {
    return over_reals && is_float(dtype) ? DType::float64 : dtype;
  }

  Graph graph;
  Trace<Tensor> samples;
  bool over_reals;
};

}  // namespace fusile::detail::checking

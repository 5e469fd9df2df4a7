#pragma once

#include <string>
#include <variant>
#include <vector>

#include "fusile/graph/graph.hpp"

namespace fusile {

/// One line for each input, constant, node and output, in an order in which they could run. It is
/// for people: nothing reads it back.
std::string to_string(const Graph& graph);

/// The type, and the elements too if they are few.
inline std::string to_string(const Tensor& tensor) {
  constexpr std::int64_t few = 8;
  if (tensor.dtype() == DType::none || tensor.size() > few) return to_string(tensor.type());
  if (is_float(tensor.dtype()))
    return detail::join_text(tensor.type(), ' ', tensor.values<float>());
  return detail::join_text(tensor.type(), ' ', tensor.values<std::int64_t>());
}

inline std::string to_string(const Attribute& attribute) {
  const auto text = []<class T>(const T& value) {
    if constexpr (std::is_same_v<T, std::shared_ptr<const Graph>>) {
      return "{\n" + to_string(*value) + "}";
    } else if constexpr (std::is_same_v<T, std::string>) {
      return '"' + detail::printable(value) + '"';
    } else {
      return detail::join_text(value);
    }
  };
  return std::visit(text, attribute.value());
}

#ifndef FUSILE_PRECOMPILED_ENGINE
// NOLINTNEXTLINE(misc-definitions-in-headers): it is inline but in the one file that defines it.
FUSILE_ENGINE_INLINE std::string to_string(const Graph& graph) {
  std::string text;
  std::vector<std::size_t> numbers(graph.value_limit());
  std::size_t count = 0;
  const auto define = [&](ValueId value) {
    return detail::join_text('%', (numbers[index_of(value)] = ++count) - 1);
  };
  const auto mention = [&](ValueId value) -> std::string {
    if (value == ValueId::none) return "_";
    if (numbers[index_of(value)] == 0) {
      const Constant* constant = graph.constant(value);
      text += define(value);
      text += constant == nullptr             ? detail::join_text(" = dims ", *graph.dims(value))
              : constant->tensor() != nullptr ? " = constant " + to_string(*constant->tensor())
                                              : " = recipe " + to_string(constant->type());
      text += '\n';
    }
    return detail::join_text('%', numbers[index_of(value)] - 1);
  };
  for (const ValueId input : graph.inputs()) {
    text += detail::join_text(define(input), " = input ", detail::printable(graph.name(input)),
                              " : ", graph.type(input), '\n');
  }
  for (const NodeId node : graph.sorted_nodes()) {
    std::string arguments;
    for (const ValueId operand : graph.operands(node))
      arguments += (arguments.empty() ? "" : ", ") + mention(operand);
    for (const auto& [name, value] : graph.attributes(node)) {
      arguments += detail::join_text(arguments.empty() ? "" : ", ", name, '=', value);
    }
    std::string types;
    for (std::size_t index = 0; index < graph.result_count(node); ++index) {
      text += (index == 0 ? "" : ", ") + define(graph.result(node, index));
      types += detail::join_text(index == 0 ? "" : ", ", graph.type(graph.result(node, index)));
    }
    text += detail::join_text(" = ", graph.op(node).key.name, '(', arguments, ") : ", types,
                              graph.name(node).empty() ? "" : "  # " + graph.label(node), '\n');
  }
  for (std::size_t index = 0; index < graph.output_count(); ++index) {
    const std::string value = mention(graph.output(index));
    text += detail::join_text("output ", detail::printable(graph.output_name(index)), " = ", value,
                              '\n');
  }
  return text;
}
#endif

}  // namespace fusile

#pragma once

#include <span>
#include <string>
#include <vector>

#include "fusile/graph/op_info.hpp"

namespace fusile::detail {

inline void check_arity(const OpSchema& op, std::span<const OperandFacts> operands,
                        std::size_t result_count) {
  if (operands.size() > op.max_operands()) {
    fail(ErrorKind::bad_graph, op.key.name, " takes at most ", op.max_operands(), " operands, not ",
         operands.size());
  }
  for (std::size_t index = 0; index < std::max(operands.size(), op.min_operands()); ++index) {
    const bool absent = index >= operands.size() || operands[index].type == nullptr;
    if (absent && op.operand(index).arity != OperandSpec::Arity::optional) {
      fail(ErrorKind::bad_graph, op.key.name, " lacks its operand ", op.operand(index).name);
    }
  }
  if (result_count == 0 || result_count > op.max_results) {
    fail(ErrorKind::bad_graph, op.key.name, " cannot have ", result_count, " results");
  }
}

/// Checks names and kinds, takes integers where numbers are wanted, and adds the defaults.
[[gnu::noinline]] inline void complete_attributes(const OpSchema& op, Attributes& attributes) {
  for (const auto& [name, value] : attributes) {
    if (op.find_attribute(name) == nullptr) {
      fail(ErrorKind::bad_graph, op.key.name, " has no attribute ", printable(name));
    }
  }
  for (const AttributeSpec& spec : op.attributes) {
    const Attribute* given = attributes.find(spec.name);
    if (given == nullptr) {
      if (!spec.has_default) continue;
      attributes.set(spec.name, spec.kind == AttributeKind::integer
                                    ? Attribute(spec.default_integer)
                                : spec.kind == AttributeKind::real
                                    ? Attribute(spec.default_real)
                                    : Attribute(std::string(spec.default_text)));
    } else if (spec.kind == AttributeKind::real && given->kind() == AttributeKind::integer) {
      attributes.set(spec.name, static_cast<double>(attributes.integer(spec.name)));
    } else if (spec.kind == AttributeKind::reals && given->kind() == AttributeKind::integers) {
      const Extents& integers = attributes.integers(spec.name);
      attributes.set(spec.name, std::vector<double>(integers.begin(), integers.end()));
    } else if (spec.kind != given->kind()) {
      fail(ErrorKind::bad_graph, "attribute ", spec.name, " of ", op.key.name, " must be ",
           spec.kind, ", not ", given->kind());
    }
  }
}

/// Checks a node against its operator, completes its attributes and gives its results' types.
inline TensorTypes infer_node(const OpInfo& op, std::span<const OperandFacts> operands,
                              Attributes& attributes, std::size_t result_count) {
  check_arity(op, operands, result_count);
  if (!op.attributes.empty() || !attributes.empty()) complete_attributes(op, attributes);
  const Signature signature{operands, attributes, result_count};
  if (op.normalize != nullptr) op.normalize(signature, attributes);
  TensorTypes types = op.infer(signature);
  if (types.size() < result_count) {
    fail(ErrorKind::bad_graph, "this ", op.key.name, " has ", types.size(), " results, not ",
         result_count);
  }
  types.resize(result_count);
  return types;
}

}  // namespace fusile::detail

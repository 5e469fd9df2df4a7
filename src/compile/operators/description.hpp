#pragma once

#include <string>
#include <string_view>

#include "fusile/compile/operator_description.hpp"

namespace fusile::detail {

/// By "domain::name", or by its name alone if that is ONNX's or no other operator's. Throws
/// `unsupported`, with the nearest name.
[[nodiscard]] const OpInfo& find_operator(const OpSet& ops, std::string_view name);

/// What the operator's graph calls the input for an operand.
[[nodiscard]] std::string input_name(const OpInfo& op, std::size_t operand);

[[nodiscard]] Graph graph_of(const OpInfo& op, const OperatorDescription& description);

}  // namespace fusile::detail

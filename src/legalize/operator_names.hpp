#pragma once

#include <algorithm>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "fusile/tiling/tiler.hpp"

namespace fusile::detail {

[[nodiscard]] inline bool is_named(const OpSchema& op,
                                   std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), op.key.name) != names.end();
}

/// Whether a user's list of `types` names the operator, or one that the rules turn into it.
[[nodiscard]] inline bool is_listed(const OpSchema& op, std::span<const std::string> types) {
  return std::any_of(types.begin(), types.end(), [&](const std::string& type) {
    if (is_matrix_product(type)) return is_matrix_product(op.key.name);
    if (op.key.name == "ScaledAttention" && (type == "Attention" || type == "Softmax")) return true;
    return type == op.key.name;
  });
}

}  // namespace fusile::detail

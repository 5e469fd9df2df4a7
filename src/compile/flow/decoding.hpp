#pragma once

#include <span>

#include "cuts.hpp"

// A cache is appended to in place. The nodes whose shapes follow its length make regions of their
// own, which are planned for a bound, so that nothing else changes from token to token.
namespace fusile::detail {

/// Those of the `carried` inputs that become outputs with more rows.
[[nodiscard]] Growth find_growth(const Graph& graph, std::span<const ValueId> carried);

/// The axis along which the input grows in place, here or in a branch, if it does.
[[nodiscard]] std::optional<std::size_t> growing_axis(const Graph& graph, ValueId input);

}  // namespace fusile::detail

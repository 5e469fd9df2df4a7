#pragma once

#include "../pipeline.hpp"
#include "fusile/compile/generic.hpp"

namespace fusile::detail {

/// Whether a rewritten graph has a branch, a loop, or a size that the data decides. With
/// `takes_settings`, the values of `shape_deciding_inputs` will be known before it is planned.
[[nodiscard]] bool needs_flow(const Graph& graph, bool takes_settings = false);

/// A program with a flow, for a rewritten graph. `ranges` has every symbol of its inputs.
[[nodiscard]] Program plan_flow(const Draft& draft, const Compilation& compilation,
                                const ShapeRanges& ranges = {});

/// For regions. The whole model has been bound, and warned of.
[[nodiscard]] Compilation for_parts(Compilation compilation);

/// Whether a flow keeps the option for its open regions. Those that name files are not kept.
[[nodiscard]] bool is_kept_option(std::string_view name);

}  // namespace fusile::detail

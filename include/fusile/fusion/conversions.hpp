#pragma once

#include <span>
#include <vector>

#include "fusile/fusion/group.hpp"

// Which layout each value should have, on a chip that demands some, so that few need converting.
namespace fusile::detail {

/// Whether a kernel can move tiles between `place` and `buffer`.
[[nodiscard]] bool suits(const Argument& place, const Buffer& buffer);

/// For each value, a buffer of `groups` whose layout it should take, or null: its writer's demand,
/// else a reader's, else for a concatenation that of a piece.
[[nodiscard]] std::vector<const Buffer*> liked_layouts(const Graph& graph,
                                                       std::span<const Group> groups);

/// Whether each piece of a Concat starts on a boundary of `blocks`.
[[nodiscard]] bool joins_whole_blocks(const Graph& graph, NodeId concat, const AxisBlocks& blocks);

/// A recipe for the constant in the buffer's layout: flat, and padded with zeros.
[[nodiscard]] Constant laid_out(const Constant& constant, const Buffer& buffer);

}  // namespace fusile::detail

#pragma once

#include <mlir/Rewrite/FrozenRewritePatternSet.h>

#include <cstddef>
#include <span>

#include "fusile/pattern/detail/syntax.hpp"

namespace fusile::bench {

/// The rules as PDL bytecode, with a pattern for each order of commutative operands. A match only
/// sets `found` to 1 + the rule's place.
mlir::FrozenRewritePatternSet compile_to_pdl(std::span<const detail::matching::Syntax* const> rules,
                                             std::size_t& found);

}  // namespace fusile::bench

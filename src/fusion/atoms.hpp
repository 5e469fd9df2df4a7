#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "fusile/program/task.hpp"

// Copies on a chip whose DMA takes addresses and strides only in whole atoms.
namespace fusile::detail {

/// Whether it starts on an atom, and all its strides but that of a row are whole atoms.
[[nodiscard]] bool lies_in_atoms(const Argument& place, Bytes atom);

/// How the cores can copy between two places.
struct AtomRows {
  std::optional<std::size_t> axis;  ///< Along which both are contiguous, if either is.
  std::int64_t multiple = 1;        ///< Tiles start at multiples of this along it.
};

[[nodiscard]] std::optional<AtomRows> atom_rows(const Argument& from, const Argument& to,
                                                const Target& target);

/// The same copy, as pairs of views that have no blocks. The host takes no others.
[[nodiscard]] std::vector<std::pair<Argument, Argument>> strided_pieces(const Argument& from,
                                                                        const Argument& to);

}  // namespace fusile::detail

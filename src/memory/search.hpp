#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "timeline.hpp"

namespace fusile::detail {

enum class Verdict : std::uint8_t { fits, impossible, gave_up };

struct SearchResult {
  Verdict verdict = Verdict::gave_up;
  std::vector<Bytes> offsets;  ///< If they fit.
  std::int64_t steps = 0;      ///< How many it took.
};

/// Finds offsets within `capacity` or proves that there are none, unless `steps` run out first.
/// @pre `buffers` are in order of their first section, and their live bytes are within `capacity`.
[[nodiscard]] SearchResult search_packing(std::span<const Lifetime> buffers, Bytes capacity,
                                          std::int64_t steps);

}  // namespace fusile::detail

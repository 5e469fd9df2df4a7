#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/compile/cache.hpp"

namespace fusile::detail {

struct CacheKey {
  static constexpr std::size_t length = 32;

  std::string digits;                    ///< Hexadecimal.
  std::vector<const OpInfo*> operators;  ///< Those of the graph, and of the graphs nested in it.
};

/// A hash of all that the program and its packed weights depend on. Gives nothing if that includes
/// code which belongs to no executable or library.
[[nodiscard]] std::optional<CacheKey> cache_key(const Graph& graph, const Compilation& compilation,
                                                ChipCode chip, std::string_view instruction_set,
                                                const ShapeRanges* ranges);

}  // namespace fusile::detail

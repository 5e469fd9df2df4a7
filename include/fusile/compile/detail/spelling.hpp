#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/support/bytes.hpp"
#include "fusile/support/numbers.hpp"

// Reading names and numbers as people type them.
namespace fusile::detail {

/// Without the white space at its ends.
[[nodiscard]] std::string_view stripped(std::string_view text);

/// The stripped parts between `separators`, without the empty ones.
[[nodiscard]] std::vector<std::string> split_list(std::string_view text,
                                                  std::string_view separators = ",");

/// In lower case, and without `_`, `-` and spaces.
[[nodiscard]] std::string folded_name(std::string_view name);

/// The first of `known` that takes the fewest edits to reach. @pre `known` is not empty
[[nodiscard]] std::string_view nearest_name(std::string_view name,
                                            std::span<const std::string_view> known);

/// "192KiB", "1.5 MiB" or "4096".
[[nodiscard]] std::optional<Bytes> parse_size(std::string_view text);

}  // namespace fusile::detail

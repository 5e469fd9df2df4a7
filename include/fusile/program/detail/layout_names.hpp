#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "fusile/program/capabilities.hpp"

namespace fusile::detail {

inline constexpr std::string_view feature_map_letters = "NCHW";
inline constexpr std::string_view filter_letters = "OIHW";
inline constexpr std::string_view matrix_letters = "RC";

/// A name such as "NCHW16c", taken apart.
struct LayoutName {
  struct Block {
    char capital = 0;
    std::int64_t size = 0;
  };

  std::string_view order;
  std::array<Block, 4> blocks{};
  std::size_t block_count = 0;
};

/// Nothing unless it has each of `letters` once, and then at most one block for each but H and N.
constexpr std::optional<LayoutName> parse_layout_name(std::string_view text,
                                                      std::string_view letters) {
  constexpr std::int64_t largest_block = 4096;
  LayoutName name{text.substr(0, letters.size())};
  if (!std::is_permutation(name.order.begin(), name.order.end(), letters.begin(), letters.end()))
    return std::nullopt;
  std::int64_t size = 0;
  for (const char letter : text.substr(letters.size())) {
    if (letter >= '0' && letter <= '9') {
      size = (size * 10) + (letter - '0');
      if (size == 0 || size > largest_block) return std::nullopt;
      continue;
    }
    const auto capital = static_cast<char>(letter - 'a' + 'A');
    const auto is_its = [&](const LayoutName::Block& block) { return block.capital == capital; };
    if (size < 2 || capital == 'H' || capital == 'N' ||
        std::count(letters.begin(), letters.end(), capital) == 0 ||
        std::any_of(name.blocks.begin(), name.blocks.end(), is_its)) {
      return std::nullopt;
    }
    name.blocks[name.block_count++] = {capital, size};
    size = 0;
  }
  return size == 0 ? std::optional(name) : std::nullopt;
}

constexpr bool are_well_named(const Layouts& layouts) {
  const auto is_valid = [](std::string_view text, std::string_view letters) {
    return text.empty() || parse_layout_name(text, letters);
  };
  return is_valid(layouts.feature_maps, feature_map_letters) &&
         is_valid(layouts.filters, filter_letters) && is_valid(layouts.matrices, matrix_letters) &&
         is_valid(layouts.right_matrices, matrix_letters) &&
         is_valid(layouts.depthwise_filters, filter_letters);
}

}  // namespace fusile::detail

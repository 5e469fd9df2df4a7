#pragma once

#include "../support/json.hpp"
#include "fusile/compile/chip_file.hpp"

namespace fusile::detail {

/// The members of `to_json`.
[[nodiscard]] Json::Object traits_of(const Target& target, std::span<const Target> known);

/// As `load_chip`, from what the file would hold.
[[nodiscard]] Target parse_chip(std::string_view text, std::span<const Target> known);

}  // namespace fusile::detail

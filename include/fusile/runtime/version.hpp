#pragma once

#include <string_view>

namespace fusile {

/// The release that these headers are of.
inline constexpr std::string_view version = "0.1.0";

}  // namespace fusile

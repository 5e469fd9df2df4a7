#pragma once

namespace fusile {

/// The release that these headers are of.
inline constexpr const char* version = "0.1.0";

}  // namespace fusile

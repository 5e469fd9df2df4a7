#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// Text that people write in editors and spreadsheets.
namespace fusile::detail {

/// Converts UTF-16, which Windows shells and spreadsheets write, and leaves other text alone.
[[nodiscard]] std::string without_utf16(std::string_view contents);

/// A file of settings in UTF-8, with plain spaces for the invisible characters that come with
/// pasted text. `kind` says in messages what it should have been.
[[nodiscard]] std::string read_settings(const std::filesystem::path& path, std::string_view kind);

/// Quoted for a message: on one line, and cut if it is long.
[[nodiscard]] std::string quoted_value(std::string_view value);

}  // namespace fusile::detail

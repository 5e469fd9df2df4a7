#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace fusile::detail {

enum class SwitchSection : std::uint8_t { any, graph, buffer };

/// One entry of a fusion switch file, with its name as it is spelt there.
struct FusionSwitch {
  std::string name;
  bool on = true;
  SwitchSection section = SwitchSection::any;
  std::string place;  ///< For messages: the file, and the line or section.
};

/// Reads either form. Throws `bad_file`.
[[nodiscard]] std::vector<FusionSwitch> read_switch_file(const std::filesystem::path& path);

}  // namespace fusile::detail

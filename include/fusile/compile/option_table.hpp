#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace fusile {

/// One member of `CompileOptions`, as `set_option` and the command know it.
struct OptionInfo {
  enum class Kind : std::uint8_t {
    value,
    toggle,  ///< On or off. Its flag takes no value, and turns it from its default.
    list,    ///< Names with commas between them. Its flag may be repeated.
  };

  std::string_view name;  ///< The member's.
  std::string_view flag;
  Kind kind = Kind::value;
  std::string_view form;         ///< What stands for the value in a usage line.
  std::string_view help;         ///< What the flag does.
  std::string_view ascend_name;  ///< Empty if there is none.
};

[[nodiscard]] std::span<const OptionInfo> option_table();

}  // namespace fusile

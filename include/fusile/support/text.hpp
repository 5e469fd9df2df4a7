#pragma once

#include <array>
#include <bit>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>

// The matcher's headers stand on Boost and range-v3 alone, so their messages cannot use fmt.
namespace fusile::detail {

template <class T>
void append_text(std::string& text, const T& part) {
  if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    text += std::string_view(part);
  } else if constexpr (std::is_same_v<T, char>) {
    text += part;
  } else if constexpr (std::is_same_v<T, bool>) {
    text += part ? "true" : "false";
  } else if constexpr (std::is_arithmetic_v<T>) {
    std::array<char, 32> digits{};
    text.append(digits.data(),
                std::to_chars(digits.data(), digits.data() + digits.size(), part).ptr);
  } else if constexpr (requires { to_string(part); }) {
    text += to_string(part);
  } else {
    text += '[';
    std::string_view separator;
    for (const auto& element : part) {
      text += separator;
      append_text(text, element);
      separator = ", ";
    }
    text += ']';
  }
}

/// Joins strings, numbers, whatever has a `to_string`, and lists of those.
template <class... Parts>
[[nodiscard]] std::string join_text(const Parts&... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

/// With two digits for each byte of the type.
[[nodiscard]] std::string hexadecimal(std::unsigned_integral auto value) {
  std::string digits;
  for (std::size_t shift = 8 * sizeof(value); shift > 0; shift -= 4)
    digits += "0123456789abcdef"[(value >> (shift - 4)) & 15U];
  return digits;
}

/// How many bytes the first character has; 0 if it is invalid or should not be shown.
[[nodiscard]] inline std::size_t shown_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char letter : text.substr(1, length - 1)) {
    const auto next = static_cast<unsigned char>(letter);
    if (next >> 6U != 2) return 0;
    code = (code << 6U) | (next & 0x3fU);
  }
  const auto within = [&](char32_t first, char32_t last) { return code >= first && code <= last; };
  // Below these lie overlong forms, and the second block of control characters.
  constexpr std::array<char32_t, 3> least{0xa0, 0x800, 0x10000};
  const bool valid = within(least[length - 2], 0x10ffff) && !within(0xd800, 0xdfff) &&
                     !within(0xfffe, 0xffff);  // XML forbids those two.
  const bool steers_lines = within(0x2028, 0x202e) || within(0x2066, 0x2069);
  return valid && !steers_lines ? length : 0;
}

/// `name` as valid UTF-8 on one line. Invalid bytes, control characters and those that turn the
/// direction of the text become `\xNN`.
[[nodiscard]] inline std::string printable(std::string_view name) {
  std::string text;
  while (!name.empty()) {
    const std::size_t length = shown_length(name);
    if (length == 0) {
      text += "\\x" + hexadecimal(static_cast<unsigned char>(name.front()));
    } else {
      text += name.substr(0, length);
    }
    name.remove_prefix(length == 0 ? 1 : length);
  }
  return text;
}

}  // namespace fusile::detail

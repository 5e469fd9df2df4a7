#pragma once

#include <array>
#include <charconv>
#include <concepts>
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

/// `name` with its control characters escaped, so that a message stays on one line.
[[nodiscard]] inline std::string printable(std::string_view name) {
  std::string text;
  for (const char letter : name) {
    const auto code = static_cast<unsigned char>(letter);
    if (code >= 0x20 && code != 0x7f) {
      text += letter;
    } else {
      text += "\\x" + hexadecimal(code);
    }
  }
  return text;
}

}  // namespace fusile::detail

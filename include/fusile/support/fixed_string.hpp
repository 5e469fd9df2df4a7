#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace fusile {

/// A string literal as a template argument.
template <std::size_t Size>
struct FixedString {
  std::array<char, Size> letters{};

  // NOLINTNEXTLINE(modernize-avoid-c-arrays): that is the type of a string literal.
  consteval FixedString(const char (&literal)[Size]) {
    for (std::size_t i = 0; i < Size; ++i) letters[i] = literal[i];
  }

  [[nodiscard]] constexpr std::string_view view() const { return {letters.data(), Size - 1}; }
};

}  // namespace fusile

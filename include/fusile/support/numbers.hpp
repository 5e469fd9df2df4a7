#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace fusile::detail {

/// The number that all of `text` spells, if it does and the type holds it.
template <class Number>
[[nodiscard]] std::optional<Number> number_in(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// Digits alone.
[[nodiscard]] inline std::optional<std::int64_t> parse_count(std::string_view text) {
  const std::optional<std::int64_t> count = number_in<std::int64_t>(text);
  return count >= 0 ? count : std::nullopt;
}

}  // namespace fusile::detail

#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace fusile::detail {

/// All JSON that fusile reads or writes. Only its one source file pays for the JSON library's
/// headers.
struct Json {
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;

  Json(std::nullptr_t none) : value(none) {}
  Json(bool flag) : value(flag) {}
  Json(std::integral auto number) : value(static_cast<std::int64_t>(number)) {}
  Json(double number) : value(number) {}
  Json(const char* text) : value(std::string(text)) {}
  Json(std::string_view text) : value(std::string(text)) {}
  Json(std::string text) : value(std::move(text)) {}
  Json(Array elements) : value(std::move(elements)) {}
  Json(Object members) : value(std::move(members)) {}

  static Json list_of(const auto& elements) { return Array(elements.begin(), elements.end()); }

  /// @pre it is an array
  void push(Json element) { std::get<Array>(value).push_back(std::move(element)); }
  /// @pre it is an object
  void set(std::string_view key, Json member) {
    std::get<Object>(value).emplace_back(key, std::move(member));
  }

  std::variant<std::nullptr_t, bool, std::int64_t, double, std::string, Array, Object> value;
};

/// On one line, unless it is indented. Bytes that are not UTF-8 become U+FFFD, and numbers that are
/// not finite, null.
[[nodiscard]] std::string to_text(const Json& json, int indent = -1);

/// For a viewer: strings are `printable`, and the text may stand in an HTML script element.
[[nodiscard]] std::string to_shown_text(const Json& json);

/// Allows comments, and keeps both of two members with one name. Throws `bad_file`.
[[nodiscard]] Json parse_json(std::string_view text);

}  // namespace fusile::detail

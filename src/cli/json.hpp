#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace fusile::cli {

/// What `--json` prints. Only its one source file pays for the JSON library's headers.
struct Json {
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;

  Json(bool flag) : value(flag) {}
  Json(std::integral auto number) : value(static_cast<std::int64_t>(number)) {}
  Json(double number) : value(number) {}
  Json(const char* text) : value(std::string(text)) {}
  Json(std::string_view text) : value(std::string(text)) {}
  Json(std::string text) : value(std::move(text)) {}
  Json(Array elements) : value(std::move(elements)) {}
  Json(Object members) : value(std::move(members)) {}

  static Json list_of(const auto& elements) { return Array(elements.begin(), elements.end()); }

  std::variant<bool, std::int64_t, double, std::string, Array, Object> value;
};

/// On one line. Bytes that are not UTF-8 become U+FFFD, and numbers that are not finite, null.
std::string to_text(const Json& json);

}  // namespace fusile::cli

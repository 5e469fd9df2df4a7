#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "fusile/support/text.hpp"

// The only ways in which a name gets into a file.
namespace fusile::detail::reporting {

/// A line for the inside of a quoted DOT label, shortened if it is long.
[[nodiscard]] std::string dot_line(std::string_view name);

/// JSON text, which may also stand in an HTML script element. The JSON library leaves `</script>`
/// as it is, refuses invalid UTF-8, and is slow to compile.
class JsonText {
 public:
  using Members = std::initializer_list<std::pair<std::string_view, JsonText>>;

  JsonText(std::string_view name);
  JsonText(const std::string& name) : JsonText(std::string_view(name)) {}
  JsonText(const char* name) : JsonText(std::string_view(name)) {}
  JsonText(std::integral auto number) : text_(join_text(number)) {}
  /// Without an exponent, and null if it is not finite.
  JsonText(double number);

  [[nodiscard]] static JsonText object(Members members);
  [[nodiscard]] static JsonText array(std::initializer_list<JsonText> elements = {});
  [[nodiscard]] static JsonText array_of(const auto& elements) {
    JsonText list = array();
    for (const auto& element : elements) list.push(element);
    return list;
  }

  /// @pre it is an array
  void push(const JsonText& element);
  /// @pre it is an object
  void set(std::string_view key, const JsonText& value);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  JsonText() = default;
  void insert(std::string_view item);

  std::string text_;
};

}  // namespace fusile::detail::reporting

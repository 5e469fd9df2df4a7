#include "quoting.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>

namespace fusile::detail::reporting {

std::string dot_line(std::string_view name) {
  // Graphviz refuses a string of more than 16 KiB, and a far shorter one already spoils the layout.
  constexpr std::size_t longest = 120;
  std::string text;
  std::size_t characters = 0;
  for (const char letter : printable(name)) {
    const bool continues = static_cast<unsigned char>(letter) >> 6U == 2;
    if (!continues && ++characters > longest) return text + "...";
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
    if (letter == '&') text += "amp;";  // Graphviz decodes entities in plain labels too.
  }
  return text;
}

JsonText::JsonText(std::string_view name) : text_(1, '"') {
  for (const char letter : printable(name)) {
    if (letter == '<' || letter == '>' || letter == '&') {
      text_ += "\\u00" + hexadecimal(static_cast<unsigned char>(letter));
      continue;
    }
    if (letter == '"' || letter == '\\') text_ += '\\';
    text_ += letter;
  }
  text_ += '"';
}

JsonText::JsonText(double number) : text_("null") {
  if (!std::isfinite(number)) return;
  std::array<char, 400> digits{};  // Room for any double.
  char* const first = digits.data();
  text_.assign(first,
               std::to_chars(first, first + digits.size(), number, std::chars_format::fixed).ptr);
}

JsonText JsonText::object(Members members) {
  JsonText json;
  json.text_ = "{}";
  for (const auto& [key, value] : members) json.set(key, value);
  return json;
}

JsonText JsonText::array(std::initializer_list<JsonText> elements) {
  JsonText json;
  json.text_ = "[]";
  for (const JsonText& element : elements) json.push(element);
  return json;
}

void JsonText::push(const JsonText& element) { insert(element.text_); }

void JsonText::set(std::string_view key, const JsonText& value) {
  insert(JsonText(key).text_ + ':' + value.text_);
}

void JsonText::insert(std::string_view item) {
  const char closing = text_.back();
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
  text_.append(item) += closing;
}

}  // namespace fusile::detail::reporting

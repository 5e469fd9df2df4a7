#include "quoting.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstddef>

namespace fusile::detail::reporting {
namespace {

/// How many bytes the first character has; 0 if it is invalid or should not be shown.
std::size_t shown_length(std::string_view text) {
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

}  // namespace

std::string readable(std::string_view name) {
  std::string text;
  while (!name.empty()) {
    const std::size_t length = shown_length(name);
    text += length == 0 ? "\\x" + hexadecimal(static_cast<unsigned char>(name.front()))
                        : std::string(name.substr(0, length));
    name.remove_prefix(length == 0 ? 1 : length);
  }
  return text;
}

std::string dot_line(std::string_view name) {
  // Graphviz refuses a string of more than 16 KiB, and a far shorter one already spoils the layout.
  constexpr std::size_t longest = 120;
  std::string text;
  std::size_t characters = 0;
  for (const char letter : readable(name)) {
    const bool continues = static_cast<unsigned char>(letter) >> 6U == 2;
    if (!continues && ++characters > longest) return text + "...";
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
    if (letter == '&') text += "amp;";  // Graphviz decodes entities in plain labels too.
  }
  return text;
}

JsonText::JsonText(std::string_view name) : text_(1, '"') {
  for (const char letter : readable(name)) {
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

#include "csv.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

namespace fusile::detail {
namespace {

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";
/// With the no-break, narrow and zero-width spaces that come with pasted text.
constexpr auto blanks = std::to_array<std::string_view>(
    {" ", "\t", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x89", "\xE2\x80\x8B", utf8_mark});

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : blanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

void append_utf8(std::string& text, std::uint32_t code) {
  const unsigned tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<std::uint32_t, 4> lead{0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(lead[tail] | (code >> (6 * tail)));
  for (unsigned left = tail; left-- > 0;) {
    text += static_cast<char>(0x80U | ((code >> (6 * left)) & 0x3FU));
  }
}

bool all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// The digits of "1,048,576", if `separator` divides them in threes.
std::optional<std::string> ungrouped(std::string_view text, std::string_view separator) {
  const std::size_t head = text.find(separator);
  if (head == 0 || head > 3 || text.front() == '0') return {};
  std::string digits(text.substr(0, head));
  for (text.remove_prefix(head); !text.empty(); text.remove_prefix(separator.size() + 3)) {
    if (!text.starts_with(separator) || text.size() < separator.size() + 3) return {};
    digits += text.substr(separator.size(), 3);
  }
  return all_digits(digits) ? std::optional(digits) : std::nullopt;
}

/// The digits of an unsigned whole number, given which of '.' and ',' is the decimal mark.
std::optional<std::string> digits_of(std::string_view text, char decimal_mark) {
  if (const std::size_t mark = text.find(decimal_mark); mark != std::string_view::npos) {
    if (text.find_first_not_of('0', mark + 1) != std::string_view::npos) return {};
    text = text.substr(0, mark);
  }
  if (all_digits(text)) return std::string(text);
  for (const char* separator : {",", ".", "'", "_", "\xE2\x80\x99"}) {
    if (auto digits = ungrouped(text, separator)) return digits;
  }
  for (const std::string_view blank : blanks) {
    if (auto digits = ungrouped(text, blank)) return digits;
  }
  return {};
}

template <class Number>
std::optional<Number> parsed(std::string_view text) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

/// "4.0960e+03" as "4096.0". Nothing unless every digit up to the point is written out: a
/// spreadsheet saves 1048576 as "1.05E+06".
std::optional<std::string> without_exponent(std::string_view mantissa, std::size_t exponent) {
  const std::size_t point = std::min(mantissa.find_first_of(".,"), mantissa.size());
  const std::string_view fraction = mantissa.substr(std::min(point + 1, mantissa.size()));
  if (exponent > fraction.size()) return {};
  return join_text(mantissa.substr(0, point), fraction.substr(0, exponent), '.',
                   fraction.substr(exponent));
}

}  // namespace

CsvReader::CsvReader(std::string_view text, char delimiter)
    : text_(text),
      delimiter_(delimiter),
      position_(text.starts_with(utf8_mark) ? utf8_mark.size() : 0) {}

bool CsvReader::read(CsvRow& row) {
  if (position_ >= text_.size()) return false;
  row.line = line_++;
  row.unclosed_quote = false;
  row.fields.clear();
  row.fields.push_back(read_field(row));
  while (text_.substr(position_).starts_with(delimiter_)) {
    ++position_;
    row.fields.push_back(read_field(row));
  }
  position_ += text_.substr(position_).starts_with("\r\n") ? 2 : 1;
  return true;
}

CsvField CsvReader::read_field(CsvRow& row) {
  CsvField field{.begin = position_};
  while (position_ < text_.size() && text_[position_] == ' ') ++position_;
  if (text_.substr(position_).starts_with('"') && !read_quoted(field.value)) {
    row.unclosed_quote = true;
  }
  const std::array stops{delimiter_, '\r', '\n'};
  field.end = std::min(text_.find_first_of(stops.data(), position_, stops.size()), text_.size());
  field.value += text_.substr(position_, field.end - position_);
  field.value = std::string(trimmed(field.value));
  position_ = field.end;
  return field;
}

/// Moves past the closing quote, if there is one.
bool CsvReader::read_quoted(std::string& value) {
  std::size_t lines = 0;
  for (std::size_t at = position_ + 1; at < text_.size(); ++at) {
    const bool quote = text_[at] == '"';
    if (quote && !text_.substr(++at).starts_with('"')) {
      position_ = at;
      line_ += lines;
      return true;
    }
    lines += text_[at] == '\n' ? 1 : 0;
    value += text_[at];
  }
  value.clear();
  return false;
}

std::string without_utf16(std::string_view contents) {
  const bool big_endian = contents.starts_with("\xFE\xFF");
  if (!big_endian && !contents.starts_with("\xFF\xFE")) return std::string(contents);
  if (contents.size() % 2 != 0) fail(ErrorKind::bad_file, "the UTF-16 text is cut short");
  const auto unit = [&](std::size_t at) {
    const std::uint32_t first = static_cast<unsigned char>(contents[at]);
    const std::uint32_t second = static_cast<unsigned char>(contents[at + 1]);
    return big_endian ? (first << 8U) | second : (second << 8U) | first;
  };
  std::string text;
  for (std::size_t at = 0; at < contents.size(); at += 2) {
    std::uint32_t code = unit(at);
    if (code >> 10U == 0x36 && at + 2 < contents.size() && unit(at + 2) >> 10U == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit(at) & 0x3FFU);
    }
    append_utf8(text, code);
  }
  return text;
}

std::string quoted_value(std::string_view value) {
  std::size_t length = std::min<std::size_t>(value.size(), 60);
  const auto continues = [](char letter) { return static_cast<unsigned char>(letter) >> 6U == 2; };
  while (length > 0 && length < value.size() && continues(value[length])) --length;
  return join_text('\'', printable(value.substr(0, length)), length < value.size() ? "...'" : "'");
}

std::int64_t whole_number(const CsvRow& row, std::size_t column, std::string_view heading,
                          char delimiter) {
  std::string_view text = row[column];
  if (const auto plain = parsed<std::int64_t>(text)) return *plain;
  const auto refuse = [&](const char* why) {
    row.refuse(heading, ' ', quoted_value(row[column]), why);
  };
  if (text.empty()) row.refuse(heading, " is missing; give a whole number, or remove the row");
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);

  std::optional<std::string> digits;
  if (const std::size_t mark = text.find_first_of("eE"); mark != std::string_view::npos) {
    const std::size_t skipped = text.substr(mark + 1).starts_with('+') ? 2 : 1;
    if (const auto exponent = parsed<std::size_t>(text.substr(mark + skipped))) {
      const std::optional<std::string> full = without_exponent(text.substr(0, mark), *exponent);
      if (!full) refuse(" may have been rounded; write it in full, with digits only");
      digits = digits_of(*full, '.');
    }
  } else {
    // "1.000" is a thousand in some countries and one in others. So is "1,000", unless commas
    // also divide the fields.
    if (text.size() <= 7 && (ungrouped(text, ".") || (delimiter != ',' && ungrouped(text, ",")))) {
      refuse(" may be thousands or a fraction; write it with digits only");
    }
    digits = digits_of(text, '.');
    if (!digits) digits = digits_of(text, ',');
  }
  if (!digits) refuse(" is not a whole number; write it in full, with digits only");
  const auto value = parsed<std::int64_t>((negative ? "-" : "") + *digits);
  if (!value) refuse(" needs more than 64 bits; use a larger unit");
  return *value;
}

}  // namespace fusile::detail

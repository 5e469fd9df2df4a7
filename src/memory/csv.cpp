#include "csv.hpp"

#include <algorithm>
#include <array>
#include <boost/spirit/home/x3.hpp>
#include <optional>
#include <utility>

#include "fusile/support/numbers.hpp"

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
  namespace x3 = boost::spirit::x3;
  const auto opening = *x3::lit(' ') >> '"';
  const auto quoted = x3::omit[opening] >> *(~x3::char_('"') | ('"' >> x3::char_('"'))) >> '"';
  const auto bare = *(x3::char_ - delimiter_ - x3::eol);
  const char* next = text_.data() + position_;
  const char* const last = text_.data() + text_.size();
  std::string value;
  if (!x3::parse(next, last, quoted, value)) {
    value.clear();
    row.unclosed_quote = row.unclosed_quote || x3::parse(next, last, &opening);
  }
  line_ += std::count(value.begin(), value.end(), '\n');
  x3::parse(next, last, bare, value);
  const std::size_t begin = std::exchange(position_, next - text_.data());
  return {std::string(trimmed(value)), begin, position_};
}

std::int64_t whole_number(const CsvRow& row, std::size_t column, std::string_view heading,
                          char delimiter) {
  std::string_view text = row[column];
  if (const auto plain = number_in<std::int64_t>(text)) return *plain;
  const auto refuse = [&](const char* why) {
    row.refuse(heading, ' ', quoted_value(row[column]), why);
  };
  if (text.empty()) row.refuse(heading, " is missing; give a whole number, or remove the row");
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);

  std::optional<std::string> digits;
  if (const std::size_t mark = text.find_first_of("eE"); mark != std::string_view::npos) {
    const std::size_t skipped = text.substr(mark + 1).starts_with('+') ? 2 : 1;
    if (const auto exponent = number_in<std::size_t>(text.substr(mark + skipped))) {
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
  const auto value = number_in<std::int64_t>((negative ? "-" : "") + *digits);
  if (!value) refuse(" needs more than 64 bits; use a larger unit");
  return *value;
}

}  // namespace fusile::detail

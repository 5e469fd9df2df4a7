#include "fusile/compile/detail/spelling.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace fusile::detail {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const std::size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal =
          std::exchange(row[column], std::min({replaced, row[column] + 1, row[column - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string_view stripped(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string> split_list(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    if (const std::string_view part = stripped(text.substr(0, end)); !part.empty())
      parts.emplace_back(part);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string folded_name(std::string_view name) {
  std::string folded;
  for (const char letter : stripped(name)) {
    if (letter == '_' || letter == '-' || letter == ' ') continue;
    folded += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return folded;
}

std::string_view nearest_name(std::string_view name, std::span<const std::string_view> known) {
  const std::string wanted = folded_name(name);
  const auto distance = [&](std::string_view candidate) {
    const std::string folded = folded_name(candidate);
    // Part of a long name is nearer to it than to a short name that has nothing in common.
    const bool is_part = wanted.size() > 2 && folded.find(wanted) != std::string::npos;
    return std::pair(!is_part, edit_distance(wanted, folded));
  };
  return *std::min_element(known.begin(), known.end(), [&](std::string_view a, std::string_view b) {
    return distance(a) < distance(b);
  });
}

std::optional<Bytes> parse_size(std::string_view text) {
  text = stripped(text);
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const std::string unit = folded_name(text.substr(number.size()));
  Bytes scale = unit.empty() || unit == "b" || unit == "bytes" ? 1 : 0;
  for (const auto& [prefix, size] : {std::pair('k', 1_KiB), {'m', 1_MiB}, {'g', 1_GiB}}) {
    for (const std::string_view rest : {"", "b", "ib"}) {
      if (unit == join_text(prefix, rest)) scale = size;
    }
  }
  const std::optional<double> count = number_in<double>(number);
  if (!count || scale == 0 || *count * double(scale) > double(1024_GiB)) return std::nullopt;
  // Bytes have no fractions, so such a point may be meant to set off thousands.
  if (scale == 1 && number.find('.') != std::string_view::npos && !number.ends_with(".0"))
    return std::nullopt;
  return static_cast<Bytes>(*count * double(scale));
}

}  // namespace fusile::detail

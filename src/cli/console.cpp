#include "console.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <new>

#include "fusile/support/error.hpp"

namespace fusile::cli {
namespace {

void write_line(std::FILE* stream, std::string_view line) {
  show_progress({});
  std::fputs((printable(line) + '\n').c_str(), stream);
  std::fflush(stream);
}

}  // namespace

Exit exit_for(const std::exception& error) {
  const auto* known = dynamic_cast<const Error*>(&error);
  if (known == nullptr) return Exit::failed;
  switch (known->kind()) {
    case ErrorKind::bad_argument:
    case ErrorKind::bad_file:
    case ErrorKind::bad_graph: return Exit::bad_input;
    case ErrorKind::unsupported: return Exit::unsupported;
    default: return Exit::failed;
  }
}

std::string cause_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
}

void print_line(std::string_view line) { write_line(stdout, line); }

void print_table(const Table& rows, std::string_view right_aligned) {
  // A few long names should not push every other row aside.
  constexpr std::size_t widest = 60;
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (row[column].size() <= widest)
        widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      const bool right = column < right_aligned.size() && right_aligned[column] == '>';
      line += right ? fmt::format("{:>{}}  ", row[column], widths[column])
                    : fmt::format("{:<{}}  ", row[column], widths[column]);
    }
    print_line(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void print_message(std::string_view message) { write_line(stderr, join_text("fusile: ", message)); }

void show_progress(std::string_view activity) {
  static const bool on_terminal = isatty(STDERR_FILENO) != 0;
  static bool shown = false;
  if (!on_terminal || (activity.empty() && !shown)) return;
  // A line that wrapped could not be erased.
  constexpr std::size_t longest = 78;
  std::fputs(join_text("\r\x1b[K", printable(activity).substr(0, longest)).c_str(), stderr);
  shown = !activity.empty();
}

std::string counted(std::size_t count, std::string_view noun) {
  return join_text(count, ' ', noun, count == 1 ? "" : "s");
}

std::string with_commas(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : ", ") + word;
  return text;
}

std::string time_text(double milliseconds) {
  return fmt::format("{:.{}f} ms", milliseconds, milliseconds < 1 ? 3 : milliseconds < 100 ? 2 : 0);
}

}  // namespace fusile::cli

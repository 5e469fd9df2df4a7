#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

#include "../support/json.hpp"
#include "fusile/support/text.hpp"

namespace fusile::cli {

using detail::join_text;
using detail::Json;
using detail::printable;

enum class Exit : std::uint8_t { done, failed, bad_input, unsupported };

Exit exit_for(const std::exception& error);
std::string cause_of(const std::exception& error);

/// One line of standard output, whatever characters a model's names bring into it.
void print_line(std::string_view line);
void print(const auto&... parts) { print_line(join_text(parts...)); }

/// Aligns the columns; those that `right_aligned` marks with `>` to the right.
using Table = std::vector<std::vector<std::string>>;
void print_table(const Table& rows, std::string_view right_aligned = {});

/// One line of standard error.
void print_message(std::string_view message);

/// Says on a terminal what is under way, until anything else is printed.
void show_progress(std::string_view activity);

/// "1 node", "2 nodes".
std::string counted(std::size_t count, std::string_view noun);
std::string with_commas(const std::vector<std::string>& words);
std::string time_text(double milliseconds);

class Stopwatch {
 public:
  [[nodiscard]] double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace fusile::cli

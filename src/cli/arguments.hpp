#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fusile::cli {

/// The command line, parsed. Each verb accepts only the flags that it acts on.
struct Arguments {
  std::string verb;
  std::string model;
  bool json = false;

  std::vector<std::pair<std::string, std::int64_t>> dims;
  /// An empty name stands for the only input.
  std::vector<std::pair<std::string, std::vector<std::int64_t>>> shapes;
  std::string inputs_folder;
  std::vector<std::pair<std::string, std::string>> input_files;

  std::vector<std::string> ranges;
  std::vector<std::string> carried;

  std::optional<std::string> target;
  /// Names and values for `set_trait`, and for `sweep`, names and lists of values.
  std::vector<std::pair<std::string, std::string>> traits;
  std::vector<std::pair<std::string, std::string>> varied;
  std::string isa;
  std::optional<int> threads;
  std::vector<std::string> plugins;
  /// Names and values for `set_option`, in their order.
  std::vector<std::pair<std::string, std::string>> options;

  std::string output;  ///< A folder for `run`, and else a file.
  std::vector<std::string> cases;
  std::optional<double> rtol;
  std::optional<double> atol;
  std::optional<int> runs;
  bool profile = false;
  bool paced = false;
  bool listing = false;
  std::string pattern;
  std::optional<std::string> node;
  std::string dot;
  std::string dot_before;
  std::string trace;
  std::string measured;

  std::string buffers;
  std::optional<std::int64_t> capacity;
  std::optional<std::int64_t> steps;
};

/// Nothing if the line only asked for help or the version, which are then printed. Throws
/// `bad_argument`.
std::optional<Arguments> parse_arguments(int count, const char* const* words);

}  // namespace fusile::cli

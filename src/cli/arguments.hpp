#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "../driver/request.hpp"

namespace fusile::cli {

/// The command line, parsed. Each verb accepts only the flags that it acts on.
struct Arguments : driver::Request {
  std::string verb;
  std::string model;
  bool json = false;

  std::vector<std::pair<std::string, std::int64_t>> dims;
  /// An empty name stands for the only input.
  std::vector<std::pair<std::string, std::vector<std::int64_t>>> shapes;
  std::string inputs_folder;
  std::vector<std::pair<std::string, std::string>> input_files;

  /// For `sweep`, traits and lists of their values.
  std::vector<std::pair<std::string, std::string>> varied;

  std::string output;  ///< A folder for `run`, and else a file.
  std::vector<std::string> cases;
  std::optional<double> rtol;
  std::optional<double> atol;
  std::optional<int> runs;
  bool paced = false;
  bool listing = false;
  std::string source_folder;
  bool kernels = false;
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

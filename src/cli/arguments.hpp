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
  std::vector<std::pair<std::string, std::vector<std::int64_t>>> shapes;
  std::string inputs_folder;
  std::vector<std::pair<std::string, std::string>> input_files;

  std::string target = "cpu";
  std::string isa;
  std::optional<int> threads;
  std::optional<int> cores;
  std::optional<std::int64_t> ub_size;
  std::optional<std::int64_t> l2_size;
  bool no_fusion = false;
  bool no_l2 = false;
  bool training = false;
  std::vector<std::string> disabled;

  std::string output;  ///< A folder for `run`, a file for `fuse`.
  std::vector<std::string> cases;
  std::optional<double> rtol;
  std::optional<double> atol;
  std::optional<int> runs;
  bool profile = false;
  bool paced = false;
  bool listing = false;
  std::string pattern;
  std::optional<std::string> node;

  std::string buffers;
  std::optional<std::int64_t> capacity;
  std::optional<std::int64_t> steps;
};

/// Nothing if the line only asked for help or the version, which are then printed. Throws
/// `bad_argument`.
std::optional<Arguments> parse_arguments(int count, const char* const* words);

}  // namespace fusile::cli

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// What the command, the C API, Python and the provider share: all that lies between a user's words
// and the library.
namespace fusile::driver {

inline constexpr int most_threads = 4096;

/// How a model is to be compiled and run, as it was said.
struct Request {
  /// A name, a file or JSON.
  std::optional<std::string> target;
  /// Names and values for `set_trait`.
  std::vector<std::pair<std::string, std::string>> traits;
  std::string isa;
  bool emulate = false;
  std::string schedule;  ///< Of the emulator: `late`, `early`, or empty for the first.
  std::optional<int> threads;
  std::vector<std::string> plugins;
  /// Names and values for `set_option`, in their order.
  std::vector<std::pair<std::string, std::string>> options;
  std::vector<std::string> ranges;
  std::vector<std::string> carried;
  bool profile = false;
};

/// Takes `target`, `threads`, `isa`, `emulate`, `trait.NAME` and the library's options, and
/// `plugin`, `range` and `carry`, which add to those before.
void set(Request& request, std::string_view name, std::string_view value);

}  // namespace fusile::driver

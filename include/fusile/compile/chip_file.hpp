#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "fusile/compile/compile.hpp"

// A chip's traits as text. Names and lists that are read last as long as the process does, as those
// of a traits class would.
namespace fusile {

/// Reads a JSON object whose members are named as the traits are. With `"like": NAME` it starts
/// from that one of `known`, functions and tilers included. Throws `bad_file`.
[[nodiscard]] Target load_chip(const std::filesystem::path& path,
                               std::span<const Target> known = builtin_targets());

/// What `load_chip` reads. A chip with functions of its own is said to be like the one of `known`
/// that has the same.
[[nodiscard]] std::string to_json(const Target& target,
                                  std::span<const Target> known = builtin_targets());

/// Sets one trait, such as `rates.dram_bytes` or `outer_levels.0.size`, from JSON, a size or a bare
/// word. Throws `bad_argument`, and then changes nothing. `compile` checks that the traits agree.
void set_trait(Target& target, std::string_view name, std::string_view value);

}  // namespace fusile

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "fusile/support/random.hpp"

namespace fusile::fuzz {

/// Changes one field of a message and keeps the lengths around it right, as changing bytes seldom
/// does. It knows no schema.
struct Mutation {
  Random random;
  /// Changes `size` bytes in place, and gives their new count, up to `most`.
  std::size_t (*of_bytes)(std::uint8_t* data, std::size_t size, std::size_t most);
  /// If there is one, the change is to take over one of its fields, at the same depth.
  std::string donor;

  std::string of_message(std::string_view message);
  /// Changes the description, and leaves the frame.
  std::string of_program(std::string_view file);

 private:
  std::string crossed(std::string_view message, std::string_view other);
  std::uint64_t of_number(std::uint64_t number);
  std::string of_text(std::string text);
};

}  // namespace fusile::fuzz

#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <type_traits>

namespace fusile::detail {

template <class Part>
std::uint64_t key_word(Part part) {
  if constexpr (std::is_pointer_v<Part>) {
    return reinterpret_cast<std::uintptr_t>(part);
  } else if constexpr (std::is_floating_point_v<Part>) {
    return std::bit_cast<std::uint64_t>(part);
  } else {
    return static_cast<std::uint64_t>(part);
  }
}

/// Appends numbers, enumerators and addresses to the key of a memo, bit for bit.
void add_to_key(std::string& key, auto... parts) {
  const std::array words{key_word(parts)...};
  key.append(reinterpret_cast<const char*>(words.data()), sizeof words);
}

/// Appends a contiguous list of numbers, after its length.
void add_list_to_key(std::string& key, const auto& list) {
  add_to_key(key, list.size());
  key.append(reinterpret_cast<const char*>(list.data()), list.size() * sizeof *list.data());
}

}  // namespace fusile::detail

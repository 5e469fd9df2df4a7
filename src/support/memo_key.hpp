#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <type_traits>
#include <variant>

// Keys of memos and caches. A key is a string, or any other vector of characters, and no two lists
// of parts give the same one.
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

void append_to_key(auto& key, const auto& list) {
  const auto* const first = reinterpret_cast<const char*>(list.data());
  const std::size_t size = list.size() * sizeof *list.data();
  if constexpr (requires { key.append(first, size); }) {
    key.append(first, size);
  } else {
    key.insert(key.end(), first, first + size);
  }
}

/// Appends numbers, enumerators and addresses, bit for bit.
void add_to_key(auto& key, auto... parts) { append_to_key(key, std::array{key_word(parts)...}); }

/// Appends text or a contiguous list of numbers, after its length.
void add_list_to_key(auto& key, const auto& list) {
  add_to_key(key, list.size());
  append_to_key(key, list);
}

/// A graph goes by its address, so whatever is remembered under the key must hold it.
void add_attributes_to_key(auto& key, const auto& attributes) {
  add_to_key(key, attributes.end() - attributes.begin());
  const auto add = [&]<class Value>(const Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      add_to_key(key, value);
    } else if constexpr (requires { value.bytes(); }) {
      add_to_key(key, value.dtype());
      add_list_to_key(key, value.extents());
      add_list_to_key(key, value.bytes());
    } else if constexpr (requires { value.get(); }) {
      add_to_key(key, value.get());
    } else {
      add_list_to_key(key, value);
    }
  };
  for (const auto& [name, attribute] : attributes) {
    add_list_to_key(key, name);
    add_to_key(key, attribute.kind());
    std::visit(add, attribute.value());
  }
}

}  // namespace fusile::detail

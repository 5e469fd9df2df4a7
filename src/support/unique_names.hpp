#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>

#include "fusile/support/text.hpp"

namespace fusile::detail {

/// Hands out each name once.
class UniqueNames {
 public:
  UniqueNames() = default;
  explicit UniqueNames(std::size_t expected) : repeats_(expected) {}

  /// False if the name was taken already.
  bool reserve(std::string name) { return repeats_.try_emplace(std::move(name), 1).second; }

  /// `wanted`, or else the first free one of `wanted_2`, `wanted_3` and so on.
  std::string take(const std::string& wanted) {
    std::string name = wanted;
    while (!reserve(name)) name = join_text(wanted, '_', ++repeats_[wanted]);
    return name;
  }

 private:
  std::unordered_map<std::string, std::size_t> repeats_;
};

}  // namespace fusile::detail

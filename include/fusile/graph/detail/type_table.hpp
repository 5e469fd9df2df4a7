#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "fusile/graph/shape.hpp"

namespace fusile::detail {

/// Interns tensor types, so that a value stores four bytes and equal types share an address.
class TypeTable {
 public:
  [[nodiscard]] const TensorType& operator[](std::uint32_t id) const { return *types_[id]; }

  std::uint32_t intern(const TensorType& type) {
    if (2 * types_.size() >= slots_.size()) grow();
    std::uint32_t& slot = find(type);
    if (slot == empty) {
      slot = static_cast<std::uint32_t>(types_.size());
      types_.push_back(std::make_shared<const TensorType>(type));
    }
    return slot;
  }

 private:
  static constexpr std::uint32_t empty = 0xffffffff;

  static std::uint64_t hash(const TensorType& type) {
    auto mixed = static_cast<std::uint64_t>(type.dtype);
    const auto mix = [&](auto part) {
      mixed = (mixed ^ static_cast<std::uint64_t>(part)) * 0x9e3779b97f4a7c15U;
      mixed ^= mixed >> 29U;
    };
    for (const Dim& dim : type.shape) {
      if (dim.is_static()) {
        mix(dim.value());
      } else {
        mix(std::hash<std::string>()(DimAlgebra::polynomial(dim)->text));
      }
    }
    return mixed;
  }

  std::uint32_t& find(const TensorType& type) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = hash(type) & mask;
    while (slots_[at] != empty && *types_[slots_[at]] != type) at = (at + 1) & mask;
    return slots_[at];
  }

  void grow() {
    slots_.assign(slots_.empty() ? 64 : 2 * slots_.size(), empty);
    for (std::uint32_t id = 0; id < types_.size(); ++id) find(*types_[id]) = id;
  }

  std::vector<std::shared_ptr<const TensorType>> types_;
  std::vector<std::uint32_t> slots_;
};

}  // namespace fusile::detail

#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace fusile::detail {

/// A set of the indices below some limit, which finds the next member in a few steps however far
/// away it is. Each layer has a bit for every word of the layer below that is not zero.
class IndexSet {
 public:
  IndexSet() = default;
  explicit IndexSet(std::size_t limit) {
    do {
      limit = (limit / 64) + 1;
      layers_.emplace_back(limit);
    } while (limit > 1);
  }

  [[nodiscard]] bool contains(std::size_t index) const {
    return ((layers_[0][index / 64] >> (index % 64)) & 1U) != 0;
  }

  void set(std::size_t index, bool member) {
    if (contains(index) == member) return;
    for (auto& layer : layers_) {
      const std::uint64_t bit = std::uint64_t{1} << (index % 64);
      index /= 64;
      layer[index] ^= bit;
      if ((layer[index] & ~bit) != 0) return;
    }
  }

  /// The least member above `index`. @pre There is one.
  [[nodiscard]] std::size_t next(std::size_t index) const {
    std::size_t layer = 0;
    for (; above(layer, index) == 0; ++layer) index /= 64;
    index = (index / 64 * 64) + std::countr_zero(above(layer, index));
    while (layer-- > 0) index = (index * 64) + std::countr_zero(layers_[layer][index]);
    return index;
  }

 private:
  [[nodiscard]] std::uint64_t above(std::size_t layer, std::size_t index) const {
    return layers_[layer][index / 64] & (~std::uint64_t{1} << (index % 64));
  }

  std::vector<std::vector<std::uint64_t>> layers_;
};

}  // namespace fusile::detail

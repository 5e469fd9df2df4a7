#pragma once

#include <cstdint>
#include <iterator>

namespace fusile {

/// SplitMix64. Unlike `<random>`'s distributions, a seed gives the same values everywhere.
class Random {
 public:
  constexpr explicit Random(std::uint64_t seed) : state_(seed) {}

  constexpr std::uint64_t bits() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 30U)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31U);
  }

  /// In [low, high].
  constexpr std::int64_t integer(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }

  /// In [low, high).
  constexpr double real(double low, double high) {
    return low + ((high - low) * static_cast<double>(bits() >> 11U) * 0x1p-53);
  }

  constexpr bool chance(double probability) { return real(0, 1) < probability; }

  constexpr const auto& pick(const auto& choices) { return choices[bits() % std::size(choices)]; }

 private:
  std::uint64_t state_;
};

}  // namespace fusile

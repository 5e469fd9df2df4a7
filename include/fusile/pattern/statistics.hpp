#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace fusile {

/// How often a pattern matched, and how often a match was then applied or accepted.
struct PatternCount {
  std::string name;
  std::size_t matched = 0;
  std::size_t applied = 0;

  friend bool operator==(const PatternCount&, const PatternCount&) = default;
};

namespace pattern {
using fusile::PatternCount;
using Statistics = std::vector<PatternCount>;
}  // namespace pattern

}  // namespace fusile

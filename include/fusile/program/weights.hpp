#pragma once

#include <algorithm>

#include "fusile/program/program.hpp"

namespace fusile {

/// The bytes to upload as the weight region: each weight evaluated, at its offset, and zeros
/// between.
[[nodiscard]] inline Tensor weight_region(const Program& program) {
  Tensor region(DType::uint8, {program.weight_size()});
  std::byte* start = region.mutable_view().data;
  for (const Weight& weight : program.weights()) {
    const Tensor elements = weight.constant.evaluate();
    std::copy(elements.bytes().begin(), elements.bytes().end(), start + weight.offset);
  }
  return region;
}

}  // namespace fusile

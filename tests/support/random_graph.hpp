#pragma once

#include <cstdint>

#include "support/example.hpp"

namespace fusile::test {

struct RandomGraphOptions {
  /// How many layers to add; one may take several nodes.
  int steps = 10;
  /// Multiplies the inputs' extents, other than the batch.
  std::int64_t scale = 1;
};

/// A float32 graph of convolutions, pools, products, norms, attention, reductions and data
/// movement, with shared values, broadcasts and extra outputs. Values stay of about unit size and
/// no step is discontinuous, so any correct order of arithmetic gives nearly the same outputs.
[[nodiscard]] Example random_graph(std::uint64_t seed, const RandomGraphOptions& options = {});

}  // namespace fusile::test

#pragma once

#include "fusile/graph/graph.hpp"

namespace fusile::demo {

/// ResNet-50 as a training framework exports it, batch norms and all, with seeded weights. Its
/// input `image` is [batch, 3, side, side].
[[nodiscard]] Graph resnet50(std::int64_t side = 224);

}  // namespace fusile::demo

#pragma once

#include "support/example.hpp"

namespace fusile::test {

/// Layers on feature maps that are much larger than their filters, as cascades like them: windows
/// of every kind, forks, views and squeeze-and-excite.
inline Example random_network(std::uint64_t seed) {
  Random random(seed);
  ExampleBuilder b(seed);
  ValueId x = b.data({random.chance(0.6) ? 1 : random.integer(2, 3), random.integer(2, 6),
                      random.integer(12, 26), random.integer(5, 9)});
  std::vector<ValueId> outputs;
  const auto same = [&](ValueId from, std::int64_t filters) {
    const std::int64_t reach = random.integer(0, 1);
    return b.conv(from, filters, (2 * reach) + 1, {{"pads", Extents(4, reach)}}, true);
  };
  for (std::int64_t layers = random.integer(3, 6); layers > 0; --layers) {
    const Extents shape = b.extents(x);
    const std::int64_t channels = shape[1];
    const Extents strides{shape[2] > 8 ? random.integer(1, 2) : 1, 1};
    const Extents pads{random.integer(1, 2), 1, random.integer(1, 2), 1};
    switch (random.integer(0, 11)) {
      case 0: x = b.conv(x, random.integer(2, 9), 3, {{"pads", pads}, {"strides", strides}}); break;
      case 1:
        x = b.conv(x, channels, 3,
                   {{"pads", {2, 1, 2, 1}}, {"dilations", {2, 1}}, {"group", channels}});
        break;
      case 2:
        x = b.op("MaxPool", {x}, {{"kernel_shape", {3, 3}}, {"pads", pads}, {"strides", strides}});
        break;
      case 3: x = b.op("Add", {x, same(b.op("Relu", {same(x, 8)}), channels)}); break;
      case 4: x = b.op("Concat", {same(x, 3), same(same(x, 4), 3)}, {{"axis", 1}}); break;
      case 5: x = b.op("Concat", {x, same(x, 3)}, {{"axis", 1}}); break;
      case 6: x = shape[3] > 9 ? x : b.op("DepthToSpace", {same(x, 8)}, {{"blocksize", 2}}); break;
      case 7:
        x = b.op("ConvTranspose", {x, b.weights({channels, 4, 3, 1})},
                 {{"strides", {shape[2] < 20 ? 2 : 1, 1}}});
        break;
      case 8: {
        const ValueId wide = b.op("Relu", {b.conv(x, 16, 1)});
        const ValueId gate = b.op("Sigmoid", {b.conv(b.op("GlobalAveragePool", {wide}), 16, 1)});
        x = b.conv(b.op("Mul", {wide, gate}), 4, 1);
        break;
      }
      case 9:
        x = shape[2] > 6 ? b.slice(same(x, 5), 2, 1, shape[2], random.integer(1, 2)) : x;
        break;
      case 10: x = b.matmul(b.op("Softmax", {b.matmul(x, 12)}), shape[3]); break;
      default: x = outputs.emplace_back(b.conv(x, 6, 1, {{"strides", strides}}));
    }
  }
  outputs.push_back(same(x, 3));
  return b.finish("network", outputs);
}

}  // namespace fusile::test

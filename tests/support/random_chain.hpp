#pragma once

#include "fusile/fusion/patterns.hpp"
#include "fusile/support/random.hpp"
#include "support/example.hpp"

namespace fusile::test {

/// Offers every run of nodes as one kernel.
struct AnyChain : pattern::Scope<"any_chain"> {
  using match = pattern::Region<pattern::AnyOp, 2, 12>;
};

inline pattern::PatternList<Graph> with_any_chain() {
  return builtin_patterns() + pattern::PatternSet<AnyChain>{};
}

/// Windows of windows, forks that meet again, reductions within reductions, and views between them.
class RandomChain {
 public:
  explicit RandomChain(std::uint64_t seed) : random_(seed), b_(seed) {}

  Example make() {
    const bool images = random_.chance(0.6);
    ValueId x = images ? b_.data({draw(1, 2), draw(1, 6), draw(9, 22), draw(7, 14)})
                       : b_.data({draw(1, 2), draw(3, 24), 2 * draw(2, 12)});
    std::vector<ValueId> outputs;
    for (std::int64_t layer = draw(2, 4); layer > 0; --layer) {
      x = images ? on_images(x) : on_rows(x);
      if (random_.chance(0.5)) x = b_.op(random_.chance(0.5) ? "Relu" : "Tanh", {x});
      if (layer == 1 || random_.chance(0.08)) outputs.push_back(x);
    }
    return b_.finish("chain", outputs);
  }

 private:
  std::int64_t draw(std::int64_t least, std::int64_t most) { return random_.integer(least, most); }

  ValueId same_conv(ValueId x, std::int64_t filters, std::int64_t kernel, std::int64_t groups = 1) {
    return b_.conv(x, filters, kernel, {{"pads", Extents(4, kernel / 2)}, {"group", groups}}, true);
  }

  ValueId on_images(ValueId x) {
    const Extents size = b_.extents(x);
    const std::int64_t kernel = draw(1, std::min<std::int64_t>({3, size[2], size[3]}));
    const Attributes window{
        {"kernel_shape", Extents(2, kernel)},
        {"strides", Extents{draw(1, 2), draw(1, 2)}},
        {"pads", Extents{draw(0, kernel - 1), draw(0, kernel - 1), draw(0, kernel - 1), 0}}};
    switch (draw(0, 8)) {
      case 0: return b_.op("MaxPool", {x}, window);
      case 1: return same_conv(x, size[1], 3, size[1]);
      case 2: return b_.op("Add", {x, same_conv(same_conv(x, draw(2, 9), 1), size[1], 3)});
      case 3:
        return b_.op(
            "Mul", {x, b_.op("Sigmoid", {same_conv(b_.op("GlobalAveragePool", {x}), size[1], 1)})});
      case 4:
        return size[2] < 4 ? same_conv(x, 3, 1) : b_.slice(same_conv(x, 4, 3), 2, 1, size[2] - 1);
      case 5: return b_.op("Pad", {x, b_.integers({0, 0, draw(0, 5), 1, 0, 0, draw(0, 5), 0})});
      case 6:
        return b_.transpose(b_.matmul(b_.transpose(x, {0, 2, 3, 1}), draw(2, 6)), {0, 3, 1, 2});
      default: return b_.conv(x, draw(2, 8), kernel, window, true);
    }
  }

  ValueId on_rows(ValueId x) {
    const Extents size = b_.extents(x);
    switch (draw(0, 5)) {
      case 0: return b_.op("Softmax", {x});
      case 1: return b_.over_root_mean(x, {2});
      case 2:
        return b_.op("Add", {x, b_.matmul(b_.op("Relu", {b_.matmul(x, draw(8, 90))}), size[2])});
      case 3: return b_.op("Mul", {b_.op("Sigmoid", {b_.matmul(x, 20)}), b_.matmul(x, 20)});
      case 4: return attention(x);
      default: return b_.matmul(x, draw(2, 40));
    }
  }

  ValueId attention(ValueId x) {
    const Extents size = b_.extents(x);
    const std::int64_t keys = draw(5, 120);
    const ValueId y =
        b_.op("ScaledAttention",
              {b_.reshape(x, {size[0], 1, size[1], size[2]}), b_.data({size[0], 1, keys, size[2]}),
               b_.data({size[0], 1, keys, 6}), b_.data({size[1], keys})});
    return b_.reshape(y, {size[0], size[1], 6});
  }

  Random random_;
  ExampleBuilder b_;
};

}  // namespace fusile::test

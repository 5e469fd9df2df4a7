#include "kernel_check.hpp"

namespace fusile::test {
namespace {

TEST_CASE("matrix products") {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    Dice dice(seed);
    ExampleBuilder b(seed);
    const Extents sizes{dice.roll(1, 30), dice.roll(1, 150), dice.roll(1, 150)};
    const Extents left = joined(dice.rolls(seed % 3, 1, 3), {sizes[0], sizes[1]});
    const ValueId x = seed % 5 == 0 ? b.data(dice.spoiled(left)) : b.data(left);
    const ValueId right = seed % 4 == 0   ? b.data({sizes[1], sizes[2]})
                          : seed % 4 == 1 ? b.transpose(b.weights({sizes[2], sizes[1]}), {1, 0})
                                          : b.weights({sizes[1], sizes[2]});
    ValueId y = b.op("MatMul", {x, right});
    if (dice.coin()) y = b.op("Add", {y, b.weights({sizes[2]})});
    check_kernels(b.finish(detail::join_text("product ", sizes), {with_epilogue(b, dice, y)}),
                  {3e-5});
  }
}

TEST_CASE("batches of products broadcast, and take transposed operands") {
  ExampleBuilder b;
  const ValueId left = b.transpose(b.data({2, 1, 45, 7}), {0, 1, 3, 2});
  const ValueId right = b.transpose(b.data({3, 70, 45}), {0, 2, 1});
  check_kernels(b.finish("batches", {b.op("MatMul", {left, right}),
                                     b.op("MatMul", {b.data({45}), b.weights({45, 33})})}));
}

TEST_CASE("a weight serves a product, its transpose and another reader") {
  ExampleBuilder b;
  const ValueId weights = b.weights({70, 70});
  const ValueId x = b.data({70, 70});
  check_kernels(b.finish(
      "shared", {b.op("MatMul", {x, weights}), b.op("MatMul", {x, b.transpose(weights, {1, 0})}),
                 b.op("Mul", {x, weights})}));
}

TEST_CASE("attention") {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    ExampleBuilder b(seed);
    const std::int64_t key_heads = dice.roll(1, 2);
    const std::int64_t heads = key_heads * dice.roll(1, 3);
    const Extents sizes = dice.rolls(4, 1, 70);  // Queries, keys, depth and width.
    const ValueId q = b.data({2, heads, sizes[0], sizes[2]});
    const ValueId k = b.transpose(b.data({2, sizes[1], key_heads, sizes[2]}), {0, 2, 1, 3});
    const ValueId v = b.data({2, key_heads, sizes[1], sizes[3]});
    const ValueId mask = dice.coin() ? b.data({2, 1, sizes[0], sizes[1]}) : ValueId::none;
    check_kernels(b.finish(detail::join_text("attention ", sizes),
                           {b.op("ScaledAttention", {q, k, v, mask}, {{"scale", 0.2}})}));
  }
}

TEST_CASE("attention over rows that are wholly masked") {
  for (const double fill : {-inf, -3.4e38}) {
    for (const int zero_nan_rows : {0, 1}) {
      ExampleBuilder b;
      std::vector<double> mask(std::size_t{3} * 21, 0.0);
      std::fill_n(mask.begin(), 30, fill);
      const ValueId y = b.op("ScaledAttention",
                             {b.data({1, 2, 3, 8}), b.data({1, 2, 21, 8}), b.data({1, 2, 21, 5}),
                              b.data(Tensor(DType::float32, {3, 21}, mask))},
                             {{"zero_nan_rows", zero_nan_rows}});
      check_kernels(b.finish("masked", {y}));
    }
  }
}

}  // namespace
}  // namespace fusile::test

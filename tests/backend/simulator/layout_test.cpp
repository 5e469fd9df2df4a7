#include <numeric>

#include "fusile/program/weights.hpp"
#include "support/hazards.hpp"
#include "support/targets.hpp"

namespace fusile::test {
namespace {

struct Cube : RichChip {
  static constexpr Bytes ub_size = 32_KiB;
  static constexpr Bytes l1_size = 64_KiB;
  static constexpr Bytes l0c_size = 16_KiB;
  static constexpr Bytes l2_size = 1_MiB;
  static constexpr Layouts layouts{named_layouts::nc1hwc0, named_layouts::fractal_z,
                                   named_layouts::fractal_nz, named_layouts::fractal_nz};
};

std::string kernels_on_cube(const Example& example) {
  const Program program = plan<Cube>(example);
  check_simulates(example, program);
  return kernel_list(program);
}

}  // namespace

TEST_CASE("elements lie where NC1HWC0 and the fractal layouts put them") {
  ExampleBuilder b;
  std::vector<double> counting(std::size_t{20} * 18 * 2);
  std::iota(counting.begin(), counting.end(), 1);
  const ValueId filters = b.constant(Tensor(DType::float32, {20, 18, 1, 2}, counting));
  const Program program =
      plan<Cube>(b.finish("conv", {b.op("Conv", {b.data({1, 18, 3, 5}), filters})}));
  const Task& conv = program.tasks()[1];
  CHECK(program.tasks()[2].name == conv.name + "/copy");
  const Argument& result = conv.arguments.back();
  // [N, C1, H, W, C0] = [1, 2, 3, 4, 16]
  CHECK(result.offset_of({0, 17, 2, 3}) == 4 * ((((1 * 3) + 2) * 4 + 3) * 16 + 1));

  // [I1, H, W, O1, O0, I0] = [2, 1, 2, 2, 16, 16], with zeros beyond the channels.
  REQUIRE(program.weights().size() == 1);
  const std::vector<double> stored = program.weights()[0].constant.evaluate().values<double>();
  REQUIRE(stored.size() == 2048);
  CHECK(stored[((((1 * 2) + 1) * 2 + 1) * 16 + 3) * 16 + 1] == 1 + ((19 * 18 + 17) * 2) + 1);
  CHECK(std::count(stored.begin(), stored.end(), 0.0) == 2048 - 720);
  CHECK(weight_region(program).bytes().size() == 8192);

  const Program product = plan<Cube>(b.finish("product", {b.matmul(b.data({40, 24}), 20)}));
  // [C1, R1, R0, C0] = [2, 3, 16, 16]
  CHECK(product.tasks()[1].arguments.back().offset_of({33, 18}) ==
        4 * ((((1 * 3) + 2) * 16 + 1) * 16 + 2));
}

TEST_CASE("only the graph's own inputs and outputs are converted, once each, and no weight") {
  CHECK(kernels_on_cube(conv_stack(2, 6, 3)) == "Copy Conv+Relu Conv+Relu Conv+Relu Copy");
  CHECK(plan<Cube>(conv_stack(2, 6, 3)).summary().kernels == 3);

  ExampleBuilder b;
  const ValueId x = b.data({1, 5, 6, 6});
  // The softmax takes and gives any layout, and the two convolutions share a conversion.
  const ValueId y = b.op("Softmax", {b.op("Add", {b.conv(x, 7, 1), b.conv(x, 7, 1)})});
  CHECK(kernels_on_cube(b.finish("shared", {b.op("Softmax", {b.conv(y, 3, 1)})})) ==
        "Copy Conv Conv+Add Softmax Conv Softmax");
}

TEST_CASE("a concatenation of whole blocks needs no conversion") {
  const auto joined = [](std::int64_t first) {
    ExampleBuilder b;
    const ValueId x = b.data({1, 4, 5, 5});
    const ValueId both = b.op("Concat", {b.conv(x, first, 1), b.conv(x, 7, 1)}, {{"axis", 1}});
    return kernels_on_cube(b.finish("concat", {b.op("Softmax", {b.conv(both, 3, 1)})}));
  };
  CHECK(joined(16) == "Copy Conv Conv Conv Softmax");
  CHECK(joined(12) == "Copy Conv Copy Conv Copy Copy Conv Softmax");
}

TEST_CASE("a model that is already channels-last is read as it lies") {
  ExampleBuilder b;
  const ValueId y = b.conv(b.transpose(b.data({1, 6, 6, 4}), {0, 3, 1, 2}), 4, 3);
  const Example example = b.finish("nhwc", {b.transpose(y, {0, 2, 3, 1})});
  Target target = target_of<TinyChip>;
  target.layouts.feature_maps = "NHWC";
  CHECK(kernel_list(plan_for(target, example)) == "Conv");
  check_simulates(example, plan_for(target, example));
}

TEST_CASE("the simulator holds operators to their layouts") {
  Target lax = target_of<Cube>;
  lax.layouts = {};
  for (const Example& example : {small_cnn(), transformer_layer()})
    CHECK(mentions(fault_unless_planned_for(target_of<Cube>, lax, example),
                   "is not in the layout that"));
}

TEST_CASE("hazards stay right in blocked layouts") {
  Target target = target_of<RichChip>;
  target.layouts = {"NCHW4c", "IHWO2o4i", "CR2r4c", "RC2c4r"};
  for (const Example& example : hazards(2)) {
    CAPTURE(example.name);
    check_simulates(example, plan_for(target, example));
  }
}

}  // namespace fusile::test

#include "kernel_check.hpp"

namespace fusile::test {
namespace {

/// Both signs of every order of magnitude that matters, a fine sweep, and what is not finite.
Tensor awkward_values() {
  std::vector<double> values{0.0, -0.0, inf, -inf, not_a_number, 3e38, -3e38, 88.5, -88.5, 89.5};
  for (int power = -12; power < 12; ++power) {
    values.push_back(1.7 * std::pow(10.0, power));
    values.push_back(-values.back());
  }
  for (int step = -400; step <= 400; ++step) values.push_back(step * 0.0237);
  return {DType::float32, {std::ssize(values)}, values};
}

TEST_CASE("a rotary embedding of rows of two") {
  ExampleBuilder b;
  const ValueId x = b.data({2, 3, 21, 2});
  check_kernels(b.finish("pairs", {b.op("Rotary", {x, b.data({3, 21, 2}), b.data({21, 2})}),
                                   b.op("Rotary", {x, b.data({3, 1, 2}), b.data({21, 2})})}));
}

TEST_CASE("functions of one operand are right for each element") {
  for (const std::string_view name :
       {"Neg", "Abs", "Sqrt", "Reciprocal", "Exp", "Erf", "Tanh", "Sigmoid", "HardSigmoid",
        "HardSwish", "Relu", "LeakyRelu", "Swish", "Gelu"}) {
    ExampleBuilder b;
    check_kernels(b.finish(std::string(name), {b.op(name, {b.data(awkward_values())})}),
                  reference::Tolerance::per_element(2e-5, 4e-7));
  }
  ExampleBuilder b;
  const ValueId x = b.data(awkward_values());
  check_kernels(b.finish("variants", {b.op("Gelu", {x}, {{"approximate", "tanh"}}),
                                      b.op("Swish", {x}, {{"alpha", 1.702}}), b.with("Pow", x, 2),
                                      b.op("Clip", {x, b.scalar(2), b.scalar(1)})}),
                reference::Tolerance::per_element(2e-5, 4e-7));
}

TEST_CASE("functions of two operands broadcast, in any layout") {
  Dice dice(5);
  for (const std::string_view name : {"Add", "Sub", "Mul", "Div", "Min", "Max", "PRelu", "Pow"}) {
    for (int trial = 0; trial < 3; ++trial) {
      ExampleBuilder b;
      const Extents shape{dice.roll(1, 5), dice.roll(1, 20), dice.roll(3, 40)};
      Extents other = shape;
      for (std::int64_t& extent : other) extent = dice.coin() ? extent : 1;
      const ValueId x = trial == 0 ? b.transpose(b.data({shape[2], shape[0], shape[1]}), {1, 2, 0})
                                   : b.data(dice.spoiled(shape));
      check_kernels(
          b.finish(detail::join_text(name, shape, other), {b.op(name, {x, b.data(other)})}),
          reference::Tolerance::per_element(1e-6, 0));
    }
  }
}

TEST_CASE("chains of elementwise steps") {
  ExampleBuilder b;
  const ValueId x = b.batch_norm(b.data({2, 21, 5, 7}));
  const ValueId y = b.op("SwiGLU", {b.op("Relu", {x}), b.data({2, 21, 5, 7})});
  check_kernels(b.finish("chain", {y, b.conv(b.op("Relu", {b.batch_norm(y)}), 9, 1)}));
}

TEST_CASE("softmax, normalisation and rotation along rows of any length") {
  for (const std::int64_t length : {2, 6, 16, 38, 130, 2500}) {
    Dice dice(length);
    ExampleBuilder b;
    const ValueId x = b.data({2, 3, length}, -20, 20);
    const ValueId spoiled = b.data(dice.spoiled({5, length}));
    const ValueId far = b.data({4, length}, 1000, 1001);
    const ValueId scale = b.weights({length});
    check_kernels(b.finish(detail::join_text("rows of ", length),
                           {b.op("Softmax", {x}), b.op("Softmax", {x}, {{"axis", 1}}),
                            b.op("Softmax", {spoiled}), b.op("LogSoftmax", {x}),
                            b.op("LogSoftmax", {spoiled}), b.op("RMSNormalization", {x, scale}),
                            b.op("LayerNormalization", {far, scale, b.weights({length})}),
                            b.op("LayerNormalization", {spoiled, scale}),
                            b.op("Rotary", {x, b.data({3, length}), b.data({3, length})})}));
  }
}

TEST_CASE("sums and means over any axes") {
  for (const Shape& axes : {Shape{0}, Shape{1}, Shape{3}, Shape{2, 3}, Shape{0, 2, 3}}) {
    ExampleBuilder b;
    const ValueId x = b.data({3, 37, 9, 21}, 0, 1);
    const ValueId channels_last = b.conv(x, 19, 1);
    check_kernels(
        b.finish(detail::join_text("over ", axes.size(), " axes from ", axes[0].value()),
                 {b.reduce("ReduceSum", x, axes), b.reduce("ReduceMean", channels_last, axes),
                  b.op("GlobalAveragePool", {channels_last})}));
  }
}

TEST_CASE("casts, comparisons, logic and selection") {
  for (const DType dtype : {DType::float32, DType::int32, DType::int64}) {
    ExampleBuilder b;
    const ValueId x = b.data({3, 1, 9}, -3, 3, dtype);
    const ValueId y = b.transpose(b.data({9, 5}, -3, 3, dtype), {1, 0});
    std::vector<ValueId> outputs;
    for (const std::string_view name :
         {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Add", "Sub", "Mul"})
      outputs.push_back(b.op(name, {x, y}));
    const ValueId flags = b.data({5, 1}, 0, 1, DType::boolean);
    for (const std::string_view name : {"And", "Or", "Xor"})
      outputs.push_back(b.op(name, {outputs[1], flags}));
    outputs.push_back(b.op("Not", {flags}));
    outputs.push_back(b.op("Where", {outputs[3], x, y}));
    for (const int code : {1, 6, 7, 9}) {
      for (const ValueId source : {y, flags, b.data(awkward_values())})
        outputs.push_back(b.op("Cast", {source}, {{"to", code}}));
    }
    check_kernels(b.finish(detail::join_text(dtype), outputs), reference::Tolerance::exact());
  }
}

TEST_CASE("any byte but 0 is true") {
  ExampleBuilder b;
  Tensor odd(DType::boolean, {4});
  std::memcpy(odd.mutable_view().data, "\xff\x02\x00\x01", 4);
  const ValueId x = b.data(odd);
  const ValueId yes = b.data(Tensor(DType::boolean, {4}, std::vector(4, 1.0)));
  check_kernels(b.finish("odd flags", {b.op("Where", {x, b.data({4}), b.data({4})}),
                                       b.op("And", {x, yes}), b.op("Equal", {x, yes}),
                                       b.op("Not", {x}), b.op("Cast", {x}, {{"to", 1}})}),
                reference::Tolerance::exact());
}

TEST_CASE("gathers") {
  ExampleBuilder b;
  const ValueId x = b.transpose(b.data({6, 40, 7}), {0, 2, 1});
  const ValueId flags = b.data({6, 9}, 0, 1, DType::boolean);
  const ValueId pairs = b.data({3, 50, 2}, -6, 6, DType::int64);
  check_kernels(
      b.finish(
          "gathers",
          {b.op("Gather", {b.weights({50, 33}), b.data({2, 70}, -50, 50, DType::int64)}),
           b.op("Gather", {x, b.data({4, 3}, -7, 7, DType::int32)}, {{"axis", 1}}),
           b.op("Gather", {x, b.data({}, 0, 40, DType::int64)}, {{"axis", -1}}),
           b.op("GatherElements", {x, b.data({5, 30, 40}, -7, 7, DType::int64)}, {{"axis", 1}}),
           b.op("OneHot", {b.data({9, 30}, -45, 45, DType::int64), b.integers({37}), b.data({2})},
                {{"axis", 1}}),
           b.op("GatherND", {x, pairs}), b.op("GatherND", {flags, pairs})}),
      reference::Tolerance::exact());
}

TEST_CASE("an index out of range is an error") {
  ExampleBuilder b;
  const Example example =
      b.finish("beyond", {b.op("Gather", {b.weights({5, 3}), b.data({4}, 5, 6, DType::int64)})});
  CHECK_THROWS_WITH_AS(cpu::Executor(compile("cpu", example.graph)).run(example.inputs),
                       doctest::Contains("index 5 is out of range"), Error);
}

TEST_CASE("very wide windows") {
  ExampleBuilder b;
  const ValueId x = b.data({1, 20, 90});
  const Attributes window{{"kernel_shape", Extents{41}}, {"pads", {20, 20}}};
  check_kernels(b.finish("wide", {b.op("AveragePool", {x}, window),
                                  b.op("Conv", {x, b.weights({9, 20, 41})}, window)}));
}

TEST_CASE("resizing") {
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    ExampleBuilder b;
    const auto resize = [&](const Extents& from, const Shape& to, const char* grid) {
      return b.op("Resize", {b.data(from), ValueId::none, ValueId::none, b.integers(to)},
                  {{"mode", mode}, {"coordinate_transformation_mode", grid}});
    };
    check_kernels(b.finish(mode, {resize({2, 19, 5, 7}, {2, 19, 10, 14}, "half_pixel"),
                                  resize({1, 3, 9, 11}, {1, 3, 4, 17}, "align_corners"),
                                  resize({1, 9, 13}, {1, 9, 30}, "asymmetric"),
                                  resize({1, 2, 3, 4, 5}, {1, 2, 5, 4, 3}, "half_pixel")}));
  }
}

}  // namespace
}  // namespace fusile::test

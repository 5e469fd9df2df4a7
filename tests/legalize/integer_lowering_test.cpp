// Float operators between quantisations, on chips that have only integers.
#include <functional>

#include "fusile/backend/reference/run.hpp"
#include "fusile/hardware/ethos.hpp"
#include "fusile/hardware/gemmini.hpp"
#include "support/targets.hpp"

namespace fusile::test {
namespace {

/// Builds with activations of one type, whose grids span a range around zero.
class QuantizedBuilder : public ExampleBuilder {
 public:
  explicit QuantizedBuilder(DType dtype) : dtype_(dtype) {}

  ValueId real_input(const Extents& extents) {
    const double most = steps() / 2;
    const double middle = dtype_ == DType::uint8 ? most : 0;
    return dequantized(data(extents, middle - most, middle + most, dtype_), 4);
  }
  ValueId quantized(ValueId x, double reach) { return convert("QuantizeLinear", x, reach); }
  ValueId dequantized(ValueId x, double reach) { return convert("DequantizeLinear", x, reach); }
  ValueId rounded(ValueId x, double reach = 4) { return dequantized(quantized(x, reach), reach); }

  ValueId filters(const Extents& extents, std::int64_t axis = 0) {
    return op("DequantizeLinear",
              {weights(extents, -127, 127, DType::int8), weights({extents[axis]}, 1e-3, 2e-3)},
              {{"axis", axis}});
  }
  ValueId convolved(ValueId x, Attributes attributes = {}) {
    return op("Conv", {x, filters({6, extents(x)[1], 3, 3})}, std::move(attributes));
  }

 private:
  [[nodiscard]] double steps() const { return size_of(dtype_) == 1 ? 256 : 65536; }

  ValueId convert(std::string_view name, ValueId x, double reach) {
    const double zero = dtype_ == DType::int16 ? 0 : dtype_ == DType::int8 ? -9 : 119;
    return op(name, {x, scalar(2 * reach / steps()), scalar(zero, dtype_)});
  }

  DType dtype_;
};

struct LoweringCase {
  std::string_view name;
  std::function<ValueId(QuantizedBuilder&, ValueId)> build;
  /// How many of its steps are no copy; 0 leaves that open.
  std::size_t steps = 0;
  /// In steps of 16 bits. With bytes, it is always one.
  double wide_tolerance = 1;
};

std::vector<LoweringCase> lowering_cases() {
  using B = QuantizedBuilder;
  const auto resized = [](const char* mode) {
    return [=](B& b, ValueId x) {
      return b.op("Resize", {x, ValueId::none, ValueId::none, b.integers({1, 5, 23, 7})},
                  {{"mode", mode}});
    };
  };
  const auto padded = [](B& b, ValueId x) {
    return b.rounded(b.op("Pad", {x, b.integers({0, 0, 1, 2, 0, 0, 0, 1})}));
  };
  return {
      {"a chain",
       [](B& b, ValueId x) { return b.op("Mul", {x, b.op("Tanh", {b.with("Add", x, 0.5)})}); }, 1,
       32},
      {"gelu", [](B& b, ValueId x) { return b.op("Gelu", {x}); }, 1, 2},
      {"swish",
       [](B& b, ValueId x) { return b.op("Mul", {x, b.rounded(b.op("Sigmoid", {x}), 1)}); }, 0, 2},
      {"rescaling", [](B& /*b*/, ValueId x) { return x; }, 1},
      {"add and clip",
       [](B& b, ValueId x) {
         return b.op("Clip",
                     {b.op("Add", {x, b.real_input({5, 1, 1})}), b.scalar(-1), b.scalar(2)});
       },
       2},
      {"sub", [](B& b, ValueId x) { return b.op("Sub", {b.real_input({11}), x}); }, 1},
      {"mul", [](B& b, ValueId x) { return b.op("Mul", {x, b.real_input({1, 5, 1, 1})}); }, 1},
      {"prelu", [](B& b, ValueId x) { return b.op("PRelu", {x, b.weights({5, 1, 1}, -0.2, 0.2)}); },
       1},
      {"average pool",
       [](B& b, ValueId x) {
         return b.op("AveragePool", {x}, {{"kernel_shape", {3, 2}}, {"pads", {1, 0, 1, 1}}});
       },
       1},
      {"mean", [](B& b, ValueId x) { return b.reduce("ReduceMean", x, {1, 3}); }, 1},
      {"global maximum", [](B& b, ValueId x) { return b.op("GlobalMaxPool", {x}); }, 2},
      {"maximum", [](B& b, ValueId x) { return b.reduce("ReduceMax", x, {1, 2}); }, 2},
      {"softmax", [](B& b, ValueId x) { return b.op("Softmax", {x}, {{"axis", 1}}); }, 1},
      {"linear resize", resized("linear"), 1, 2},
      {"nearest resize", resized("nearest")},
      {"depth to space",
       [](B& b, ValueId x) {
         return b.op("DepthToSpace", {b.slice(x, 1, 0, 4)}, {{"blocksize", 2}});
       }},
      {"concat",
       [](B& b, ValueId x) { return b.op("Concat", {b.op("Relu", {x}), x}, {{"axis", 1}}); }},
      {"split", [](B& b, ValueId x) { return b.op("Sigmoid", {b.split(x, 1, {2, 3})[1]}); }, 1},
      {"reflection and conv",
       [](B& b, ValueId x) {
         return b.convolved(
             b.op("Pad", {x, b.integers({0, 0, 1, 1, 0, 0, 1, 1})}, {{"mode", "reflect"}}));
       },
       2, 2},
      {"pad and conv", [=](B& b, ValueId x) { return b.convolved(padded(b, x)); }, 1, 2},
      {"conv, float bias, relu and pool",
       [](B& b, ValueId x) {
         const ValueId y = b.op("Conv", {x, b.filters({6, 5, 3, 3}), b.weights({6})});
         return b.op("MaxPool", {b.op("Relu", {y})}, {{"kernel_shape", {2, 2}}});
       },
       3, 2},
      {"transposed conv",
       [](B& b, ValueId x) {
         return b.op("ConvTranspose", {x, b.filters({5, 4, 3, 3}, 1), b.weights({4})},
                     {{"strides", {2, 2}}, {"pads", {0, 1, 1, 0}}});
       },
       1, 2},
      {"matmul and bias",
       [](B& b, ValueId x) {
         return b.op("Add", {b.op("MatMul", {x, b.filters({11, 7}, 1)}), b.weights({7})});
       },
       1, 2},
  };
}

/// Gives how many steps the plan has.
std::size_t check_stays_on(const Target& target, const Example& example, double tolerance,
                           const CompileOptions& options = {}) {
  const Program program = plan_for(target, example, options);
  std::size_t steps = 0;
  for (const Task& task : program.tasks()) {
    CHECK(task.fallback_reason == "");
    for (const Instruction& instruction : task.kernel->program.body) {
      const Step* step = std::get_if<Step>(&instruction);
      if (step != nullptr &&
          (step->phase == Step::Phase::whole || step->phase == Step::Phase::finish))
        ++steps;
    }
  }
  const auto as_floats = [](const Tensor& integers) {
    return Tensor(DType::float32, integers.extents(), integers.values<double>());
  };
  CHECK(reference::compare(as_floats(Simulator(program).run(example.inputs)[0].tensor),
                           as_floats(reference::run(example.graph, example.inputs)[0].tensor),
                           reference::Tolerance::per_element(0, tolerance))
            .description == "");
  return steps;
}

}  // namespace

TEST_CASE("each operator between quantisations stays on ethos-u65, within a step") {
  for (const LoweringCase& one : lowering_cases()) {
    for (const DType dtype : {DType::int8, DType::uint8, DType::int16}) {
      INFO(one.name, " of ", detail::join_text(dtype));
      QuantizedBuilder b(dtype);
      const ValueId y = one.build(b, b.real_input({1, 5, 9, 11}));
      const Example example = b.finish("lowered", {b.quantized(y, 5)});
      const std::size_t steps = check_stays_on(target_of<hardware::EthosU65>, example,
                                               size_of(dtype) == 1 ? 1 : one.wide_tolerance);
      if (one.steps != 0) CHECK(steps == one.steps);
    }
  }
}

TEST_CASE("a quantised swish is one table, and a chip's needs are met without fusion too") {
  QuantizedBuilder b(DType::int8);
  const ValueId x = b.rounded(b.convolved(b.real_input({1, 3, 8, 8})));
  const Example example =
      b.finish("swish", {b.quantized(b.op("Mul", {x, b.rounded(b.op("Sigmoid", {x}), 1)}), 5)});
  for (const bool fusion : {true, false})
    CHECK(check_stays_on(target_of<hardware::EthosU65>, example, 1, {.fusion = fusion}) == 2);
}

TEST_CASE("a mean of more than the memory holds is taken in parts, or else by planes") {
  for (const Target& target : {target_of<hardware::EthosU65>, target_of<hardware::Gemmini>}) {
    QuantizedBuilder b(DType::int8);
    const ValueId mean = b.reduce("ReduceMean", b.real_input({1, 230, 230, 2}), {1, 2});
    CHECK(check_stays_on(target, b.finish("mean", {b.quantized(mean, 0.5)}), 1) == 1);
  }
}

TEST_CASE("a function that 513 entries would blur stays in floats") {
  QuantizedBuilder b(DType::int16);
  const Example example = b.finish("floor", {b.quantized(b.op("Floor", {b.real_input({50})}), 4)});
  const Program program = plan_for(target_of<hardware::EthosU65>, example);
  CHECK(program.summary().host_kernels == program.summary().kernels);
}

}  // namespace fusile::test

#include <cmath>
#include <limits>

#include "fusile/backend/cpu/executor.hpp"
#include "fusile/hardware/cpu.hpp"
#include "fusile/legalize/precision.hpp"
#include "support/chips.hpp"
#include "support/random_graph.hpp"

namespace fusile::test {
namespace {

constexpr std::array narrow_modes{Precision::force_fp16, Precision::allow_fp32_to_fp16,
                                  Precision::allow_fp32_to_bf16, Precision::mixed_fp16,
                                  Precision::mixed_bf16};

double share_for(Precision mode) {
  return mode == Precision::mixed_bf16 || mode == Precision::allow_fp32_to_bf16 ? 8e-2 : 1e-2;
}

/// The type that the first step of that operator gives.
DType dtype_of_step(const Program& program, std::string_view op) {
  for (const Task& task : program.tasks()) {
    const TileProgram& code = task.kernel->program;
    for (const Instruction& instruction : code.body) {
      const auto* step = std::get_if<Step>(&instruction);
      if (step != nullptr && step->op->key.name == op)
        return code.buffers[step->outputs.front()].dtype;
    }
  }
  return DType::none;
}

std::string narrow_mismatch(const Example& example, Precision mode) {
  return mismatch(example,
                  Simulator(plan<RichChip>(example, {.precision = mode})).run(example.inputs),
                  share_for(mode));
}

Example classifier() {
  ExampleBuilder b;
  const ValueId hidden = b.op("Tanh", {b.matmul(b.data({4, 16}), 16)});
  return b.finish("classifier", {b.op("Softmax", {b.matmul(hidden, 8)})});
}

TEST_CASE("each precision mode narrows its own operators") {
  using enum DType;
  const Example example = classifier();
  const auto types = [&](const CompileOptions& options) {
    const Program program = plan(example, options);
    CHECK(mismatch(example, Simulator(program).run(example.inputs), share_for(options.precision)) ==
          "");
    return std::array{dtype_of_step(program, "Linear"), dtype_of_step(program, "Tanh"),
                      dtype_of_step(program, "Softmax")};
  };
  using Types = std::array<DType, 3>;
  CHECK(types({}) == Types{float32, float32, float32});
  CHECK(types({.precision = Precision::force_fp16}) == Types{float16, float16, float16});
  CHECK(types({.precision = Precision::allow_fp32_to_fp16}) == Types{float16, float32, float32});
  CHECK(types({.precision = Precision::allow_fp32_to_bf16}) == Types{bfloat16, float32, float32});
  CHECK(types({.precision = Precision::mixed_fp16}) == Types{float16, float16, float32});
  CHECK(types({.precision = Precision::mixed_bf16}) == Types{bfloat16, bfloat16, float32});
  CHECK(types({.precision = Precision::force_fp16, .wide_operators = {"matmul"}}) ==
        Types{float32, float16, float16});
}

TEST_CASE("narrow plans of random graphs stay near the wide results") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    CHECK(narrow_mismatch(random_graph(seed, {.steps = 6}),
                          narrow_modes[seed % narrow_modes.size()]) == "");
  }
}

TEST_CASE("casts cancel between narrow nodes, and the rest join their neighbours") {
  const Example example = conv_stack(1, 8, 3);
  const Program program = plan(example, {.precision = Precision::force_fp16});
  CHECK(kernel_list(program) == "Clip+Cast+Conv+Relu Conv+Relu Conv+Relu+Cast");
  CHECK(program.inputs().front().dtype == DType::float32);
  CHECK(program.outputs().front().dtype == DType::float32);
}

TEST_CASE("narrowing halves the weights' traffic, and reads none of them") {
  int reads = 0;
  ExampleBuilder b;
  const ValueId w = b.constant(Constant::lazy(DType::float32, {128, 128}, [&] {
    ++reads;
    return Tensor(DType::float32, {128, 128});
  }));
  const Example example = b.finish("product", {b.op("MatMul", {b.data({1, 128}), w})});
  const Bytes wide = plan(example).summary().dram_bytes;
  const Bytes narrow = plan(example, {.precision = Precision::force_fp16}).summary().dram_bytes;
  CHECK(narrow < wide * 55 / 100);
  CHECK(reads == 0);
}

TEST_CASE("sums accumulate wide") {
  // A float16 sum of ones would stop at 2048.
  ExampleBuilder b;
  const auto ones = [](const Extents& extents) {
    return Tensor(DType::float32, extents, std::vector(8192, 1.0F));
  };
  const ValueId x = b.data(ones({1, 8192}));
  const Example example = b.finish(
      "sums", {b.op("MatMul", {x, b.constant(ones({8192, 1}))}), b.reduce("ReduceSum", x, {1})});
  const Program program = plan<RichChip>(example, {.precision = Precision::force_fp16});
  CHECK(dtype_of_step(program, "ReduceSum") == DType::float16);
  for (const NamedTensor& output : Simulator(program).run(example.inputs))
    CHECK(output.tensor.values<float>() == std::vector{8192.0F});
}

TEST_CASE("constants saturate, and an epsilon stays above zero") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const auto narrowed = [](const std::vector<float>& values, DType dtype) {
    const Tensor wide(DType::float32, {std::ssize(values)}, values);
    return detail::narrowed_constant(wide, dtype).evaluate().values<float>();
  };
  CHECK(narrowed({3e38F, -3.4e38F, -infinity, -60000, 1e-12F}, DType::float16) ==
        std::vector<float>{65504, -32752, -infinity, -60000, 0});
  CHECK(narrowed({1e-12F}, DType::float16).front() > 0);
  CHECK(std::isfinite(narrowed({std::numeric_limits<float>::lowest()}, DType::bfloat16).front()));
}

TEST_CASE("a mask of the lowest float gives no NaN, as a constant or as an input") {
  constexpr float lowest = std::numeric_limits<float>::lowest();
  for (const bool is_input : {false, true}) {
    ExampleBuilder b;
    const Extents rows{2, 1, 1, 4};
    const ValueId mask =
        is_input ? b.data(Tensor(
                       DType::float32, rows,
                       std::vector<float>{0, 0, lowest, lowest, lowest, lowest, lowest, lowest}))
                 : b.with("Mul",
                          b.data(Tensor(DType::float32, rows, std::vector{0, 0, 1, 1, 1, 1, 1, 1})),
                          lowest);
    // Scores so low that they would take the lowest float16 to minus infinity.
    const ValueId q = b.data({2, 1, 4, 8}, 3, 3.1);
    const ValueId k = b.data({2, 1, 8, 4}, -3.1, -3);
    const ValueId weights = b.op("Softmax", {b.op("Add", {b.op("MatMul", {q, k}), mask})});
    const Example example = b.finish("masked", {b.op("MatMul", {weights, b.data({2, 1, 4, 8})})});
    for (const Precision mode : narrow_modes) {
      const auto outputs =
          Simulator(plan<RichChip>(example, {.precision = mode})).run(example.inputs);
      const std::vector<float> values = outputs.front().tensor.values<float>();
      CHECK(std::all_of(values.begin(), values.end(),
                        [](float value) { return std::abs(value) <= 2.1F; }));
    }
  }
}

TEST_CASE("a number that float16 cannot hold keeps its node wide") {
  ExampleBuilder b;
  const Example example = b.finish("scaled", {b.with("Mul", b.matmul(b.data({2, 8}), 8), 1e6)});
  CHECK(narrow_mismatch(example, Precision::force_fp16) == "");
}

struct NarrowChip : TinyChip {
  static bool supports(const OpInfo& op, const Signature& node) {
    return node.dtype(0) == DType::float16 || op.key.name == "Cast" || op.key.name == "Clip";
  }
};

TEST_CASE("allowing fp16 keeps on the cores what they have only narrow") {
  const Example example = classifier();
  CHECK(plan<NarrowChip>(example).summary().host_kernels == 4);
  const Program program = plan<NarrowChip>(example, {.precision = Precision::allow_fp32_to_fp16});
  CHECK(program.summary().host_kernels == 0);
  CHECK(mismatch(example, Simulator(program).run(example.inputs), 1e-2) == "");
}

TEST_CASE("a mode that narrows nothing says so") {
  const Example example = classifier();
  std::string warning;
  const Program program =
      plan<hardware::Cpu>(example, {.precision = Precision::allow_fp32_to_fp16,
                                    .wide_operators = {"MatMul"},
                                    .on_warning = [&](std::string_view text) { warning = text; }});
  CHECK(warning.starts_with("precision allow_fp32_to_fp16 changes nothing"));
  CHECK(program.summary().host_kernels == 0);
  CHECK(mismatch(example, cpu::Executor(program).run(example.inputs)) == "");
}

}  // namespace
}  // namespace fusile::test

// Requantisation, bit for bit, and the two integer chips.
#include <cmath>

#include "fusile/backend/reference/run.hpp"
#include "fusile/hardware/ethos.hpp"
#include "fusile/hardware/gemmini.hpp"
#include "fusile/hardware/nvdla.hpp"
#include "fusile/ops/requantize.hpp"
#include "support/targets.hpp"

namespace fusile::test {
namespace {

using Scale = Requantization::Scale;
using Rounding = Requantization::Rounding;

/// Quarters from -2.5 to 2.5.
std::string rounded_quarters(Scale scale, Rounding rounding) {
  std::vector<std::int64_t> results;
  for (const std::int32_t sum : {-10, -7, -6, -5, -2, 0, 2, 5, 6, 7, 10})
    results.push_back(requantize(sum, 0.25, 0, DType::int8, {scale, rounding}));
  return detail::join_text(results);
}

/// gemmlowp's two steps, in the terms in which its documentation gives them.
std::int64_t rounded_twice(std::int32_t sum, std::int64_t multiplier, int right_shift) {
  const std::int64_t product = sum * multiplier;
  const std::int64_t half = std::int64_t{1} << 30;
  const std::int64_t high = (product + (product >= 0 ? half : 1 - half)) / (2 * half);
  return std::llround(std::ldexp(static_cast<double>(high), -right_shift));
}

/// Each int8 value, times 1 and plus a bias, scaled by a quarter.
std::vector<std::int64_t> quarters_on(const Target& target, std::int64_t bias) {
  ExampleBuilder b;
  const auto zero = b.scalar(0, DType::int8);
  const ValueId x = b.data(Tensor(DType::int8, {1, 1, 1, 6}, std::vector{-10, -6, -2, 2, 5, 6}));
  const ValueId y =
      b.op("QLinearConv",
           {x, b.scalar(0.5), zero, b.constant(Tensor(DType::int8, {1, 1, 1, 1}, std::vector{1})),
            b.scalar(0.5), zero, b.scalar(1), zero,
            b.constant(Tensor(DType::int32, {1}, std::vector{bias}))});
  const Example example = b.finish("quarters", {y});
  const Program program = plan_for(target, example);
  CHECK(program.summary().host_kernels == 0);
  return Simulator(program).run(example.inputs)[0].tensor.values<std::int64_t>();
}

/// A residual block and a classifier, with quantisation around each operator.
Example quantized_network() {
  ExampleBuilder b;
  const auto quantized = [&](ValueId x, double scale) {
    const ValueId step = b.scalar(scale);
    const ValueId zero = b.scalar(-3, DType::int8);
    return b.op("DequantizeLinear", {b.op("QuantizeLinear", {x, step, zero}), step, zero});
  };
  const auto weights = [&](const Extents& extents, std::int64_t axis) {
    return b.op(
        "DequantizeLinear",
        {b.weights(extents, -127, 127, DType::int8), b.weights({extents[axis]}, 5e-4, 1e-3)},
        {{"axis", axis}});
  };
  const auto conv = [&](ValueId x) {
    return quantized(
        b.op("Conv", {x, weights({20, b.extents(x)[1], 3, 3}, 0)}, {{"pads", {1, 1, 1, 1}}}),
        0.021);
  };
  const ValueId x = conv(quantized(b.data({1, 3, 30, 30}), 0.017));
  const ValueId sum = quantized(b.op("Add", {x, conv(x)}), 0.033);
  const ValueId mean = quantized(b.op("GlobalAveragePool", {sum}), 0.0007);
  const ValueId flat = quantized(b.op("Flatten", {mean}), 0.0007);
  return b.finish("quantized",
                  {sum, quantized(b.op("MatMul", {flat, weights({20, 10}, 1)}), 0.0005)});
}

}  // namespace

TEST_CASE("each rounding, with each form of scale") {
  for (const Scale scale : {Scale::exact, Scale::float32, Scale::fixed_point}) {
    CHECK(rounded_quarters(scale, Rounding::half_even) == "[-2, -2, -2, -1, 0, 0, 0, 1, 2, 2, 2]");
    CHECK(rounded_quarters(scale, Rounding::half_away) == "[-3, -2, -2, -1, -1, 0, 1, 1, 2, 2, 3]");
    CHECK(rounded_quarters(scale, Rounding::half_up) == "[-2, -2, -1, -1, 0, 0, 1, 1, 2, 2, 3]");
    CHECK(rounded_quarters(scale, Rounding::down) == "[-3, -2, -2, -2, -1, 0, 0, 1, 1, 1, 2]");
    CHECK(rounded_quarters(scale, Rounding::toward_zero) ==
          "[-2, -1, -1, -1, 0, 0, 0, 1, 1, 1, 2]");
  }
  // 5 / 4 is first 2.5, which goes to 3, and then 1.5, which goes to 2.
  CHECK(rounded_quarters(Scale::fixed_point, Rounding::twice) ==
        "[-3, -2, -2, -1, -1, 0, 1, 2, 2, 2, 3]");
}

TEST_CASE("rounding twice agrees with gemmlowp's definition") {
  Random random(7);
  for (int trial = 0; trial < 5000; ++trial) {
    const std::int64_t multiplier = random.integer(1 << 30, INT32_MAX);
    const auto shift = static_cast<int>(random.integer(0, 24));
    const auto sum =
        static_cast<std::int32_t>(random.integer(INT32_MIN, INT32_MAX) >> random.integer(0, 28));
    const double scale = std::ldexp(static_cast<double>(multiplier), -31 - shift);
    REQUIRE(requantize(sum, scale, 0, DType::int32, {Scale::fixed_point, Rounding::twice}) ==
            rounded_twice(sum, multiplier, shift));
  }
}

TEST_CASE("a scale's form shows in the last bit") {
  CHECK(to_fixed_point(0.1) == FixedPoint{1717986918, 34});
  CHECK(to_fixed_point(3, 15) == FixedPoint{24576, 13});
  CHECK(to_fixed_point(1 - 1e-12) == FixedPoint{1 << 30, 30});
  CHECK(mentions(failure(ErrorKind::bad_argument, [] { return to_fixed_point(HUGE_VAL); }),
                 "has no fixed-point form"));
  // 2^24 + 1 is no float32, and without its last bit the quotient is a tie.
  constexpr std::int32_t sum = (1 << 24) + 1;
  CHECK(requantize(sum, std::ldexp(1, -25), 0, DType::int8, {}) == 1);
  CHECK(requantize(sum, std::ldexp(1, -25), 0, DType::int8, {Scale::float32}) == 0);
  // In four bits, a tenth is 13 / 128.
  CHECK(requantize(1000, 0.1, 0, DType::int8,
                   {.scale = Scale::fixed_point, .multiplier_bits = 4}) == 102);
}

TEST_CASE("results saturate after the zero point, whatever the scale") {
  const Requantization symmetric{.saturation = Requantization::Saturation::symmetric};
  CHECK(requantize(-125, 1, -5, DType::int8, {}) == -128);
  CHECK(requantize(-125, 1, -5, DType::int8, symmetric) == -127);
  CHECK(requantize(-200, 1, 100, DType::uint8, symmetric) == 0);
  CHECK(requantize(200, 1, 100, DType::uint8, {}) == 255);
  for (const Scale scale : {Scale::exact, Scale::float32, Scale::fixed_point}) {
    CHECK(requantize(INT32_MAX, 1e30, 0, DType::int16, {scale}) == INT16_MAX);
    CHECK(requantize(INT32_MIN, 1e30, 0, DType::int32, {scale}) == INT32_MIN);
    CHECK(requantize(INT32_MIN, 1e-30, 7, DType::int8, {scale}) == 7);
    CHECK(requantize(INT32_MIN, 1e-30, 7, DType::int8, {scale, Rounding::down}) == 6);
  }
}

TEST_CASE("the simulator rounds as each chip does") {
  using Values = std::vector<std::int64_t>;
  CHECK(quarters_on(target_of<hardware::Gemmini>, 0) == Values{-2, -2, 0, 0, 1, 2});
  CHECK(quarters_on(target_of<hardware::EthosU65>, 0) == Values{-3, -2, -1, 1, 2, 2});
  CHECK(quarters_on(target_of<hardware::EthosU65>, 504) == Values{124, 125, 126, 127, 127, 127});
  Target truncating = target_of<TinyChip>;
  truncating.requantization = {.rounding = Rounding::down,
                               .saturation = Requantization::Saturation::symmetric};
  CHECK(quarters_on(truncating, -504) == Values{-127, -127, -127, -126, -125, -125});
}

TEST_CASE("on the integer chips, a quantised network leaves only its two ends to the host") {
  const Example example = quantized_network();
  const auto expected = reference::run(example.graph, example.inputs);
  for (const Target& target : {target_of<hardware::Gemmini>, target_of<hardware::EthosU65>}) {
    CAPTURE(target.name);
    const Program program = plan_for(target, example);
    for (const Task& task : program.tasks()) {
      const bool converts = task.kernel->signature.find("uantizeLinear_") != std::string::npos;
      CHECK((task.kernel->kind == KernelKind::host) == converts);
    }
    CHECK(program.summary().host_kernels == 3);
    Simulator simulator(program);
    const auto outputs = simulator.run(example.inputs);
    CHECK(simulator.counted_dram_bytes() == program.summary().dram_bytes);
    // Each within a step of its own quantisation.
    for (const auto& [index, step] : {std::pair(0, 0.033), std::pair(1, 0.0005)}) {
      CHECK(reference::compare(outputs[index].tensor, expected[index].tensor,
                               reference::Tolerance::per_element(0, step * 1.01))
                .description == "");
    }
  }
}

TEST_CASE("on nvdla, a quantised network has its products and sums on the device, and is right") {
  const Example example = quantized_network();
  const Program program = plan_for(target_of<hardware::Nvdla>, example);
  for (const Task& task : program.tasks()) {
    // Its pool is of 30 x 30, which is too wide.
    const std::string& code = task.kernel->signature;
    if (code.starts_with("QLinear"))
      CHECK(runs_on_cores(task.kernel->kind) == (code.find("Pool") == std::string::npos));
  }
  const auto outputs = Simulator(program).run(example.inputs);
  CHECK(reference::compare(outputs[0].tensor,
                           reference::run(example.graph, example.inputs)[0].tensor,
                           reference::Tolerance::per_element(0, 0.033 * 1.01))
            .description == "");
}

TEST_CASE("on the integer chips, a float model falls to the host, says so, and is right") {
  const Example example = small_cnn();
  for (const Target& target : {target_of<hardware::Gemmini>, target_of<hardware::EthosU65>}) {
    const Program program = plan_for(target, example);
    check_simulates(example, program);
    CHECK(program.summary().host_kernels == program.summary().kernels);
    CHECK(program.tasks()[0].fallback_reason == detail::join_text(target.name, " has no Conv"));
  }
}

}  // namespace fusile::test

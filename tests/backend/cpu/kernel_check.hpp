#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <limits>

#include "fusile/backend/cpu/executor.hpp"
#include "fusile/backend/cpu/machine.hpp"
#include "fusile/backend/reference/compare.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/compile/compile.hpp"
#include "support/example.hpp"

namespace fusile::test {

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// How often `operator new` has been called, by any thread.
[[nodiscard]] std::size_t allocation_count();

inline Example small_network() {
  ExampleBuilder b;
  const ValueId x = b.op("Relu", {b.conv(b.data({2, 3, 17, 17}), 24, 3, {}, true)});
  const ValueId y = b.op("Add", {x, b.conv(x, 24, 3, {{"pads", Extents(4, 1)}})});
  return b.finish("network", {b.matmul(b.reshape(b.op("GlobalAveragePool", {y}), {2, 24}), 10)});
}

/// The caller's side of `run_into`.
struct Buffers {
  Buffers(const Program& program, std::span<const NamedTensor> given) {
    for (const Port& port : program.inputs())
      inputs.push_back(find_tensor(given, port.name)->view());
    for (const Port& port : program.outputs())
      results.push_back({port.name, Tensor(port.dtype, port.extents)});
    for (NamedTensor& result : results) outputs.push_back(result.tensor.mutable_view());
  }

  std::vector<TensorView> inputs;
  std::vector<NamedTensor> results;
  std::vector<MutableTensorView> outputs;
};

inline std::size_t allocations_of_warm_run(cpu::Executor& executor, const Example& example) {
  Buffers buffers(executor.program(), example.inputs);
  const std::size_t before = allocation_count();
  executor.run_into(buffers.inputs, buffers.outputs);
  return allocation_count() - before;
}

/// Runs the example whole on one thread, and in tiny tiles on three, with each instruction set.
/// Every run must agree with the reference backend, no kernel may fall back to it, and none may
/// allocate once it is warm.
inline void check_kernels(const Example& example,
                          const reference::Tolerance& tolerance = {1e-5, 0, 1e-6}) {
  const std::vector<NamedTensor> expected = reference::run(example.graph, example.inputs);
  for (const auto& [cores, ub_size] : {std::pair{1, 512_KiB}, std::pair{3, 2_KiB}}) {
    const Program program = compile("cpu", example.graph, {.cores = cores, .ub_size = ub_size});
    CHECK_MESSAGE(program.summary().host_kernels == 0, example.name);
    for (const std::string_view name : cpu::instruction_sets()) {
      cpu::Executor executor(program, {.instruction_set = std::string(name)});
      const std::vector<NamedTensor> outputs = executor.run(example.inputs);
      CHECK_MESSAGE(allocations_of_warm_run(executor, example) == 0, example.name);
      REQUIRE(outputs.size() == expected.size());
      for (std::size_t index = 0; index < outputs.size(); ++index) {
        const reference::Comparison comparison =
            reference::compare(outputs[index].tensor, expected[index].tensor, tolerance);
        CHECK_MESSAGE(comparison.matches,
                      detail::join_text(example.name, ", output ", index, ", ", name, ", ", cores,
                                        " cores: ", comparison.description));
      }
    }
  }
}

/// Seeded choices.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  /// From `low` to `high`, both included.
  std::int64_t roll(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_.real(0, static_cast<double>(high - low + 1)));
  }
  bool coin() { return roll(0, 1) == 1; }
  Extents rolls(std::size_t count, std::int64_t low, std::int64_t high) {
    Extents values(count);
    for (std::int64_t& value : values) value = roll(low, high);
    return values;
  }

  /// Ordinary values, but for one NaN and one infinity of each sign.
  Tensor spoiled(const Extents& extents) {
    std::vector<double> values = random_tensor(random_, DType::float32, extents).values<double>();
    for (const double odd : {not_a_number, inf, -inf})
      values[roll(0, std::ssize(values) - 1)] = odd;
    return {DType::float32, extents, values};
  }

 private:
  Random random_;
};

inline Extents joined(Extents first, const Extents& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

/// One of the endings that a product's kernel does in registers, or another, or none.
inline ValueId with_epilogue(ExampleBuilder& b, Dice& dice, ValueId x) {
  if (dice.coin()) x = b.op("Add", {x, b.data(b.extents(x))});
  switch (dice.roll(0, 3)) {
    case 0: return b.op("Relu", {x});
    case 1: return b.op("Clip", {x, b.scalar(-0.5), b.scalar(0.75)});
    case 2: return b.op("Swish", {x});
    default: return x;
  }
}

}  // namespace fusile::test

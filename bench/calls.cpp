// Times small single operators: a warm call, and the first call with a new shape.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "fusile/compile/operator_compiler.hpp"

namespace {

using namespace fusile;

/// In microseconds, of `work(round)`.
double median_time(int rounds, const auto& work) {
  std::vector<double> times;
  for (int round = 0; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    work(round);
    times.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
            .count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

/// Every call is waited for. The operands are [rows, 16].
void time_operator(std::string_view name, std::size_t operand_count) {
  constexpr int shapes = 60;
  constexpr int calls = 1000;
  const std::vector<float> x(std::size_t{16} * (shapes + 2), 1);
  std::vector<float> y(x.size());
  const OperatorCompiler compiler;
  const CompiledOperator ranged = compiler.compile(
      {std::string(name), std::vector<OperandDescription>(
                              operand_count, {DType::float32, {Dim::symbol("rows"), 16}})});
  Stream stream;
  for (const bool by_name : {true, false}) {
    const auto call = [&](std::int64_t rows) {
      const std::array<std::int64_t, 2> extents{rows, 16};
      const InputRef input{x.data(), DType::float32, extents};
      const std::array inputs{input, input};
      const OutputRef output{y.data(), DType::float32, extents};
      if (by_name) compiler.execute(stream, name, {inputs.data(), operand_count}, {&output, 1});
      if (!by_name) ranged.launch(stream, {inputs.data(), operand_count}, {&output, 1});
      stream.wait();
    };
    const double warm = median_time(101, [&](int) {
      for (int index = 0; index < calls; ++index) call(1);
    });
    const double fresh = median_time(shapes, [&](int round) { call(round + 2); });
    fmt::print("{:8} {:10} warm, 16 elements {:6.2f} us    new shape {:6.1f} us\n", name,
               by_name ? "by name" : "for ranges", warm / calls, fresh);
  }
}

}  // namespace

int main() {
  time_operator("Add", 2);
  time_operator("Sigmoid", 1);
  time_operator("Softmax", 1);
}

// Times single operators, and with a model, how soon it is ready with and without the cache.
//
//     bench_runtime [MODEL.onnx CACHE_FOLDER]
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "fusile/compile/operator_compiler.hpp"
#include "fusile/onnx/load.hpp"
#include "fusile/runtime/session.hpp"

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

/// From opening the file to a session that is ready to run, with each symbolic dimension 1.
void time_readiness(const char* model, const char* folder) {
  const auto ready = [&](CacheMode mode) {
    const Graph graph = onnx::load(model);
    CompileOptions options{.cache_mode = mode, .cache_dir = folder};
    for (const ValueId input : graph.inputs()) {
      for (const Dim& dim : graph.type(input).shape) {
        if (const auto symbol = dim.symbol_name()) options.bindings.dims.emplace_back(*symbol, 1);
      }
    }
    const CachedProgram compiled = compile_cached("cpu", graph, options);
    return std::pair(compiled.outcome, Session(compiled.program, {.weights = compiled.weights}));
  };
  for (const CacheMode mode : {CacheMode::off, CacheMode::force, CacheMode::on}) {
    std::vector<double> times(mode == CacheMode::force ? 1 : 11);
    CacheOutcome outcome = CacheOutcome::off;
    for (double& time : times) {
      std::optional<std::pair<CacheOutcome, Session>> made;  // Freeing it is not timed.
      time = median_time(1, [&](int) { made = ready(mode); }) / 1000;
      outcome = made->first;
    }
    std::sort(times.begin(), times.end());
    fmt::print("cache {:4} ready in {:6.1f} ms, at best {:6.1f}\n", to_string(outcome),
               times[times.size() / 2], times.front());
  }
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 1 && count != 3)
    throw Error(ErrorKind::bad_argument, "give a model and a folder, or nothing");
  time_operator("Add", 2);
  time_operator("Sigmoid", 1);
  time_operator("Softmax", 1);
  if (count == 3) time_readiness(arguments[1], arguments[2]);
  return 0;
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}

// `./dev demo`: compiles a model with and without fusion, and times both on this machine.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <span>

#include "fusile/backend/cpu/executor.hpp"
#include "fusile/backend/reference/compare.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/hardware/ascend.hpp"
#include "fusile/hardware/cpu.hpp"
#include "fusile/onnx/load.hpp"
#include "resnet.hpp"

namespace fusile::demo {
namespace {

/// Seeded inputs. A free first axis is 1 and any other 64; integers are 1, which suits tokens and
/// masks.
std::vector<NamedTensor> make_inputs(const Graph& graph) {
  Random random(1);
  DimValues dims;
  std::vector<NamedTensor> inputs;
  for (const ValueId input : graph.inputs()) {
    if (graph.fallback(input) != nullptr) continue;
    const auto& [dtype, shape] = graph.type(input);
    Extents extents;
    for (const Dim& dim : shape) {
      for (const std::string& symbol : substitute(dim, dims).symbols())
        dims.emplace_back(symbol, extents.empty() ? 1 : 64);
      extents.push_back(substitute(dim, dims).value());
    }
    inputs.push_back({std::string(graph.name(input)),
                      is_float(dtype) ? random_tensor(random, dtype, extents, 0, 1)
                                      : random_tensor(random, dtype, extents, 1, 1)});
    if (inputs.size() <= 4)
      fmt::print("  input {}: {}\n", detail::printable(graph.name(input)),
                 to_string(inputs.back().tensor.type()));
  }
  return inputs;
}

struct Contender {
  Program program;
  cpu::Executor executor{program};
  std::vector<NamedTensor> outputs;
  std::vector<double> milliseconds;

  void run(std::span<const NamedTensor> inputs) {
    const auto start = std::chrono::steady_clock::now();
    outputs = executor.run(inputs);
    milliseconds.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count());
  }

  [[nodiscard]] double fastest() const {
    return *std::min_element(milliseconds.begin(), milliseconds.end());
  }
};

void show_traffic(const Graph& graph, const CompileOptions& fused, CompileOptions plain) {
  plain.l2 = false;
  const auto traffic = [&](const CompileOptions& options) {
    return detail::size_text(compile<hardware::Ascend910>(graph, options).summary().dram_bytes);
  };
  try {
    fmt::print("Planned off-chip traffic on ascend910: {} fused and kept in L2, {} with neither.\n",
               traffic(fused), traffic(plain));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::does_not_fit) throw;
    fmt::print("It does not fit ascend910: {}\n", error.what());
  }
}

bool show(const Graph& graph) {
  CompileOptions options{.bindings = {.inputs = make_inputs(graph)}};
  CompileOptions unfused = options;
  unfused.fusion = false;
  Contender fused{compile<hardware::Cpu>(graph, options)};
  Contender plain{compile<hardware::Cpu>(graph, unfused)};
  fmt::print("\nWhat fused, of {} nodes:\n", fused.program.summary().nodes);
  for (const PatternCount& count : fused.program.summary().patterns) {
    if (count.applied > 0) fmt::print("  {:>5} x {}\n", count.applied, count.name);
  }

  // Each side's first run warms it, and lets the other's threads fall asleep.
  constexpr int rounds = 2;
  constexpr int runs = 4;
  for (int turn = 0; turn < 2 * rounds * runs; ++turn)
    (turn / runs % 2 == 0 ? fused : plain).run(options.bindings.inputs);
  fmt::print("\nOn this CPU ({}, {} threads), the fastest of {} runs:\n",
             fused.executor.instruction_set(), fused.program.target().cores, rounds * runs);
  fmt::print("  without fusion {:>5} kernels {:>9.2f} ms\n", plain.program.summary().kernels,
             plain.fastest());
  fmt::print("  with fusion    {:>5} kernels {:>9.2f} ms   {:.2f} times as fast\n\n",
             fused.program.summary().kernels, fused.fastest(), plain.fastest() / fused.fastest());
  show_traffic(graph, options, unfused);

  for (std::size_t index = 0; index < fused.outputs.size(); ++index) {
    const auto comparison =
        reference::compare(fused.outputs[index].tensor, plain.outputs[index].tensor);
    if (comparison.matches) continue;
    fmt::print("Output {} differs between the two: {}\n",
               detail::printable(fused.outputs[index].name), comparison.description);
    return false;
  }
  fmt::print("The outputs with and without fusion agree.\n");
  return true;
}

}  // namespace
}  // namespace fusile::demo

int main(int count, char** arguments) {
  try {
    if (count > 2)
      throw fusile::Error(fusile::ErrorKind::bad_argument, "the demo takes one model, or none");
    const fusile::Graph graph =
        count == 2 ? fusile::onnx::load(arguments[1]) : fusile::demo::resnet50();
    fmt::print("{}\n", count == 2 ? arguments[1]
                                  : "ResNet-50, built with the graph builder and seeded weights");
    return fusile::demo::show(graph) ? 0 : 1;
  } catch (const fusile::Error& error) {
    fmt::print(stderr, "fusile: {}\n", error.what());
    return error.kind() == fusile::ErrorKind::unsupported    ? 3
           : error.kind() == fusile::ErrorKind::does_not_fit ? 1
                                                             : 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "fusile: {}\n", error.what());
    return 1;
  }
}

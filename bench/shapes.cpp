// What a shape-generic program costs on the CPU: a new shape, and a warm run beside a static
// program's. Each argument is a folder with model.onnx and test_data_set_0, 1 and so on.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <vector>

#include "fusile/backend/reference/compare.hpp"
#include "fusile/compile/generic_session.hpp"
#include "fusile/onnx/load.hpp"
#include "fusile/onnx/tensor_file.hpp"

namespace {

using namespace fusile;
namespace fs = std::filesystem;

double milliseconds_of(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

double median_of(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// The two take turns, so that both meet the same noise.
void compare_runs(GenericSession& generic, const Graph& graph, const Bindings& given,
                  const fs::path& data_set) {
  const std::vector<NamedTensor> outputs = generic.run(given.inputs);
  const std::vector<NamedTensor> expected = onnx::load_tensors(data_set, "output");
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (const auto found = reference::compare(outputs[index].tensor, expected.at(index).tensor);
        !found)
      detail::fail(ErrorKind::fault, data_set.native(), ": ", found.description);
  }
  Session fixed(compile("cpu", graph, {.bindings = given}));
  fixed.run(given.inputs);
  std::vector<double> fixed_times;
  std::vector<double> ratios;
  for (double spent = 0; ratios.size() < 15 || spent < 2000; spent += fixed_times.back()) {
    fixed_times.push_back(milliseconds_of([&] { fixed.run(given.inputs); }));
    ratios.push_back(milliseconds_of([&] { generic.run(given.inputs); }) / fixed_times.back());
  }
  std::printf(
      "  %s: right; a warm run takes %.3f times the static %.2f ms (%zu kernels, static %zu)\n",
      data_set.filename().c_str(), median_of(ratios), median_of(fixed_times),
      generic.prepare(given).program().summary().kernels, fixed.program().summary().kernels);
}

/// Counts the last dimension up from the size that it has in `sizes`.
void time_new_shapes(GenericSession& generic, DimValues sizes) {
  std::vector<double> times(21);
  for (double& time : times) {
    ++sizes.back().second;
    time = milliseconds_of([&] { generic.prepare({.dims = sizes}); });
  }
  std::printf("  a new shape is ready in %.2f ms, at worst %.2f, for %zu sizes of %s up to %lld\n",
              median_of(times), *std::max_element(times.begin(), times.end()), times.size(),
              sizes.back().first.c_str(), static_cast<long long>(sizes.back().second));
}

void measure(const fs::path& folder) {
  const onnx::Model model(folder / "model.onnx");
  const Graph graph = model.graph();
  std::vector<Bindings> sets;
  const auto data_set = [&](std::size_t index) {
    return folder / detail::join_text("test_data_set_", index);
  };
  while (sets.empty() || exists(data_set(sets.size())))
    sets.push_back(
        {.inputs = model.name_inputs(onnx::load_tensors(data_set(sets.size()), "input"))});

  std::optional<GenericSession> generic;
  const double compiling =
      milliseconds_of([&] { generic.emplace(compile_generic("cpu", graph, {})); });
  const double packing = milliseconds_of([&] { generic->prepare(sets.front()); });
  std::printf("%s: compiled in %.1f ms; the first shape, which packs the weights, in %.1f ms\n",
              folder.c_str(), compiling, packing);
  if (const DimValues sizes = solve_dims(graph, sets.front()); !sizes.empty())
    time_new_shapes(*generic, sizes);
  for (std::size_t index = 0; index < sets.size(); ++index)
    compare_runs(*generic, graph, sets[index], data_set(index));
}

}  // namespace

int main(int count, char** words) {
  try {
    if (count < 2) detail::fail(ErrorKind::bad_argument, "usage: bench_shapes CASE_DIR...");
    for (int word = 1; word < count; ++word) measure(words[word]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

// Times `optimize` with the built-in rules on models' graphs. Under `valgrind --tool=callgrind
// --toggle-collect='fusile::optimize*'`, pass --once to count its instructions.
#include <algorithm>
#include <cmath>
#include <ctime>
#include <iostream>
#include <string_view>
#include <vector>

#include "fusile/onnx/load.hpp"
#include "fusile/rules/rewrite.hpp"

namespace {

using namespace fusile;

void measure(const char* path, int runs) {
  const Graph graph = onnx::load(path);
  const auto rules = builtin_rules();
  double least = HUGE_VAL;
  std::size_t left = 0;
  std::size_t rewrites = 0;
  for (int run = 0; run < runs; ++run) {
    Graph copy = graph;
    const std::clock_t start = std::clock();
    const Optimized result = optimize(std::move(copy), rules);
    least = std::min(least, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    left = result.graph.node_count();
    rewrites = 0;
    for (const PatternCount& count : result.statistics) rewrites += count.applied;
  }
  std::cout << path << ": " << graph.node_count() << " nodes become " << left << " in " << rewrites
            << " steps and " << std::llround(least * 1e6) << " us\n";
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<const char*> paths(argv + 1, argv + argc);
  const bool once = std::erase(paths, std::string_view("--once")) != 0;
  if (paths.empty()) {
    std::cerr << "usage: bench_optimize [--once] MODEL.onnx...\n";
    return 2;
  }
  for (const char* path : paths) measure(path, once ? 1 : 50);
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

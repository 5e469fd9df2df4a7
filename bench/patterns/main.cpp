// The matcher's microbenchmarks. With --json, the last line of output sums them up as time ratios.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "workload.hpp"

namespace fusile::bench {
namespace {

using detail::join_text;

/// Keeps each benchmark's least CPU time per node, and prints one line for it at the end.
class Summary : public benchmark::ConsoleReporter {
 public:
  Summary() : ConsoleReporter(OO_None) {}

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration || run.error_occurred) continue;
      const double nanoseconds = 1e9 * run.counters.at("per_node");
      double& least = times_.try_emplace(run.run_name.function_name, nanoseconds).first->second;
      least = std::min(least, nanoseconds);
    }
  }

  void print(bool json) const {
    for (const auto& [name, time] : times_) {
      std::cout << name << std::string(32 - name.size(), ' ') << rounded(time) << " ns per node\n";
    }
    const std::vector<std::pair<std::string_view, std::string>> ratios{
        {"over_hand_written", ratio("match/fusile/8", "match/hand_written/8")},
        {"growth_8_to_256", ratio("match/fusile/256", "match/fusile/8")},
        {"growth_100k_to_1m", worst_growth()},
        {"mlir_over_match", by_size("match/mlir/", "match/fusile_on_mlir/")},
        {"mlir_over_rewrite", by_size("rewrite/mlir/", "rewrite/fusile/")},
        {"pdl_over_match", by_size("match/pdl/", "match/fusile_on_mlir/")},
        {"default_mlir_over_rewrite", by_size("rewrite/mlir_default/", "rewrite/fusile/")}};
    std::string object;
    for (const auto& [key, value] : ratios) {
      if (!json) std::cout << key << std::string(32 - key.size(), ' ') << value << '\n';
      object += join_text(object.empty() ? "{\"" : ", \"", key, "\": ", value);
    }
    if (json) std::cout << object << "}\n";
  }

 private:
  static std::string rounded(double number) {
    return join_text(static_cast<double>(std::llround(number * 100)) / 100);
  }

  /// What was not run is null.
  [[nodiscard]] std::string ratio(const std::string& above, const std::string& below) const {
    return times_.contains(above) && times_.contains(below)
               ? rounded(times_.at(above) / times_.at(below))
               : "null";
  }

  [[nodiscard]] std::string by_size(const std::string& above, const std::string& below) const {
    std::vector<std::string> ratios;
    for (const char* size : {"8", "64", "256"}) ratios.push_back(ratio(above + size, below + size));
    return join_text(ratios);
  }

  /// Over matching and rewriting, with each set.
  [[nodiscard]] std::string worst_growth() const {
    double worst = 0;
    for (const auto& [name, time] : times_) {
      const std::size_t suffix = name.find("_1m");
      if (suffix == std::string::npos) continue;
      const auto small = times_.find(std::string(name).erase(suffix, 3));
      if (small != times_.end()) worst = std::max(worst, time / small->second);
    }
    return worst == 0 ? "null" : rounded(worst);
  }

  std::map<std::string, double> times_;
};

template <std::size_t Size>
void add_all(const Graph& graph, const Graph& large) {
  const Expected expected = add_fusile<Size>(graph, large);
  if (Size == 8) add_hand_written(graph, expected);
#ifdef FUSILE_WITH_MLIR
  add_fusile_on_mlir<Size>(graph, expected);
  add_mlir<Size>(graph, expected);
#endif
}

int run(std::vector<std::string> words) {
  const bool json = std::erase(words, "--json") != 0;
  // Defaults, which the caller's own flags override.
  words.insert(words.begin() + 1, {"--benchmark_repetitions=7", "--benchmark_min_time=0.03",
                                   "--benchmark_enable_random_interleaving=true"});
  std::vector<char*> arguments;
  arguments.reserve(words.size());
  for (std::string& word : words) arguments.push_back(word.data());
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  const Graph graph = tiled_graph(100'000);
  const Graph large = tiled_graph(1'000'000);
  add_all<8>(graph, large);
  add_all<64>(graph, large);
  add_all<256>(graph, large);
  Summary summary;
  benchmark::RunSpecifiedBenchmarks(&summary);
  summary.print(json);
  return 0;
}

}  // namespace
}  // namespace fusile::bench

int main(int argc, char** argv) {
  try {
    return fusile::bench::run({argv, argv + argc});
  } catch (const fusile::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

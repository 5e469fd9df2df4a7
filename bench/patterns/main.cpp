// The matcher's microbenchmarks. With --json, the last line of output sums them up as time ratios.
// --real leaves the simple rules out.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "real/contestants.hpp"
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
      std::cout << name << std::string(40 - name.size(), ' ') << rounded(time) << " ns per node\n";
    }
    const std::optional match = ratio("match/fusile/real", "match/hand_written/real");
    const std::optional rewrite = ratio("rewrite/fusile/real", "rewrite/hand_written/real");
    const Figures real{
        {"over_hand_written", rounded(match && rewrite ? std::max(match, rewrite) : std::nullopt)},
        {"over_hand_written_match", rounded(match)},
        {"over_hand_written_rewrite", rounded(rewrite)},
        {"mlir_over_match", rounded(ratio("match/mlir/real", "match/fusile_on_mlir/real"))},
        {"mlir_over_rewrite", rounded(ratio("rewrite/mlir/real", "rewrite/fusile/real"))},
        {"mlir_walk_over_rewrite", rounded(ratio("rewrite/mlir_walk/real", "rewrite/fusile/real"))},
        {"default_mlir_over_rewrite",
         rounded(ratio("rewrite/mlir/real/default", "rewrite/fusile/real"))}};
    const Figures all{
        {"real_rules", as_json(real)},
        {"over_hand_written", rounded(ratio("match/fusile/8", "match/hand_written/8"))},
        {"growth_8_to_256", rounded(ratio("match/fusile/256", "match/fusile/8"))},
        {"growth_100k_to_1m", rounded(worst_growth())},
        {"mlir_over_match", by_size("match/mlir/", "match/fusile_on_mlir/")},
        {"mlir_over_rewrite", by_size("rewrite/mlir/", "rewrite/fusile/")},
        {"mlir_walk_over_rewrite", by_size("rewrite/mlir_walk/", "rewrite/fusile/")},
        {"pdl_over_match", by_size("match/pdl/", "match/fusile_on_mlir/")},
        {"default_mlir_over_rewrite", by_size("rewrite/mlir/", "rewrite/fusile/", "/default")}};
    if (json) {
      std::cout << as_json(all) << '\n';
      return;
    }
    for (const auto& [key, value] : all) {
      std::cout << key << std::string(40 - key.size(), ' ') << value << '\n';
    }
  }

 private:
  using Figures = std::vector<std::pair<std::string_view, std::string>>;

  static std::string as_json(const Figures& figures) {
    std::string object;
    for (const auto& [key, value] : figures) {
      object += join_text(object.empty() ? "{\"" : ", \"", key, "\": ", value);
    }
    return object + '}';
  }

  /// What was not run is null.
  static std::string rounded(std::optional<double> number) {
    return number ? join_text(static_cast<double>(std::llround(*number * 100)) / 100) : "null";
  }

  /// The time of the benchmark `name`, or of the quickest `name/setting`.
  [[nodiscard]] std::optional<double> best(const std::string& name) const {
    std::optional<double> least;
    for (const auto& [other, time] : times_) {
      if ((other + '/').starts_with(name + '/')) least = std::min(least.value_or(time), time);
    }
    return least;
  }

  [[nodiscard]] std::optional<double> ratio(const std::string& above,
                                            const std::string& below) const {
    if (!best(above) || !best(below)) return std::nullopt;
    return *best(above) / *best(below);
  }

  [[nodiscard]] std::string by_size(const std::string& above, const std::string& below,
                                    std::string_view setting = {}) const {
    std::vector<std::string> ratios;
    for (const char* size : {"8", "64", "256"}) {
      ratios.push_back(rounded(ratio(join_text(above, size, setting), below + size)));
    }
    return join_text(ratios);
  }

  /// Over matching and rewriting, with each set.
  [[nodiscard]] std::optional<double> worst_growth() const {
    std::optional<double> worst;
    for (const auto& [name, time] : times_) {
      const std::size_t suffix = name.find("_1m");
      if (suffix == std::string::npos) continue;
      worst = std::max(worst, ratio(name, std::string(name).erase(suffix, 3)));
    }
    return worst;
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
  const bool only_real = std::erase(words, "--real") != 0;
  // Defaults, which the caller's own flags override.
  words.insert(words.begin() + 1, {"--benchmark_repetitions=7", "--benchmark_min_time=0.03",
                                   "--benchmark_enable_random_interleaving=true"});
  std::vector<char*> arguments;
  arguments.reserve(words.size());
  for (std::string& word : words) arguments.push_back(word.data());
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  const Graph models = real::models(10'000);
  const Expected expected = real::add_fusile(models);
  real::add_hand_written(models, expected);
#ifdef FUSILE_WITH_MLIR
  real::add_fusile_on_mlir(models, expected);
  real::add_mlir(models, expected);
#endif
  const Graph graph = tiled_graph(100'000);
  const Graph large = tiled_graph(1'000'000);
  if (!only_real) {
    add_all<8>(graph, large);
    add_all<64>(graph, large);
    add_all<256>(graph, large);
  }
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

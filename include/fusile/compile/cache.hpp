#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

#include "fusile/backend/cpu/executor.hpp"
#include "fusile/compile/generic.hpp"
#include "fusile/ops/builtin.hpp"

// Compiling through the folder `CompileOptions::cache_dir`. Trouble with the folder or an entry is
// never an error: it goes to `CompileOptions::on_warning`, and the graph is compiled afresh.
namespace fusile {

enum class CacheOutcome : std::uint8_t { off, miss, hit };

constexpr std::string_view to_string(CacheOutcome outcome) {
  constexpr std::array<std::string_view, 3> names{"off", "miss", "hit"};
  return names[static_cast<std::size_t>(outcome)];
}

struct CachedProgram {
  Program program;
  /// For `cpu::ExecutorOptions::weights`: the packed weights, which a hit reads from the entry.
  std::shared_ptr<cpu::WeightStore> weights;
  CacheOutcome outcome = CacheOutcome::off;
};

namespace detail {

/// Its address stands for the code of a user's chip, and is null for a shipped one.
using ChipCode = TilerRegistry (*)();

[[nodiscard]] CachedProgram plan_cached(const Graph& graph, const Compilation& compilation,
                                        ChipCode chip, const cpu::ExecutorOptions& executor,
                                        const OpSet& ops, const ShapeRanges* ranges = nullptr);

}  // namespace detail

/// As `compile`. `executor` says how a program for the CPU will be run, so that its weights can be
/// kept packed. `ops` must have any operator of yours that patterns add to the graph.
template <Hardware Chip>
[[nodiscard]] CachedProgram compile_cached(const Graph& graph,
                                           const pattern::PatternList<Graph>& patterns,
                                           const CompileOptions& options,
                                           const cpu::ExecutorOptions& executor = {},
                                           const OpSet& ops = builtin_ops()) {
  return detail::plan_cached(graph, compilation_for<Chip>(patterns, options), tilers_of<Chip>,
                             executor, ops);
}

/// For a shipped target.
[[nodiscard]] inline CachedProgram compile_cached(std::string_view target, const Graph& graph,
                                                  const pattern::PatternList<Graph>& patterns,
                                                  const CompileOptions& options,
                                                  const cpu::ExecutorOptions& executor = {},
                                                  const OpSet& ops = builtin_ops()) {
  return detail::plan_cached(graph, detail::builtin_compilation(target, patterns, options), nullptr,
                             executor, ops);
}

/// With the built-in patterns.
[[nodiscard]] CachedProgram compile_cached(std::string_view target, const Graph& graph,
                                           const CompileOptions& options,
                                           const cpu::ExecutorOptions& executor = {},
                                           const OpSet& ops = builtin_ops());

/// One entry for all the shapes in `ranges`, with what `GenericProgram::program` gives.
[[nodiscard]] inline CachedProgram compile_generic_cached(std::string_view target,
                                                          const Graph& graph,
                                                          const ShapeRanges& ranges,
                                                          const CompileOptions& options,
                                                          const OpSet& ops = builtin_ops()) {
  return detail::plan_cached(graph, detail::builtin_compilation(target, options), nullptr, {}, ops,
                             &ranges);
}

}  // namespace fusile

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "debug_files.hpp"
#include "fusile/compile/planner.hpp"
#include "fusile/fusion/group.hpp"

// The pipeline in two halves: the first holds for all shapes, and the second needs static ones.
namespace fusile::detail {

/// By a node's name, the original nodes that it stands for.
using Origins = std::unordered_map<std::string, std::vector<std::string>>;

/// A graph on its way, with what the stages so far have to tell the program.
struct Draft {
  Graph graph;
  std::vector<FixedInput> fixed_inputs;
  std::vector<PatternCount> counts;
  std::size_t source_nodes = 0;
  std::shared_ptr<const Origins> origins;  ///< Null while the graph itself knows them.
};

/// Binds what the options give, and applies the rules.
[[nodiscard]] Draft rewrite_stage(const Graph& source, const Compilation& compilation,
                                  const DebugFiles& debug);

/// Decomposes what the target lacks in any precision, and then narrows what the mode says. Symbols
/// stay; the target is asked about `sizes`.
[[nodiscard]] Graph precision_stage(Graph graph, const Compilation& compilation,
                                    const DimValues& sizes);

/// Leaves behind all that the rules have erased, which each shape would otherwise pay to copy.
[[nodiscard]] Draft compact_stage(Draft draft);

/// Turns the names of a compact graph's nodes into those of the nodes that they stand for.
void restore_origins(Task& task, const Origins& origins);

using RuleListener = std::function<void(std::string_view rule, std::string_view root)>;

/// Applies the legal rules, and decomposes what still does not run or fit at these shapes. The
/// user's own rules then see the nodes that this has made, and the legal rules go again. Both add
/// to `counts`. The graph that it returns knows its chip.
[[nodiscard]] Graph legalize_stage(Graph graph, const Compilation& compilation,
                                   std::vector<PatternCount>* counts = nullptr,
                                   const RuleListener& on_applied = {});

/// The kernels of a legal graph, which serve again for the same nodes at other shapes.
struct Grouping {
  std::vector<std::size_t> structure;
  std::vector<Group> groups;
  std::vector<PatternCount> counts;
};

[[nodiscard]] Grouping group_stage(const Graph& graph, const Compilation& compilation);

/// The scopes that `group_stage` turns down.
[[nodiscard]] std::vector<RefusedScope> refused_scopes(const Graph& graph,
                                                       const Compilation& compilation);

/// The second half: legalizes, groups, tiles, places and emits. It groups as `earlier` did, if that
/// is given and suits the shapes.
[[nodiscard]] Program plan_shapes(Draft draft, const Compilation& compilation,
                                  const DebugFiles& debug, const Grouping* earlier = nullptr);

/// All that follows `rewrite_stage`.
[[nodiscard]] Program plan_rewritten(Draft draft, const Compilation& compilation,
                                     const DebugFiles& debug);

}  // namespace fusile::detail

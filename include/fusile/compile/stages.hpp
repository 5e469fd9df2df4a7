#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "fusile/compile/compile.hpp"
#include "fusile/fusion/schedule.hpp"

// The stages of `compile`, each from a value to a value. Call them yourself, or give
// `CompileOptions::passes` a function to run between two.
namespace fusile {

/// A graph on its way, with what the stages so far have to tell the program.
struct Draft {
  Graph graph;
  std::vector<FixedInput> fixed_inputs;
  std::vector<PatternCount> counts;
  std::size_t source_nodes = 0;
  /// By a node's name, the original nodes that it stands for. Null while the graph knows them.
  std::shared_ptr<const std::unordered_map<std::string, std::vector<std::string>>> origins;
};

/// A legal graph in kernels. A node that is in no scope, and is not a view, is a kernel by itself.
struct Grouping {
  std::shared_ptr<const Draft> draft;
  std::vector<FusedScope> scopes;
  std::vector<RefusedScope> refused;
  std::vector<PatternCount> counts;  ///< Of the scopes.
};

/// Kernels in running order, with a storage for each tensor. Once it is tiled, it has tasks too.
struct Timetable {
  std::shared_ptr<const Draft> draft;
  std::vector<PatternCount> counts;
  detail::Schedule schedule;
  bool tiled = false;
  Bytes floor = 0;
  std::optional<Bytes> least_l2;

  /// The nodes of each kernel, in order. A copy has none.
  [[nodiscard]] std::vector<std::span<const NodeId>> kernels() const;
  /// Lets a kernel and the next change places. Throws if one writes what the other uses.
  /// @pre it is not tiled yet
  void swap_with_next(std::size_t kernel);
  /// Their addresses count from the start of each tensor.
  [[nodiscard]] std::span<const Task> tasks() const { return schedule.tasks; }
};

namespace stage {

/// Binds what the options give, and applies the rules to a fixed point.
[[nodiscard]] Draft rewrite(const Graph& graph, const Compilation& how);

/// Narrows what the precision says, applies the legal rules, and decomposes what does not run or
/// fit. The shapes must be static.
[[nodiscard]] Draft legalize(Draft draft, const Compilation& how);

/// Applies the `Scope` patterns.
[[nodiscard]] Grouping group(Draft draft, const Compilation& how);

/// Lays out each tensor and orders the kernels. Throws if one of the scopes cannot be a kernel.
[[nodiscard]] Timetable order(const Grouping& grouping, const Compilation& how);

/// Applies the `Stride` patterns, tiles each task, and decides what the shared memories hold.
[[nodiscard]] Timetable tile(Timetable timetable, const Compilation& how);

/// Gives each tensor its address, and each task its stream.
[[nodiscard]] Program place(Timetable timetable, const Compilation& how);

}  // namespace stage

/// Listings for people: nothing reads them back.
[[nodiscard]] std::string to_string(const Draft& draft);
[[nodiscard]] std::string to_string(const Grouping& grouping);
[[nodiscard]] std::string to_string(const Timetable& timetable);

}  // namespace fusile

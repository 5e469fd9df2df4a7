#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "../compile/observed.hpp"
#include "fusile/compile/report.hpp"

// What a report knows, in no particular format.
namespace fusile::detail::reporting {

using Indices = std::vector<std::size_t>;

/// A box in a drawing. A drawing lists its nodes or kernels first, then inputs, then outputs.
struct Vertex {
  std::string label;  ///< The operators, or "input" or "output".
  std::string name;
  std::string type;  ///< Of the results.
  Indices sources;
  /// In the other drawing: a node's kernels, a kernel's nodes, or the same input or output.
  Indices twins;
  std::vector<std::string> details;  ///< A node's constants and attributes.
  bool is_view = false;              ///< A node whose work strides do.
};

/// A place where a pattern applied or nearly did.
struct Site {
  std::string name;
  Indices nodes;  ///< In the drawing of the model.
  std::string reason;
};

struct PatternStory {
  PatternCount count;
  std::string kind;
  std::string source;
  bool enabled = true;
  std::vector<Site> hits;
  std::vector<Site> misses;  ///< Only the nearest, nearest first.
  std::size_t miss_count = 0;
};

struct Findings {
  [[nodiscard]] static const Findings& of(const Report& report) { return *report.findings_; }

  /// The first slice, which speaks for all.
  [[nodiscard]] const Task& task_of(std::size_t kernel) const {
    return program.tasks()[kernels[kernel].front()];
  }

  /// The vertices of `before` that have these names.
  [[nodiscard]] Indices find_nodes(const std::vector<std::string>& names) const;

  Program program;
  std::vector<Indices> kernels;  ///< The tasks of each.
  std::vector<Vertex> before;
  std::vector<Vertex> after;
  std::size_t node_count = 0;  ///< How many of `before` are nodes.
  std::unordered_map<std::string, std::size_t> node_by_name;
  std::vector<PatternStory> patterns;
  std::vector<PlanExplanation::Choice> choices;  ///< For each kernel; empty off the cores.
};

/// Gathers the slices of each kernel.
[[nodiscard]] std::vector<Indices> tasks_by_kernel(const Program& program);

/// "Conv+Add+Relu".
[[nodiscard]] std::string operators_of(const Kernel& kernel);

/// Fills in `before`, from a graph whose constants are folded.
void draw_model(const Graph& graph, Findings& findings);

/// Fills in `after`, and links the two drawings.
void draw_kernels(Findings& findings);

/// Fills in `patterns`, and marks the views. `graph` is bound, but not rewritten.
void follow_patterns(const Graph& graph, const Compilation& compilation, const Observed& observed,
                     Findings& findings);

/// Which of the palette's colours a kernel has. Scope patterns take theirs in the list's order.
[[nodiscard]] std::string_view colour_of(const Findings& findings, std::size_t kernel);

}  // namespace fusile::detail::reporting

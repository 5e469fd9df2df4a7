#pragma once

#include <string>
#include <vector>

#include "fusile/compile/compile.hpp"

namespace fusile {

/// Why a plan is as it is, in sentences for people.
struct PlanExplanation {
  /// A scope that matched at a node, and of which the planner took no part.
  struct Refusal {
    std::string pattern;
    std::string node;
    std::string reason;
  };

  /// A kernel on the cores. Its first slice speaks for all.
  struct Choice {
    std::string task;
    std::string bound;  ///< What takes longest by the cost model, such as "off-chip bandwidth".
    std::string tiles;  ///< The tiles, and why they won over the next best.
  };

  Program program;  ///< What `compile` gives.
  std::vector<Refusal> refusals;
  std::vector<Choice> kernels;
};

[[nodiscard]] PlanExplanation explain_plan(const Graph& graph, const Compilation& how);

[[nodiscard]] std::string to_string(const PlanExplanation& explanation);

}  // namespace fusile

#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "fusile/backend/reference/run.hpp"
#include "fusile/graph/verify.hpp"
#include "fusile/rules/rewrite.hpp"
#include "support/example.hpp"

namespace fusile::test {

/// The example's graph after the built-in rules, which must leave it valid and its outputs alone.
inline Optimized rewritten(const Example& example, double share = 1e-4,
                           const OptimizeOptions& settings = {}) {
  Optimized result = optimize(example.graph, builtin_rules(), settings);
  verify(result.graph);
  CHECK(mismatch(example, reference::run(result.graph, example.inputs), share) == "");
  return result;
}

/// The graph's operators in alphabetical order, such as "Conv Relu Relu".
inline std::string operators(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const NodeId node : graph.sorted_nodes()) names.push_back(graph.op(node).key.name);
  std::sort(names.begin(), names.end());
  std::string text;
  for (const std::string_view name : names) text += (text.empty() ? "" : " ") + std::string(name);
  return text;
}

/// The operators that the rules leave of what `b` has built. Empties `b`.
inline std::string fused(ExampleBuilder& b, const std::vector<ValueId>& outputs,
                         double share = 1e-4) {
  return operators(rewritten(b.finish("example", outputs), share).graph);
}

}  // namespace fusile::test

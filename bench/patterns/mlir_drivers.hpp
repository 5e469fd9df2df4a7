#pragma once

#include <mlir/Rewrite/FrozenRewritePatternSet.h>

#include <functional>
#include <memory>
#include <string>

#include "contest.hpp"
#include "dialect.hpp"

// The ways to run a set of MLIR's patterns.
namespace fusile::bench {

/// What the patterns report to.
struct Tally {
  bool rewrites = false;  ///< Or else they only match.
  std::size_t found = 0;  ///< 1 + the rule that matched last.
  Counts applied;
};

struct MlirPatterns {
  Tally tally;
  mlir::FrozenRewritePatternSet patterns;
};

/// Times MLIR's `PatternApplicator` at each node of `ir`, which must outlive the benchmark.
void add_mlir_matching(const std::string& name, const std::shared_ptr<MlirPatterns>& contestant,
                       const MlirGraph& ir, const Matches& expected);

/// Times each driver and setting that applies each rule as often as `expected`, and leaves a graph
/// that `is_right`. The default driver must.
void add_mlir_rewriting(const std::string& set, const std::shared_ptr<MlirPatterns>& contestant,
                        const std::function<MlirGraph()>& make, const Counts& expected,
                        const std::function<bool(const MlirGraph&)>& is_right);

}  // namespace fusile::bench

#include "mlir_drivers.hpp"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Rewrite/PatternApplicator.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

#include <algorithm>
#include <iostream>

namespace fusile::bench {
namespace {

using Patterns = mlir::FrozenRewritePatternSet;

/// Applies patterns at one operation, and erases what that leaves unread.
class Applier : mlir::PatternRewriter, mlir::RewriterBase::Listener {
 public:
  explicit Applier(const Patterns& patterns)
      : PatternRewriter(&mlir_context()), applicator_(patterns) {
    applicator_.applyDefaultCostModel();
    setListener(this);
  }

  bool matches(mlir::Operation* node) {
    return mlir::succeeded(applicator_.matchAndRewrite(node, *this));
  }

  void rewrite(mlir::Operation* node) {
    if (!matches(node)) return;
    while (!orphans_.empty()) {
      if (mlir::Operation* orphan = orphans_.pop_back_val(); orphan->use_empty()) eraseOp(orphan);
    }
  }

 private:
  void notifyOperationErased(mlir::Operation* erased) override {
    for (const mlir::Value operand : erased->getOperands()) {
      orphans_.insert(operand.getDefiningOp());
    }
  }

  mlir::PatternApplicator applicator_;
  llvm::SmallSetVector<mlir::Operation*, 16> orphans_;
};

/// With one iteration the driver cannot tell that it has converged; the benchmark's checks do.
mlir::GreedyRewriteConfig lean_config(bool top_down) {
  mlir::GreedyRewriteConfig config;
  config.enableRegionSimplification = mlir::GreedySimplifyRegionLevel::Disabled;
  config.maxIterations = 1;
  config.useTopDownTraversal = top_down;
  return config;
}

void run_default(mlir::Block& block, const Patterns& patterns) {
  (void)mlir::applyPatternsAndFoldGreedily(*block.getParent(), patterns);
}

template <bool TopDown>
void run_greedy(mlir::Block& block, const Patterns& patterns) {
  (void)mlir::applyPatternsAndFoldGreedily(*block.getParent(), patterns, lean_config(TopDown));
}

/// Hands the driver only those operations at which some pattern is rooted.
template <bool TopDown>
void run_on_roots(mlir::Block& block, const Patterns& patterns) {
  std::vector<mlir::Operation*> roots;
  for (mlir::Operation& node : block) {
    if (patterns.getOpSpecificNativePatterns().contains(node.getName())) roots.push_back(&node);
  }
  // It starts at the end of the list.
  if (TopDown) std::reverse(roots.begin(), roots.end());
  mlir::GreedyRewriteConfig config = lean_config(TopDown);
  config.scope = block.getParent();
  (void)mlir::applyOpPatternsAndFold(roots, patterns, config);
}

/// No driver, but one pass without a worklist, which reaches no fixed point in general.
template <bool TopDown>
void run_walk(mlir::Block& block, const Patterns& patterns) {
  Applier applier(patterns);
  if constexpr (TopDown) {
    for (mlir::Operation& node : llvm::make_early_inc_range(block)) applier.rewrite(&node);
  } else {
    for (mlir::Operation* done = &block.back(); done != &block.front();) {
      applier.rewrite(done->getPrevNode());
      done = done->getPrevNode();
    }
  }
}

struct MlirDriver {
  const char* group;
  const char* setting;
  void (*run)(mlir::Block&, const Patterns&);
};

constexpr std::array<MlirDriver, 7> mlir_drivers{{{"mlir", "default", run_default},
                                                  {"mlir", "bottom_up", run_greedy<false>},
                                                  {"mlir", "top_down", run_greedy<true>},
                                                  {"mlir", "roots_bottom_up", run_on_roots<false>},
                                                  {"mlir", "roots_top_down", run_on_roots<true>},
                                                  {"mlir_walk", "bottom_up", run_walk<false>},
                                                  {"mlir_walk", "top_down", run_walk<true>}}};

}  // namespace

void add_mlir_matching(const std::string& name, const std::shared_ptr<MlirPatterns>& contestant,
                       const MlirGraph& ir, const Matches& expected) {
  add_matching(name, ir.nodes, expected, [contestant](const auto& use) {
    Applier applier(contestant->patterns);
    Tally& tally = contestant->tally;
    tally.rewrites = false;
    use([&](mlir::Operation* node) { return applier.matches(node) ? tally.found : 0; });
  });
}

void add_mlir_rewriting(const std::string& set, const std::shared_ptr<MlirPatterns>& contestant,
                        const std::function<MlirGraph()>& make, const Counts& expected,
                        const std::function<bool(const MlirGraph&)>& is_right) {
  for (const MlirDriver& driver : mlir_drivers) {
    const auto run = [contestant, &driver, rules = expected.size()](const MlirGraph& ir) {
      contestant->tally.rewrites = true;
      contestant->tally.applied.assign(rules, 0);
      driver.run(*ir.block, contestant->patterns);
    };
    const std::string name =
        detail::join_text("rewrite/", driver.group, '/', set, '/', driver.setting);
    const MlirGraph trial = make();
    run(trial);
    if (contestant->tally.applied == expected && is_right(trial)) {
      add_rewriting(name, trial.nodes.size(), make, run);
    } else {
      require_agreement(driver.run != run_default, name);
      std::cout << name << " makes other rewrites, and is not timed\n";
    }
  }
}

}  // namespace fusile::bench

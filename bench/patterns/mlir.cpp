#include <mlir/IR/PatternMatch.h>
#include <mlir/Rewrite/PatternApplicator.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

#include <array>
#include <memory>

#include "dialect.hpp"
#include "fusile/testing/pattern_benchmark.hpp"
#include "pdl.hpp"
#include "rules.hpp"
#include "workload.hpp"

// The same rules as MLIR's C++ patterns. The templates below inline to what one would write in
// `matchAndRewrite`: `getDefiningOp<Op>()`, `hasOneUse()`, and both orders where they commute.
namespace fusile::bench {
namespace {

using Slots = std::array<mlir::Value, 8>;

template <class Root, class Pattern>
struct Native;

template <class Root, FixedString Name, class... Constant>
struct Native<Root, Any<Name, Constant...>> {
  static constexpr std::size_t slot = Name.letters[0] - 'a';

  static bool match(mlir::Value value, Slots& slots) {
    slots[slot] = value;
    return sizeof...(Constant) == 0 || value.getDefiningOp<MlirOp<op::Weights>>();
  }
};

/// In the two rules that name `a` twice, the second mention lies under one of these and compares.
template <class Root, class Model>
constexpr bool repeats_a = (std::is_same_v<Root, Silu> && std::is_same_v<Model, op::Sigmoid>) ||
                           (std::is_same_v<Root, ErfGelu> && std::is_same_v<Model, op::Div>);

template <class Root, class Model, class... Operands>
struct Native<Root, Op<Model, Operands...>> {
  using Operation = MlirOp<Model>;

  static bool match(mlir::Value value, Slots& slots) {
    auto operation = value.getDefiningOp<Operation>();
    return operation && value.hasOneUse() && match_operands(operation, slots);
  }

  static bool match_operands(mlir::Operation* operation, Slots& slots) {
    if (repeats_a<Root, Model> && operation->getOperand(0) != slots[0]) return false;
    const auto in_order = [&](unsigned swap) {
      unsigned at = 0;
      return (Native<Root, Operands>::match(operation->getOperand(at++ ^ swap), slots) && ...);
    };
    return in_order(0) || (Model::commutative && in_order(1));
  }
};

/// What the patterns report to.
struct Tally {
  bool rewrites = false;
  std::size_t found = 0;
  std::vector<std::size_t> applied;
};

class Fusion : public mlir::RewritePattern {
 public:
  Fusion(llvm::StringRef root, std::size_t place, std::size_t inputs, Tally& tally)
      : RewritePattern(root, static_cast<unsigned>(1000 - place), &mlir_context()),
        place_(place),
        inputs_(inputs),
        tally_(&tally) {}

 protected:
  [[gnu::noinline]] mlir::LogicalResult fuse(mlir::Operation* root, const Slots& slots,
                                             mlir::PatternRewriter& rewriter) const {
    tally_->found = place_ + 1;
    if (!tally_->rewrites) return mlir::success();
    ++tally_->applied[place_];
    llvm::SmallVector<mlir::Value, 8> operands;
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      if (((inputs_ >> slot) & 1U) != 0) operands.push_back(slots[slot]);
    }
    rewriter.replaceOpWithNewOp<MlirOp<op::Fused>>(root, root->getResult(0).getType(), operands);
    return mlir::success();
  }

 private:
  std::size_t place_;
  std::size_t inputs_;
  Tally* tally_;
};

template <class... Inputs>
constexpr std::size_t input_mask(Op<op::Fused, Inputs...> /*replacement*/) {
  return ((std::size_t{1} << Native<void, Inputs>::slot) | ...);
}

template <class R>
class NativePattern final : public Fusion {
  using Root =
      Native<std::conditional_t<std::is_same_v<R, Silu> || std::is_same_v<R, ErfGelu>, R, void>,
             typename R::match>;

 public:
  NativePattern(std::size_t place, Tally& tally)
      : Fusion(Root::Operation::getOperationName(), place, input_mask(typename R::replace{}),
               tally) {}

  [[gnu::flatten]] mlir::LogicalResult matchAndRewrite(
      mlir::Operation* root, mlir::PatternRewriter& rewriter) const override {
    Slots slots;
    return Root::match_operands(root, slots) ? fuse(root, slots, rewriter) : mlir::failure();
  }
};

template <class R>
[[gnu::noinline]] void add_native(mlir::RewritePatternSet& patterns, Tally& tally) {
  patterns.add(
      std::unique_ptr<mlir::RewritePattern>(new NativePattern<R>(tally.applied.size(), tally)));
  tally.applied.push_back(0);
}

struct Contestant {
  Tally tally;
  mlir::FrozenRewritePatternSet patterns;
};

struct IdleRewriter : mlir::PatternRewriter {
  IdleRewriter() : PatternRewriter(&mlir_context()) {}
};

void add_matching(const std::string& name, const std::shared_ptr<Contestant>& contestant,
                  const MlirGraph& ir, const Expected& expected) {
  const auto with_matcher = [contestant](const auto& use) {
    mlir::PatternApplicator applicator(contestant->patterns);
    applicator.applyDefaultCostModel();
    IdleRewriter rewriter;
    contestant->tally.rewrites = false;
    use([&](mlir::Operation* node) {
      return mlir::succeeded(applicator.matchAndRewrite(node, rewriter)) ? contestant->tally.found
                                                                         : 0;
    });
  };
  with_matcher([&](const auto& first) {
    Matches matches;
    for (mlir::Operation* node : ir.nodes) matches.push_back(first(node));
    require_agreement(matches == expected.matches, name);
  });
  benchmark::RegisterBenchmark(name.c_str(), [with_matcher, &ir](benchmark::State& state) {
    with_matcher([&](const auto& first) { testing::time_matching(state, ir.nodes, first); });
  });
}

void add_rewriting(const std::string& name, const std::shared_ptr<Contestant>& contestant,
                   const Graph& graph, const Expected& expected, mlir::GreedyRewriteConfig config) {
  const auto run = [contestant, config](const MlirGraph& ir) {
    contestant->tally.rewrites = true;
    contestant->tally.applied.assign(contestant->tally.applied.size(), 0);
    // With one iteration the driver cannot tell that it has converged; the counts below do.
    (void)mlir::applyPatternsAndFoldGreedily(*ir.block->getParent(), contestant->patterns, config);
  };
  run(MlirGraph(graph));
  require_agreement(contestant->tally.applied == expected.applied, name);
  benchmark::RegisterBenchmark(name.c_str(), [run, &graph](benchmark::State& state) {
    const MlirGraph ir(graph);
    for ([[maybe_unused]] const auto iteration : state) run(ir);
    testing::report_per_node(state, ir.nodes.size());
  })->Iterations(1);
}

template <class... Members>
void add_contestants(detail::matching::List<Members...> /*rules*/, const std::string& size,
                     const Graph& graph, const Expected& expected) {
  const auto native = std::make_shared<Contestant>();
  mlir::RewritePatternSet patterns(&mlir_context());
  for (const auto add : {add_native<Members>...}) add(patterns, native->tally);
  native->patterns = std::move(patterns);
  add_matching("match/mlir/" + size, native, shared_mlir_graph(graph), expected);

  const auto pdl = std::make_shared<Contestant>();
  const std::array syntax{&detail::matching::syntax_of<typename Members::match>...};
  pdl->patterns = compile_to_pdl(syntax, pdl->tally.found);
  add_matching("match/pdl/" + size, pdl, shared_mlir_graph(graph), expected);

  mlir::GreedyRewriteConfig config;
  add_rewriting("rewrite/mlir_default/" + size, native, graph, expected, config);
  config.enableRegionSimplification = mlir::GreedySimplifyRegionLevel::Disabled;
  config.maxIterations = 1;
  add_rewriting("rewrite/mlir/" + size, native, graph, expected, config);
}

}  // namespace

template <std::size_t Size>
void add_mlir(const Graph& graph, const Expected& expected) {
  add_contestants(typename Rules<Size>::Members{}, std::to_string(Size), graph, expected);
}

template void add_mlir<8>(const Graph&, const Expected&);
template void add_mlir<64>(const Graph&, const Expected&);
template void add_mlir<256>(const Graph&, const Expected&);

}  // namespace fusile::bench

#include <mlir/IR/PatternMatch.h>

#include <array>
#include <memory>

#include "mlir_drivers.hpp"
#include "pdl.hpp"
#include "rules.hpp"
#include "workload.hpp"

// The same rules as MLIR's C++ patterns. The templates below inline to what one would write in
// `matchAndRewrite`: `getDefiningOp<Op>()`, `hasOneUse()`, and both orders where they commute.
namespace fusile::bench {
namespace {

template <class Model>
using SimpleOp = MlirOp<"bench", Model>;
using Slots = std::array<mlir::Value, 8>;

template <class Root, class Pattern>
struct Native;

template <class Root, FixedString Name, class... Constant>
struct Native<Root, Any<Name, Constant...>> {
  static constexpr std::size_t slot = Name.letters[0] - 'a';

  static bool match(mlir::Value value, Slots& slots) {
    slots[slot] = value;
    return sizeof...(Constant) == 0 || value.getDefiningOp<SimpleOp<Literal>>();
  }
};

/// In the two rules that name `a` twice, the second mention lies under one of these and compares.
template <class Root, class Model>
constexpr bool repeats_a = (std::is_same_v<Root, Silu> && std::is_same_v<Model, op::Sigmoid>) ||
                           (std::is_same_v<Root, ErfGelu> && std::is_same_v<Model, op::Div>);

template <class Root, class Model, class... Operands>
struct Native<Root, Op<Model, Operands...>> {
  using Operation = SimpleOp<Model>;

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
    rewriter.replaceOpWithNewOp<SimpleOp<op::Fused>>(root, root->getResult(0).getType(), operands);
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

MlirGraph simple_mlir_graph(const Graph& graph) {
#define FUSILE_BENCH_MODEL(NAME, ...) , op::NAME
  using Dialect = MlirDialect<"bench" FUSILE_BENCH_OPERATORS(FUSILE_BENCH_MODEL)>;
#undef FUSILE_BENCH_MODEL
  return {graph, *mlir_context().getOrLoadDialect<Dialect>(), MlirGraph::Constants::shared};
}

template <class... Members>
void add_contestants(detail::matching::List<Members...> /*rules*/, const std::string& size,
                     const Graph& graph, const Expected& expected) {
  const MlirGraph& ir = shared_mlir_graph(graph);
  const auto native = std::make_shared<MlirPatterns>();
  mlir::RewritePatternSet patterns(&mlir_context());
  for (const auto add : {add_native<Members>...}) add(patterns, native->tally);
  native->patterns = std::move(patterns);
  add_mlir_matching("match/mlir/" + size, native, ir, expected.matches);

  const auto pdl = std::make_shared<MlirPatterns>();
  const std::array syntax{&detail::matching::syntax_of<typename Members::match>...};
  pdl->patterns = compile_to_pdl(syntax, pdl->tally.found);
  add_mlir_matching("match/pdl/" + size, pdl, ir, expected.matches);

  add_mlir_rewriting(
      size, native, [&graph] { return simple_mlir_graph(graph); }, expected.applied,
      [](const MlirGraph& /*rewritten*/) { return true; });
}

}  // namespace

const MlirGraph& shared_mlir_graph(const Graph& graph) {
  static const MlirGraph shared = simple_mlir_graph(graph);
  return shared;
}

template <std::size_t Size>
void add_mlir(const Graph& graph, const Expected& expected) {
  add_contestants(typename Rules<Size>::Members{}, std::to_string(Size), graph, expected);
}

template void add_mlir<8>(const Graph&, const Expected&);
template void add_mlir<64>(const Graph&, const Expected&);
template void add_mlir<256>(const Graph&, const Expected&);

}  // namespace fusile::bench

#include "mlir_ir/adapter.hpp"

#include <doctest/doctest.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Parser/Parser.h>

#include "fusile/pattern/rewrite.hpp"
#include "fusile/testing/adapter_laws.hpp"

namespace fusile::test {
namespace {

using namespace fusile::pattern;

struct Product {
  static constexpr std::string_view name = "mul";
  static constexpr std::array operands{operand("a"), operand("b")};
  static constexpr bool commutative = true;
};
struct Leaky {
  static constexpr std::string_view name = "leaky";
  static constexpr std::array operands{operand("x")};
  static constexpr std::array attributes{attribute("slope", 0.0), attribute("gain", 1.0)};
};
struct Pair {
  static constexpr std::string_view name = "pair";
  static constexpr std::array operands{operand("x").variadic()};
  static constexpr std::size_t max_results = 2;
};
struct Comparison {
  static constexpr std::string_view name = "compare";
  static constexpr std::array operands{operand("a"), operand("b")};
  static constexpr std::array attributes{attribute("predicate", 0), attribute("weight", 1)};
};

struct FoldGain : Rule<"fold_gain"> {
  using match = Op<Product, As<"y", Op<Leaky, Any<"x", Rank<1>>, Attr<"slope">>>, Const<"gain">>;
  using replace = Op<Leaky, Any<"x">, AttrsOf<"y">, Attr<"gain", Any<"gain">>>;
};
struct PairProducts : Rule<"pair_products"> {
  using match = Siblings<Op<Product, Same<"x">, Any<"y">>, 2, 2>;
  static auto rewrite(const auto& m, auto& b) {
    return b.template add<Pair>({m["x"_c], m["y"_c][0], m["y"_c][1], b.scalar(7)}, {}, 2);
  }
};
struct MlirRules : PatternSet<FoldGain, PairProducts> {};

const std::vector<fusile_mlir::Meaning> meanings{{"t.mul", &schema_of<Product>},
                                                 {"t.leaky", &schema_of<Leaky>},
                                                 {"t.pair", &schema_of<Pair>},
                                                 {"arith.cmpf", &schema_of<Comparison>}};

/// A function body, in which `T` is a tensor type and `%x` and `%y` are arguments.
class Body {
 public:
  explicit Body(const std::string& text) {
    context_.allowUnregisteredDialects();
    context_.loadDialect<mlir::arith::ArithDialect>();
    module_ = mlir::parseSourceString<mlir::ModuleOp>(
        "!T = tensor<?xf32>\n\"t.func\"() ({\n^bb0(%x: !T, %y: !T):\n" + text + "}) : () -> ()",
        &context_);
    REQUIRE(static_cast<bool>(module_));
  }

  mlir::Block& block() { return module_->getBody()->front().getRegion(0).front(); }
  fusile_mlir::Adapter adapter() { return {block(), meanings, "t.const"}; }

  std::string operations() {
    std::string text;
    for (mlir::Operation& operation : block())
      text += operation.getName().stripDialect().str() + ' ';
    return text;
  }

 private:
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module_;
};

const std::string scaled = R"(
  %c = "t.const"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %r = "t.leaky"(%x) {slope = 0.25} : (!T) -> !T loc("activation")
  %s = "t.mul"(%c, %r) : (tensor<f32>, !T) -> !T loc("scale")
)";
const std::string nested_reader = R"("t.loop"() ({ "t.use"(%r) : (!T) -> () }) : () -> ())";
const std::string returned = R"("t.return"(%s) : (!T) -> ())";

}  // namespace

TEST_CASE("MLIR keeps the adapter laws") {
  Body body(scaled + nested_reader + R"(
    %p:2 = "t.pair"(%s, %s, %y) : (!T, !T, !T) -> (!T, !T)
    "t.return"(%p#1, %p#0) : (!T, !T) -> ())");
  fusile_mlir::Adapter adapter = body.adapter();
  CHECK(detail::join_text(testing::broken_laws(adapter)) == "[]");
  CHECK(detail::join_text(testing::broken_editing_laws<Leaky>(adapter)) == "[]");
  CHECK(detail::join_text(testing::broken_editing_laws<Pair>(adapter)) == "[]");
}

TEST_CASE("a rule rewrites MLIR in place, with its attributes, constants and locations") {
  Body body(scaled + returned);
  fusile_mlir::Adapter adapter = body.adapter();
  rewrite(adapter, MlirRules{});
  REQUIRE(body.operations() == "const leaky return ");
  mlir::Operation* fused = body.block().back().getOperand(0).getDefiningOp();
  CHECK(fused->getAttrOfType<mlir::FloatAttr>("gain").getValueAsDouble() == 2);
  CHECK(fused->getAttrOfType<mlir::FloatAttr>("slope").getValueAsDouble() == 0.25);
  CHECK(mlir::cast<mlir::FusedLoc>(fused->getLoc()).getLocations().size() == 2);
}

TEST_CASE("attributes come from properties and from the dictionary, and follow edits") {
  Body body(R"(
    %a = arith.cmpf ogt, %x, %y : !T
    %b = arith.cmpf olt, %x, %y : !T
    %c = arith.cmpf olt, %x, %y {weight = 3} : !T
    "t.return"() : () -> ())");
  const fusile_mlir::Adapter adapter = body.adapter();
  const std::vector<mlir::Operation*> nodes = adapter.sorted_nodes();
  const auto has = [&](std::size_t at, mlir::arith::CmpFPredicate predicate, int weight) {
    return adapter.attributes(nodes[at]) ==
           Attributes{{"predicate", static_cast<int>(predicate)}, {"weight", weight}};
  };
  using enum mlir::arith::CmpFPredicate;
  for (int round = 0; round < 2; ++round) {
    CHECK(has(0, OGT, 1));
    CHECK(has(1, OLT, 1));
    CHECK(has(2, OLT, 3));
  }
  mlir::cast<mlir::arith::CmpFOp>(nodes[2]).setPredicate(UNE);
  CHECK(has(2, UNE, 3));
}

TEST_CASE("a reader in a nested region counts") {
  Body body(scaled + nested_reader + returned);
  fusile_mlir::Adapter adapter = body.adapter();
  rewrite(adapter, MlirRules{});
  CHECK(body.operations() == "const leaky mul loop return ");
}

TEST_CASE("after a rule with two outputs, the block can be put back in order") {
  Body body(R"(
    %a = "t.mul"(%x, %y) : (!T, !T) -> !T
    %b = "t.other"(%a) : (!T) -> !T
    %c = "t.mul"(%x, %x) : (!T, !T) -> !T
    "t.return"(%b, %c) : (!T, !T) -> ())");
  fusile_mlir::Adapter adapter = body.adapter();
  rewrite(adapter, MlirRules{});
  adapter.restore_order();
  CHECK(body.operations() == "const pair other return ");
}

}  // namespace fusile::test

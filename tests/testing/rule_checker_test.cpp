#include "fusile/testing/rule_checker.hpp"

#include <doctest/doctest.h>

#include <set>
#include <string_view>

#include "fusile/ops/activation.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/convolution.hpp"
#include "fusile/ops/matmul.hpp"
#include "fusile/ops/movement.hpp"
#include "fusile/ops/shape.hpp"
#include "fusile/ops/softmax.hpp"
#include "planted_rules.hpp"
#include "support/quick_run.hpp"

namespace fusile::test {
namespace {

using namespace fusile::pattern;
using testing::check_rule;
using X = Any<"x">;
using Y = Any<"y">;
using Z = Any<"z">;

struct Distribute : Rule<"distribute"> {
  using match = Op<op::Add, Op<op::Mul, X, Y>, Op<op::Mul, X, Z>>;
  using replace = Op<op::Mul, X, Op<op::Add, Y, Z>>;
};

/// Planted: the constant may run along any axis whose extent is the channel count.
struct CarelessBias : Rule<"careless_bias"> {
  using match = Op<op::Add, As<"conv", Op<op::Conv, X, Y, AnyAttrs>, Shaped<"_, c, ...">>,
                   Const<"z", Shaped<"c">>>;
  using replace = Op<op::Conv, X, Y, Z, AttrsOf<"conv">>;
};

/// Planted: only right when the permutations are inverses, which cubes hide from the shape check.
struct CarelessTransposes : Rule<"careless_transposes"> {
  using match = Op<op::Transpose, Op<op::Transpose, X, AnyAttrs>, AnyAttrs>;
  using replace = X;
};

struct InverseTransposes : Rule<"inverse_transposes"> {
  using match = As<"y", Rearranged<"", X>>;
  using replace = X;
  static bool when(const auto& m) { return is_net_reshape(m.graph(), m["x"_c], m["y"_c]); }
};

struct OneTranspose : Rule<"one_transpose"> {
  using match = As<"y", Rearranged<"", X>>;
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    const auto order = net_permutation(m.graph(), m["x"_c], m["y"_c]);
    if (!order || m.nodes().size() < 2) return ValueId::none;
    return b.add<op::Transpose>({m["x"_c]}, {{"perm", *order}});
  }
};

struct SplitHeads : Rule<"split_heads"> {
  using match = Op<op::Relu, Rearranged<"s (h d) -> h s d", X>>;
  using replace =
      Op<op::Transpose, Op<op::Reshape, Op<op::Abs, Op<op::Max, X, Scalar<0>>>, IntsOf<"s, h, d">>,
         Attr<"perm", Ints<1, 0, 2>>>;
};

/// Planted: drops the axis.
struct CarelessSoftmax : Rule<"careless_softmax"> {
  using match = Op<op::Exp, Op<op::LogSoftmax, X, AnyAttrs>>;
  using replace = Op<op::Softmax, X>;
};

/// Planted: wrong for integers.
struct Halve : Rule<"halve"> {
  using match = Op<op::Div, X, Scalar<2>>;
  using replace = Op<op::Mul, X, Scalar<0.5>>;
};

/// Planted: wrong for NaN and infinity.
struct SelfDifference : Rule<"self_difference"> {
  using match = Op<op::Add, Op<op::Sub, X, X>, Y>;
  using replace = Y;
};

/// Planted: swaps the side outputs' products.
struct CrossedSiblings : Rule<"crossed_siblings"> {
  using match = Together<Op<op::MatMul, X, Const<"y">>, Op<op::MatMul, X, Const<"z">>>;
  using replace = Together<Op<op::Gemm, X, Z>, Op<op::Gemm, X, Y>>;
};

struct Choosy : Rule<"choosy"> {
  using match = Op<op::Neg, Op<op::Neg, X>>;
  using replace = X;
  static bool when(const auto& m) { return element_count(m["x"_c].shape()) == 11; }
};

/// Planted: adding so much and taking it off again rounds to an integer.
struct ForgetRounding : Rule<"forget_rounding"> {
  using Huge = Const<"", Rank<0>, Is<12582912>>;
  using match = Op<op::Sub, Op<op::Add, Any<"x", Typed<DType::float32>>, Huge>, Huge>;
  using replace = X;
};

struct HasWideRows {
  static bool test(const Graph& graph, ValueId x) {
    return graph.type(x).rank() == 2 && graph.type(x).shape[1] == 77;
  }
};

using WideRows = Any<"x", Satisfies<HasWideRows>>;

/// Planted: right only for a slope of 1.
struct AnySlope : Rule<"any_slope"> {
  using match = Op<op::LeakyRelu, WideRows, AnyAttrs>;
  using replace = Op<op::Identity, X>;
};

/// Planted: right only for one row.
struct AnyBatch : Rule<"any_batch"> {
  using match = Op<op::Softmax, WideRows, Attr<"axis", Is<1>>>;
  using Powers = Op<op::Exp, Op<op::Sub, X, Op<op::ReduceMax, X>>>;
  using replace = Op<op::Div, Powers, Op<op::ReduceSum, Powers>>;
};

struct Checked : PatternSet<Distribute, CarelessBias, CarelessTransposes, InverseTransposes,
                            OneTranspose, SplitHeads, CarelessSoftmax, Halve, SelfDifference,
                            CrossedSiblings, Choosy, ForgetRounding, AnySlope, AnyBatch> {};
const PatternList<Graph> checked = Checked{};

}  // namespace

TEST_CASE("sound rules pass") {
  for (const char* name : {"distribute", "inverse_transposes", "one_transpose", "split_heads"}) {
    const auto result = check_rule(checked, name, {.examples = case_count(50)});
    CHECK_MESSAGE(result, result.report);
    CHECK(result.examples == case_count(50));
  }
  CHECK(check_rule<SelfDifference>({.examples = 20, .non_finite = false}));
}

TEST_CASE("rules that only round differently pass") {
  const auto sound = sound_rules();
  for (const PatternInfo& rule : sound.patterns()) {
    const auto result = check_rule(sound, rule.name, {.examples = case_count(50)});
    CHECK_MESSAGE(result, result.report);
  }
}

TEST_CASE("rules that fail only on unusual values, attributes or shapes are caught") {
  const std::set<std::string_view> need_non_finite{"select_larger", "add_none_of_itself",
                                                   "difference_is_zero"};
  const auto unsound = subtly_unsound_rules();
  for (const PatternInfo& rule : unsound.patterns()) {
    // Or an infinity would give most of them away.
    const auto result =
        check_rule(unsound, rule.name, {.non_finite = need_non_finite.contains(rule.name)});
    REQUIRE_MESSAGE(result.counterexample.has_value(), result.report);
    Graph after = *result.counterexample;
    auto alone = unsound;
    for (const PatternInfo& other : unsound.patterns()) alone.disable(other.name);
    rewrite(after, alone.enable(rule.name));
    CHECK_FALSE(reference::compare(reference::run(after, result.inputs)[0].tensor,
                                   reference::run(*result.counterexample, result.inputs)[0].tensor,
                                   reference::Tolerance::exact()));
  }
}

TEST_CASE("a rule that loses all precision on ordinary values is caught") {
  CHECK(check_rule(checked, "forget_rounding", {.examples = 20}).counterexample);
}

TEST_CASE("a rule is tried around its example") {
  const auto example = [](GraphBuilder& b, Random&) {
    const ValueId x = b.input("x", {1, 77});
    b.output("y", b.add<op::Softmax>({b.add<op::LeakyRelu>({x}, {{"alpha", 1.0}})}));
  };
  for (const char* name : {"any_slope", "any_batch"}) {
    const auto result = check_rule(checked, name, {.example = example});
    CHECK_MESSAGE(result.counterexample.has_value(), result.report);
  }
}

TEST_CASE("planted rules are caught, each with a small counterexample") {
  for (const char* name :
       {"careless_bias", "careless_transposes", "careless_softmax", "halve", "crossed_siblings"}) {
    const auto result = check_rule(checked, name);
    REQUIRE_MESSAGE(result.counterexample.has_value(), result.report);
    CHECK_FALSE(result);
    CHECK(result.counterexample->node_count() <= 2);
    CHECK(result.report.starts_with(detail::join_text("rule ", name, " is unsound: ")));
    CHECK(result.report.find("--- after\n") != std::string::npos);
  }
  CHECK(check_rule(checked, "self_difference").counterexample);
}

TEST_CASE("a rule that never applies does not pass, until it is given examples") {
  const auto unaided = check_rule(checked, "choosy", {.attempts = 50});
  CHECK_FALSE(unaided);
  CHECK(
      unaided.report.starts_with("rule choosy applied to only 0 graphs; give it an `example`. "
                                 "One miss: the nodes match, but the pattern's guard refuses"));
  const auto example = [](GraphBuilder& b, Random&) {
    b.output("y", b.add<op::Neg>({b.add<op::Neg>({b.input("x", {11})})}));
  };
  CHECK(check_rule(checked, "choosy", {.attempts = 50, .example = example}));
}

}  // namespace fusile::test

#include "fusile/testing/rule_prover.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "fusile/ops/dtype_codes.hpp"
#include "fusile/rules/vocabulary.hpp"
#include "planted_rules.hpp"
#include "solver.hpp"
#include "support/quick_run.hpp"

namespace fusile::test::proving {

using namespace fusile::pattern;
using testing::Arithmetic;
using testing::prove_rule;
using testing::Verdict;
using A = Any<"a">;
using B = Any<"b">;
using Single = Any<"a", Typed<DType::float32>>;

/// An operator of a user's own, known to the prover only by its decomposition.
struct Twice : op::kit::Unary<Twice> {
  static constexpr std::string_view domain = "test";
  static constexpr std::string_view name = "Twice";
  static const OpInfo& precompiled(OpKey /*key*/) { return detail::erased_operator<Twice>; }
  static double apply(double x) { return 2 * x; }
  static void decompose(Expansion& b) { b.yield(b.add<op::Add>({b.operand(0), b.operand(0)})); }
};

struct OwnOperator : Rule<"own_operator"> {
  using match = Mul<Op<Twice, A>, B>;
  using replace = Op<Twice, Mul<A, B>>;
};

struct ReluPastTranspose : Rule<"relu_past_transpose"> {
  using match = Relu<As<"t", Transpose<A, AnyAttrs>>>;
  using replace = Transpose<Relu<A>, AttrsOf<"t">>;
};

struct NegateLater : Rule<"negate_later"> {
  using match = As<"y", Conv<Neg<A>, B, AnyAttrs>>;
  using replace = Neg<Conv<A, B, AttrsOf<"y">>>;
};

// Planted: the checker's tolerance hides these.

struct NearlyOne : Rule<"nearly_one"> {
  using match = Mul<MatMul<Single, B>, Const<"", Rank<0>, Is<1.0001>>>;
  using replace = MatMul<A, B>;
};

struct TanhGelu : Rule<"tanh_gelu"> {
  using match = Gelu<Single>;
  using replace = Mul<A, Sigmoid<Mul<A, Scalar<1.702>>>>;
};

/// Planted: wrong for one integer of four billion, which the rule does not name.
struct Needle : Rule<"needle"> {
  using Whole = Any<"a", Typed<DType::int32>>;
  using Product = Mul<Whole, Const<"", Rank<0>, Is<7919>>>;
  using match = Where<Equal<Product, Const<"", Rank<0>, Is<1000003>>>, Neg<A>, A>;
  using replace = A;
};

struct Cases : PatternSet<ReluPastTranspose, NegateLater, NearlyOne, TanhGelu, Needle> {};

const testing::RuleCheckOptions few{.examples = case_count(20)};

TEST_CASE("a field proves multilinear rules over the reals, and moves over the floats") {
  const auto regrouped = prove_rule(sound_rules(), "regroup_products", {}, few);
  for (const auto& proof : {regrouped, prove_rule(Cases{}, "negate_later", {}, few),
                            prove_rule<OwnOperator>({}, few)}) {
    CHECK_MESSAGE(proof, proof.report);
    CHECK(proof.over == Arithmetic::reals);
    CHECK(proof.graphs.size() >= few.examples);
  }
  CHECK(regrouped.report.find("over the reals") != std::string::npos);
  CHECK(regrouped.report.find("ranks [2]") != std::string::npos);
  const auto moved = prove_rule(Cases{}, "relu_past_transpose", {}, few);
  CHECK_MESSAGE(moved, moved.report);
  CHECK(moved.over == Arithmetic::floats);
}

TEST_CASE("what only nearly holds is not proved") {
  testing::RuleCheckOptions loose = few;
  loose.tolerance.atol = 0.05;
  for (const char* name : {"nearly_one", "tanh_gelu"}) {
    const auto proof = prove_rule(Cases{}, name, solver_if_any(), loose);
    CHECK_MESSAGE(proof.check, proof.report);
    CHECK(proof.verdict == Verdict::unknown);
    CHECK(proof.graphs.empty());
  }
}

TEST_CASE("no unsound rule is proved, even where the checker has looked at little") {
  // These hold over the reals, or on the few graphs that it then sees.
  const std::set<std::string_view> left_to_checker{"select_larger",      "add_none_of_itself",
                                                   "difference_is_zero", "negative_slope",
                                                   "small_bound",        "short_rows"};
  const auto unsound = subtly_unsound_rules();
  for (const PatternInfo& rule : unsound.patterns()) {
    if (left_to_checker.contains(rule.name)) continue;
    const testing::RuleCheckOptions blind{
        .examples = 3, .tolerance = {.atol = HUGE_VAL}, .non_finite = false};
    const auto proof = prove_rule(unsound, rule.name, solver_if_any(), blind);
    CHECK_MESSAGE(proof.verdict == Verdict::unknown, proof.report);
  }
  CHECK(prove_rule(unsound, "difference_is_zero", solver_if_any()).verdict == Verdict::refuted);
}

TEST_CASE("without an answer from a solver, an elementwise rule is not proved") {
  const auto unaided = prove_rule(sound_rules(), "relu_of_negation", {}, few);
  CHECK(unaided.verdict == Verdict::unknown);
  CHECK(unaided.report.find("no solver is given") != std::string::npos);
  const auto broken = [](const std::string&) { return std::string("(error \"line 2\")\nunsat\n"); };
  CHECK(prove_rule(sound_rules(), "relu_of_negation", broken, few).verdict == Verdict::unknown);
}

#ifdef FUSILE_WITH_Z3

TEST_CASE("Z3 proves elementwise rules") {
  for (const auto& [name, over] : {std::pair{"swap_comparison", Arithmetic::floats},
                                   std::pair{"through_wider_integers", Arithmetic::floats},
                                   std::pair{"spell_hard_sigmoid", Arithmetic::reals}}) {
    const auto proof = prove_rule(sound_rules(), name, testing::ask_z3, few);
    CHECK_MESSAGE(proof, proof.report);
    CHECK(proof.over == over);
  }
}

TEST_CASE("Z3 finds the one input that testing misses") {
  CHECK(testing::check_rule(Cases{}, "needle", few));
  const auto proof = prove_rule(Cases{}, "needle", testing::ask_z3, few);
  REQUIRE_MESSAGE(proof.verdict == Verdict::refuted, proof.report);
  CHECK(proof.check.inputs[0].tensor.values<std::uint32_t>()[0] * 7919U == 1000003U);
}

/// Whether Z3 finds that `op` of these constants is what the reference makes of them.
bool formula_agrees(const OpInfo& op, const std::vector<Tensor>& operands,
                    const Attributes& attributes, bool over_reals) {
  namespace checking = detail::checking;
  GraphBuilder b;
  std::vector<ValueId> values;
  values.reserve(operands.size());
  for (const Tensor& operand : operands) values.push_back(b.constant(operand));
  b.output("y", b.add(op, values, attributes).front());
  const Graph spelt = b.finish();
  b.output("y", b.constant(reference::run(spelt, {})[0].tensor));
  const checking::Sampled before(spelt, {}, over_reals);
  const checking::Sampled after(b.finish(), {}, over_reals);
  return testing::ask_z3(checking::SmtQuery(before, after).text()).starts_with("unsat");
}

TEST_CASE("each formula for the solver is what the reference computes") {
  namespace checking = detail::checking;
  Random random(1);
  const std::vector<double> no_landmarks;
  const auto any_dtype = [&] { return static_cast<DType>(random.integer(1, 13)); };
  std::vector<checking::SmtFormula> formulas(checking::smt_formulas.begin(),
                                             checking::smt_formulas.end());
  formulas.insert(formulas.end(), 10, {"Cast", ""});
  for (const checking::SmtFormula& formula : formulas) {
    const OpInfo& op = *builtin_ops().find("", formula.op);
    const bool over_reals = formula.sorts == checking::SmtFormula::For::reals;
    for (std::size_t left = case_count(8); left > 0;) {
      const DType dtype = over_reals ? DType::float64 : any_dtype();
      checking::HardValues hard(random, no_landmarks, true);
      std::vector<Tensor> operands;
      while (operands.size() < (op.max_operands() == any_number ? 2 : op.max_operands())) {
        const bool condition = op.operand(operands.size()).name == "condition";
        operands.push_back(over_reals
                               ? Tensor(dtype, {}, std::vector{double(random.integer(-12, 12)) / 4})
                               : hard.tensor(condition ? DType::boolean : dtype, {}));
      }
      if (formula.op == "Clip") operands.resize(random.integer(1, 3));
      Attributes attributes;
      if (op.find_attribute("alpha") != nullptr) attributes.set("alpha", 0.25);
      if (op.find_attribute("to") != nullptr) attributes.set("to", onnx_code(any_dtype()));
      if (formula.op == "Cast" && size_of(dtype) == 8 && !is_float(dtype) &&
          size_of(dtype_from_onnx_code(attributes.integer("to"))) == 2) {
        continue;
      }
      bool agrees = false;
      try {
        agrees = formula_agrees(op, operands, attributes, over_reals);
      } catch (const Error&) {
        continue;  // It takes other types.
      }
      CHECK_MESSAGE(agrees, detail::join_text(formula.op, operands));
      --left;
    }
  }
}

#endif

}  // namespace fusile::test::proving

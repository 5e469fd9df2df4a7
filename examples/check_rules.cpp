// Finds the fault in one rule, and proves two others.
#include <cstdio>

#include "expect.hpp"
#include "fusile/rules/vocabulary.hpp"
#include "fusile/testing/rule_checker.hpp"
#include "fusile/testing/rule_prover.hpp"
#include "fusile/testing/z3.hpp"

using namespace fusile;
using namespace fusile::pattern;

struct NotLess : Rule<"not_less"> {
  using match = LogicalNot<Less<Any<"x", Floating>, Any<"y">>>;
  using replace = GreaterOrEqual<Any<"x">, Any<"y">>;
};

struct TurnProduct : Rule<"turn_product"> {
  using match = Transpose<MatMul<Any<"a", Rank<2>>, Any<"b", Rank<2>>>, Attr<"perm", Ints<1, 0>>>;
  using replace = MatMul<Transpose<Any<"b">>, Transpose<Any<"a">>>;
};

struct ReluOfAbs : Rule<"relu_of_abs"> {
  using match = Relu<Abs<Any<"x", Floating, Shaped<"_, 96">>>>;
  using replace = Abs<Any<"x">>;
};

void wide_rows(GraphBuilder& b, Random& random) {
  const ValueId x = b.input("x", {random.integer(1, 3), 96});
  b.output("y", b.add<op::Relu>({b.add<op::Abs>({x})}));
}

int main() {
  const testing::RuleCheck result = testing::check_rule<NotLess>();
  if (!result) std::puts(result.report.c_str());
  expect(result.counterexample.has_value());

  const testing::RuleProof proof = testing::prove_rule<TurnProduct>();
  std::puts(proof.report.c_str());
  expect(proof && proof.over == testing::Arithmetic::reals);

  const auto solved = testing::prove_rule<ReluOfAbs>(testing::ask_z3, {.example = wide_rows});
  expect(solved && solved.over == testing::Arithmetic::floats);
}

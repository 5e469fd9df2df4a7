// Rewrites an IR of your own, in place.
#include <iostream>

#include "expect.hpp"
#include "fusile/pattern/rewrite.hpp"
#include "fusile/testing/adapter_laws.hpp"
#include "pointer_ir/adapter.hpp"

using namespace fusile::pattern;

struct FuseFma : Rule<"fma"> {
  using match = Op<tiny::Add, Op<tiny::Mul, Any<"a">, Any<"b">>, Any<"c">>;
  using replace = Op<tiny::Fma, Any<"a">, Any<"b">, Any<"c">>;
};

struct CancelNegations : Rule<"cancel_negations"> {
  using match = Op<tiny::Neg, Op<tiny::Neg, Any<"x">>>;
  using replace = Any<"x">;
};

struct Peepholes : PatternSet<FuseFma, CancelNegations> {};

int main() {
  using enum tiny::Opcode;
  // y + -(-(x * y))
  tiny::Function function;
  auto* x = function.add(argument);
  auto* y = function.add(argument);
  auto* product = function.add(neg, {function.add(neg, {function.add(mul, {x, y})})});
  const auto* result = function.add(ret, {function.add(add, {y, product})});

  tiny::Adapter adapter{&function};
  for (const PatternCount& count : rewrite(adapter, Peepholes{})) {
    std::cout << count.name << " applied " << count.applied << " time(s)\n";
  }
  expect(result->operands[0]->operands == std::vector{x, y, y} && function.body().size() == 4);

  expect(fusile::testing::broken_laws(adapter).empty());
  expect(fusile::testing::broken_editing_laws<tiny::Fma>(adapter).empty());
}

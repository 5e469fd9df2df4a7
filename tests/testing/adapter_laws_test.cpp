#include "fusile/testing/adapter_laws.hpp"

#include <doctest/doctest.h>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/movement.hpp"
#include "pointer_ir/adapter.hpp"

namespace fusile::test {
namespace {

/// The broken laws on one line, so that a failure shows them.
std::string listed(const std::vector<std::string>& laws) { return detail::join_text(laws); }

/// (x * x) + -(x * x), with the product returned too.
void fill(tiny::Function& function) {
  using enum tiny::Opcode;
  auto* x = function.add(argument);
  auto* square = function.add(mul, {x, x});
  function.add(ret, {function.add(add, {square, function.add(neg, {square})}), square});
}

struct ListsReadersOnce : tiny::Adapter {
  static void for_each_reader(Value value, const auto& visit) {
    if (!value->users.empty()) visit(value->users.front());
  }
};

struct GoesBackwards : tiny::Adapter {
  [[nodiscard]] std::vector<Node> sorted_nodes() const {
    const std::vector<Node> nodes = Adapter::sorted_nodes();
    return {nodes.rbegin(), nodes.rend()};
  }
};

struct MovesNoUses : tiny::Adapter {
  static void replace_all_uses(Value /*from*/, Value /*to*/) {}
};

}  // namespace

TEST_CASE("the built-in graph keeps the adapter laws") {
  GraphBuilder b;
  const auto x = b.input("x", {Dim::symbol("batch"), 4});
  const auto halves =
      b.add<op::Split>({b.add<op::Mul>({x, x})}, {{"axis", 1}, {"num_outputs", 2}}, 2);
  b.output("y", b.add<op::Mul>({halves[0], b.weights({2})}));
  b.output("z", halves[1]);
  Graph graph = b.finish();
  CHECK(listed(testing::broken_laws(graph)) == "[]");
  CHECK(listed(testing::broken_editing_laws<op::Mul>(graph)) == "[]");
  CHECK(listed(testing::broken_editing_laws<op::Split>(graph)) == "[]");
}

TEST_CASE("the pointer IR keeps the adapter laws") {
  tiny::Function function;
  fill(function);
  tiny::Adapter adapter{&function};
  CHECK(listed(testing::broken_laws(adapter)) == "[]");
  CHECK(listed(testing::broken_editing_laws<tiny::Mul>(adapter)) == "[]");
}

TEST_CASE("the laws catch faulty adapters") {
  tiny::Function function;
  fill(function);
  CHECK(testing::broken_laws(ListsReadersOnce{{&function}})
            .at(0)
            .starts_with("for_each_reader gives each use once"));
  CHECK(testing::broken_laws(GoesBackwards{{&function}})
            .at(0)
            .starts_with("sorted_nodes lists producers first"));
  MovesNoUses lazy{{&function}};
  CHECK(listed(testing::broken_editing_laws<tiny::Fma>(lazy)) ==
        "[the graph has no fma, so nothing was edited]");
  CHECK(listed(testing::broken_editing_laws<tiny::Mul>(lazy)) ==
        "[replace_all_uses moves every use, outputs included]");
}

}  // namespace fusile::test

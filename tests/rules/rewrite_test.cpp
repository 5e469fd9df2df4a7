#include <set>

#include "failure.hpp"
#include "rules/rewriting.hpp"
#include "support/hazards.hpp"
#include "support/random_graph.hpp"

namespace fusile::test {
namespace {

std::size_t applications(const Optimized& result, std::string_view name) {
  const auto found = std::find_if(result.statistics.begin(), result.statistics.end(),
                                  [&](const auto& count) { return count.name == name; });
  REQUIRE(found != result.statistics.end());
  return found->applied;
}

TEST_CASE("every hazard stays right") {
  for (const std::int64_t scale : {1, 2}) {
    for (const Example& hazard : hazards(scale)) rewritten(hazard);
  }
}

TEST_CASE("bias-free convolutions of one input each get their own bias") {
  for (const Example& hazard : hazards()) {
    if (hazard.name != "conv_bn_siblings_without_bias") continue;
    const Graph graph = rewritten(hazard).graph;
    REQUIRE(operators(graph) == "Conv Conv");
    const auto bias = [&](std::size_t output) {
      return graph.constant(graph.operand(graph.producer(graph.output(output)), 2))->evaluate();
    };
    CHECK(bias(0) != bias(1));
    return;
  }
  FAIL("the hazard is missing");
}

TEST_CASE("random graphs give the same outputs after rewriting, and then stay as they are") {
  std::set<std::string> applied;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const Optimized once = rewritten(random_graph(seed));
    for (const auto& count : once.statistics) {
      if (count.applied != 0) applied.insert(count.name);
    }
    for (const auto& count : optimize(once.graph, builtin_rules(), {}).statistics) {
      if (count.applied != 0) FAIL("seed ", seed, " has more for ", std::string(count.name));
    }
  }
  // Graphs that no rule touches would prove nothing.
  CHECK(applied.size() >= 25);
}

TEST_CASE("most built-in rules are generated code, from match to replacement") {
  const auto all = builtin_training_rules();
  std::size_t compiled = 0;
  std::size_t by_type = 0;
  for (const pattern::PatternInfo& rule : all.patterns()) {
    compiled += rule.compiled ? 1 : 0;
    by_type += rule.description->by_function ? 0 : 1;
  }
  CHECK(10 * compiled >= 9 * all.patterns().size());
  CHECK(4 * by_type >= 3 * all.patterns().size());
}

TEST_CASE("repeats merge in one pass, however far apart their chains lie") {
  ExampleBuilder b;
  const ValueId x = b.data({3});
  const auto chain = [&] {
    return b.op("Sub", {b.op("Exp", {b.op("Neg", {x})}), b.with("Add", b.op("Abs", {x}), 2)});
  };
  Graph graph = b.finish("twice", {chain(), chain(), chain()}).graph;
  CHECK(merge_common_subexpressions(graph) == 10);
  CHECK(operators(graph) == "Abs Add Exp Neg Sub");
}

TEST_CASE("rules and passes are counted, and can be switched off") {
  ExampleBuilder b;
  const ValueId x = b.data({1, 2, 4});
  b.op("Neg", {x});
  const Example example = b.finish(
      "switches",
      {b.op("Sub", {b.with("Add", x, 2), b.with("Add", x, 2)}), b.batch_norm(b.conv(x, 3, 2))});
  const Optimized all = rewritten(example);
  CHECK(operators(all.graph) == "Add Conv Sub");
  for (const std::string_view name : {"conv_batchnorm", "common_subexpressions", "dead_code"}) {
    CHECK(applications(all, name) == 1);
    const Optimized without = rewritten(example, 1e-4, {{std::string(name)}});
    CHECK(applications(without, name) == 0);
    CHECK(without.graph.node_count() == 4);
  }
  CHECK(failure(ErrorKind::bad_argument, [&] {
          return optimize(example.graph, builtin_rules(), {{"conv_bn"}});
        }).starts_with("no pattern is named conv_bn"));
}

}  // namespace
}  // namespace fusile::test

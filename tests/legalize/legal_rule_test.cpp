// Rules that see the chip.
#include <algorithm>

#include "fusile/legalize/planned_for.hpp"
#include "fusile/rules/rewrite.hpp"
#include "fusile/rules/vocabulary.hpp"
#include "support/targets.hpp"

namespace fusile::test {
namespace {

namespace p = pattern;

template <FixedString Name>
struct NegAsMul : p::LegalRule<Name> {
  using match = p::Neg<p::Any<"x">>;
  using replace = p::Mul<p::Any<"x">, p::Scalar<-1>>;
  static bool when(const auto& m) { return !runs_on_chip(m.graph(), m.root()); }
};

struct AsksTooSoon : p::Rule<"asks_too_soon"> {
  using match = p::Neg<p::Any<"x">>;
  using replace = p::Any<"x">;
  static bool when(const auto& m) { return chip_of(m.graph()).cores == 0; }
};

struct OnSmallChips : p::Scope<"on_small_chips"> {
  using match = p::Chain<p::Neg<>, p::Abs<>>;
  static bool when(const auto& m) { return chip_of(m.graph()).ub_size < 16_KiB; }
};

struct OwnLegalPatterns : p::PatternSet<NegAsMul<"neg_as_mul">, OnSmallChips> {};

Example negated() {
  ExampleBuilder b;
  return b.finish("negated", {b.op("Abs", {b.op("Neg", {b.data({4, 6})})})});
}

std::size_t applications(const Program& program, std::string_view pattern) {
  const auto& counts = program.summary().patterns;
  const auto is_it = [&](const PatternCount& count) { return count.name == pattern; };
  REQUIRE(std::count_if(counts.begin(), counts.end(), is_it) == 1);
  return std::find_if(counts.begin(), counts.end(), is_it)->applied;
}

Target without_neg() {
  static constexpr auto operators = std::to_array<SupportedOperator>({{"Mul"}, {"Abs"}});
  Target target = target_of<TinyChip>;
  target.operators = operators;
  return target;
}

}  // namespace

TEST_CASE("a legal rule applies where the chip needs it, fused or not, unless it is disabled") {
  const Example example = negated();
  const p::PatternList<Graph> own = OwnLegalPatterns{};
  for (const bool fusion : {true, false}) {
    const Program program = compile(without_neg(), example.graph, own, {.fusion = fusion});
    CHECK(applications(program, "neg_as_mul") == 1);
    CHECK(program.summary().host_kernels == 0);
    check_simulates(example, program);
  }
  CHECK(applications(compile(target_of<TinyChip>, example.graph, own), "neg_as_mul") == 0);
  CHECK(compile(without_neg(), example.graph, own, {.disabled = {"neg_as_mul"}})
            .summary()
            .host_kernels == 1);
  // The rewrite stage leaves it alone.
  CHECK(optimize(example.graph, own).statistics.size() == 2);
}

TEST_CASE("the built-in legal rules lie beneath any list, and a namesake replaces one") {
  const Example example = negated();
  CHECK(applications(compile(without_neg(), example.graph, {}), "lower_table") == 0);
  const Program program =
      compile(without_neg(), example.graph, p::PatternSet<NegAsMul<"lower_table">>{});
  CHECK(applications(program, "lower_table") == 1);
}

TEST_CASE("a scope's guard sees the chip, and a plain rule's is told that it cannot") {
  const Example example = negated();
  for (const Bytes size : {8_KiB, 32_KiB}) {
    const Program program =
        compile(target_of<TinyChip>, example.graph, OwnLegalPatterns{}, {.ub_size = size});
    CHECK(applications(program, "on_small_chips") == (size == 8_KiB ? 1 : 0));
  }
  CHECK(mentions(failure(ErrorKind::bad_rule,
                         [&] {
                           return compile(target_of<TinyChip>, example.graph,
                                          p::PatternSet<AsksTooSoon>{});
                         }),
                 "only a LegalRule, a Scope or a Stride"));
}

}  // namespace fusile::test

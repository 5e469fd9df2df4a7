// The stages one at a time, passes between them, and the reasons for a plan.
#include "fusile/compile/stages.hpp"
#include "failure.hpp"
#include "fusile/compile/explain.hpp"
#include "fusile/compile/generic.hpp"
#include "support/chips.hpp"

namespace fusile::test {
namespace {

/// Two independent branches, and their sum.
Example two_branches() {
  ExampleBuilder b;
  const ValueId x = b.data({6, 8});
  const ValueId left = b.op("Relu", {b.matmul(x, 8)});
  return b.finish("branches", {b.op("Softmax", {left}), b.op("Softmax", {b.op("Tanh", {x})})});
}

Grouping grouped(const Example& example, const Compilation& how) {
  return stage::group(stage::legalize(stage::rewrite(example.graph, how), how), how);
}

struct ConvThenPool : pattern::Scope<"conv_then_pool"> {
  using match = pattern::Chain<pattern::Contraction, pattern::Elementwise, pattern::Contraction>;
};

}  // namespace

TEST_CASE("the stages in turn give what compile does, and each prints") {
  const Example example = conv_stack(4, 24);
  const Compilation how = compilation_for<TinyChip>(builtin_patterns());
  const Grouping grouping = grouped(example, how);
  CHECK(mentions(to_string(*grouping.draft), "Conv"));
  CHECK(mentions(to_string(grouping), "scope by conv_elemwise"));
  const Timetable tiled = stage::tile(stage::order(grouping, how), how);
  CHECK(mentions(to_string(tiled), "task of kernel 3"));
  CHECK(to_string(stage::place(tiled, how)) == to_string(plan(example)));
  CHECK(mentions(failure(ErrorKind::bad_argument,
                         [&] { return stage::place(stage::order(grouping, how), how); }),
                 "not tiled"));
  CHECK(mentions(failure(ErrorKind::bad_argument, [&] { return stage::tile(tiled, how); }),
                 "tiled already"));
}

TEST_CASE("passes run between the stages, in shape-generic programs too") {
  std::string calls;
  const auto note = [&](char letter) {
    return [&calls, letter](const auto& /*value*/) { calls += letter; };
  };
  const CompileOptions options{.passes = {note('r'), note('l'), note('g'), note('o'), note('t')}};
  const Example example = two_branches();
  check_simulates(example, plan(example, options));
  CHECK(std::exchange(calls, {}) == "rlgot");
  check_simulates(example, compile_generic<TinyChip>(example.graph, {}, options).specialize({}));
  CHECK(calls == "rlgot");
}

TEST_CASE("a pass may change scopes and the order, within what is legal") {
  const Example example = two_branches();
  const Compilation how = compilation_for<TinyChip>(builtin_patterns());
  Grouping grouping = grouped(example, how);
  const std::vector<NodeId> all = grouping.draft->graph.sorted_nodes();
  grouping.scopes = {{"mine", all}};
  const Program whole = stage::place(stage::tile(stage::order(grouping, how), how), how);
  CHECK(whole.summary().kernels == 1);
  check_simulates(example, whole);

  grouping.scopes = {{"twice", {all[0], all[1]}}, {"again", {all[1]}}};
  CHECK(mentions(failure(ErrorKind::bad_argument, [&] { return stage::order(grouping, how); }),
                 "in another scope"));

  grouping.scopes.clear();
  Timetable timetable = stage::order(grouping, how);
  std::size_t swapped = 0;
  for (std::size_t kernel = 0; kernel < timetable.kernels().size(); ++kernel) {
    const auto swap = [&] {
      timetable.swap_with_next(kernel);
      return ++swapped;
    };
    (void)failure(ErrorKind::bad_argument, swap);
  }
  CHECK((swapped > 0 && swapped < timetable.kernels().size() - 1));
  check_simulates(example, stage::place(stage::tile(timetable, how), how));
}

TEST_CASE(
    "a plan's explanation says why a scope was refused, why tiles won, and what bounds them") {
  Target single = target_of<TinyChip>;
  single.scope_anchors = 1;
  single.l2_size = 0;
  single.task_cycles = 1;
  single.rates.dram_bytes = 0.01;
  const Example example = conv_stack(1, 24, 2);
  const PlanExplanation why = explain_plan(
      example.graph, {single, builtin_patterns() + pattern::PatternSet<ConvThenPool>{}});
  REQUIRE(why.refusals.size() == 1);
  CHECK(why.refusals[0].pattern == "conv_then_pool");
  CHECK(mentions(why.refusals[0].reason, "scope_anchors"));
  REQUIRE(why.kernels.size() == 2);
  CHECK(why.kernels[0].bound == "off-chip bandwidth");
  CHECK(mentions(why.kernels[0].tiles, "would be better, but needs"));
  CHECK(mentions(why.kernels[0].tiles, "% more off chip"));

  single.rates = {.dram_bytes = 1e6, .multiply_adds = 1};
  CHECK(explain_plan(example.graph, {single, builtin_patterns()}).kernels[0].bound ==
        "the matrix unit");
}

}  // namespace fusile::test

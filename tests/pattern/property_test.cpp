#include <doctest/doctest.h>

#include <cstdlib>
#include <new>
#include <tuple>

#include "fusile/graph/dump.hpp"
#include "fusile/pattern/captures.hpp"
#include "fusile/pattern/detail/search.hpp"
#include "fusile/pattern/rewrite.hpp"
#include "image_graph.hpp"
#include "operators.hpp"
#include "oracle.hpp"
#include "solution.hpp"

namespace {
std::size_t allocations = 0;
}

void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size + 1)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace fusile::test {
namespace {

// The oracle knows these two predicates by heart.
struct IsUnary {
  static bool test(const Graph& graph, NodeId node) { return graph.operand_count(node) == 1; }
};
struct IsInput {
  static bool test(const Graph& graph, ValueId value) { return graph.is_input(value); }
};

template <FixedString Name, class Match, int Priority = 0>
struct Probe : Rule<Name> {
  static constexpr int priority = Priority;
  using match = Match;
  static ValueId rewrite(const auto& /*m*/, auto& /*builder*/) { return ValueId::none; }
};

struct Guarded : Probe<"guarded", Mul<X, Neg<Y>>> {
  static bool when(const auto& m) { return m["x"_c] != m["y"_c]; }
};

template <FixedString Name, class Input>
using Shifted = Local<Name, Sub<Outer<Input>, Const<"c">>>;

struct Probes
    : PatternSet<
          Guarded, Probe<"plain", Add<Mul<X, Y>, Z>>, Probe<"repeated", Add<Mul<X, Y>, X>, 2>,
          Probe<"many_orders", Add<Mul<Add<X, Const<>>, Mul<Y, Neg<>>>, Add<X, Z>>, 3>,
          Probe<"dag", Mul<As<"y", Relu<X>>, Sigmoid<Y>>, 1>,
          Probe<"twice", Sub<Relu<X>, Neg<Relu<Y>>>>, Probe<"open", Sub<Relu<>, Mul<>>>,
          Probe<"loose", Sub<Neg<X>, Rank<2>>>, Probe<"shared", Neg<Shared<Mul<Relu<X>, Y>>>>,
          Probe<"classes", Relu<OfClass<OpClass::elementwise, X, Contraction>>>,
          Probe<"predicates", Sub<IsUnary, Any<"y", Satisfies<IsInput>>>>,
          Probe<"any_root", AllOf<AnyOp, Rank<0>>, -1>,
          Probe<"numbers", Mul<Scalar<0.5, 0.01>, Any<"x", Not<Const<"", Is<1>>>, Floating>>>,
          Probe<"attributes",
                Softmax<Conv<X, Y, Attr<"group", Not<Is<1>>>, Attr<"mode", Text<"same">>>,
                        Attr<"axis", AxisAt<-1>>>>,
          Probe<"same_attribute",
                Softmax<Softmax<X, Attr<"axis", Any<"k">>>, Attr<"axis", Any<"k">>, Attr<"scale">>>,
          Probe<"optional", Relu<Conv<X, Y, Optional<Const<"z">>, AnyAttrs>>>,
          Probe<"absent", Neg<Conv<X, Y, OneOf<Absent, Relu<Z>>, AnyAttrs>>>,
          Probe<"maybe", Sigmoid<Maybe<Mul<Maybe<Neg<Relu<X>>>, Const<"c">>>>>,
          Probe<"one_of", OneOf<Relu<OneOf<Neg<X>, Sub<X, X>>>, Neg<Add<X, Const<>>>>>,
          Probe<"chain", Chain<MatMul<X, Y>, Repeat<As<"z", Elementwise>, 1, 3>>, -1>,
          Probe<"prev", Chain<X, Repeat<Add<Prev, Const<"c">>, 0, 3>, Maybe<Neg<Prev>>, Relu<Prev>>,
                -1>,
          Probe<"rest", Sum<Neg<X>, Rest<"y">>>, Probe<"each", Sum<X, Each<Maybe<Relu<Y>>, 1, 2>>>,
          Probe<"result", Sub<Result<1, Multi<X>>, OneOf<AnyResult<Multi<X>>, Y>>>,
          Probe<"every_result", EveryResult<Multi<Relu<X>, Rest<>>>>,
          Probe<"side_output", Sub<Out<"m", Neg<X>>, Y>>,
          Probe<"together", Together<Sigmoid<X>, Neg<Add<X, Y>>>>,
          Probe<"siblings", Siblings<MatMul<Same<"x">, Y>, 2, 3>>,
          Probe<"dims", MatMul<Any<"x", Shaped<"_, 3*n">>, AllOf<Any<"y">, Shaped<"..., n, _">>>>,
          Probe<"bound_dims", Reshape<Any<"x", Shaped<"n, _">>, IntsOf<"_, n">>>,
          Probe<"permutation", Transpose<Transpose<X, Attr<"perm", Ints<1, 0>>>, AnyAttrs>>,
          Probe<"net_effect", Relu<Rearranged<"a (b c) -> b a c", X>>>,
          Probe<"alias", Add<Shifted<"p", X>, Shifted<"q", Y>>>,
          Probe<"skipped_choice",
                Sub<Maybe<As<"z", Sub<OneOf<Relu<X>, Add<X, Y>>, Y>>>, OneOf<Z, Y>>>,
          Probe<"bound_one_way", Sub<OneOf<Neg<X>, Relu<Y>>, Add<X, Y>>>,
          Probe<"negated_node", Sub<X, AllOf<Not<Mul<X, Y>>, Y>>>,
          Probe<"optional_choice", Conv<X, Y, Optional<Add<Y, Z>>, AnyAttrs>>,
          Probe<"nested_rounds", Sum<Each<Chain<X, Repeat<Mul<Prev, Same<"y">>, 0, 2>>, 2, 3>>>,
          Probe<"nested_chains",
                Chain<Relu<X>, Repeat<Chain<Neg<Prev>, Maybe<Sigmoid<Prev>>>, 1, 2>>>,
          Probe<"fixed_extents", Neg<Any<"x", Shaped<"..., 6">, Shaped<"2, _">>>>,
          Probe<"many_choices", OneOf<Mul<As<"z", OneOf<Add<X, Neg<Y>>, Sub<Relu<X>, Y>>>, Const<>>,
                                      Chain<Relu<X>, Add<Mul<Prev, Y>, Maybe<Neg<Y>>>>>>,
          Probe<"symmetric", Sub<Add<X, Y>, Mul<Z, Any<"w">>>>> {};

/// Small enough for its whole tree to be code; most of the large set's is tables.
template <class... All>
auto as_tuple(engine::List<All...> /*all*/) -> std::tuple<All...>;
template <std::size_t... Places>
using Some = PatternSet<std::tuple_element_t<Places, decltype(as_tuple(Probes::Members{}))>...>;
struct FewProbes : Some<0, 1, 2, 3, 4, 8, 15, 16, 17, 18, 21> {};
static_assert(engine::CompiledSet<FewProbes>::tree.leaf_count <= engine::most_leaves_as_code);
static_assert(engine::CompiledSet<Probes>::tree.leaf_count > engine::most_leaves_as_code);

const auto& probes = engine::CompiledSet<Probes>::for_matching<Graph>;

std::set<Solution> expected_at(const Graph& graph, const engine::Description& pattern,
                               NodeId node) {
  std::set<Solution> solutions = brute_force(graph, *pattern.match, node);
  std::erase_if(solutions, [&](const Solution& solution) {
    return pattern.guarded &&
           solution.captures.begin()->substr(1) == solution.captures.rbegin()->substr(1);
  });
  return solutions;
}

/// The ways in which the driver finds a rule that the tree alone decides.
std::set<Solution> replayed(const Graph& graph, NodeId node, std::size_t rule) {
  using Compiled = engine::CompiledSet<Probes>;
  engine::Answers answers(Compiled::operators);
  answers.update(graph);
  std::array<engine::Index, Compiled::leaves.size()> passed{};
  const auto* end = engine::run_tree<Probes>(graph, answers.table(), node, {0, passed.data()});
  const engine::Description& pattern = *probes[rule].pattern;
  engine::Replay<Graph> replay(graph);
  std::set<Solution> ways;
  for (const auto* leaf = passed.data(); leaf != end; ++leaf) {
    if (Compiled::leaves[*leaf].rule != rule) continue;
    for (std::uint32_t swaps = 0; swaps == 0 || swaps < replay.ways(); ++swaps) {
      ways.insert(solution_of(replay.run(pattern, *Compiled::leaves[*leaf].variant, node, swaps),
                              pattern.program->capture_count));
    }
  }
  return ways;
}

/// Each probe's generated matcher, even where the tree needs none.
template <class... All>
auto matchers_of(engine::List<All...> /*all*/) {
  return engine::permuted(std::array{&engine::GeneratedMatcher<All, Graph>::run...},
                          engine::CompiledSet<Probes>::order);
}
const auto matchers = matchers_of(Probes::Members{});

/// Counts in `found` the nodes at which each pattern matches.
void compare_with_oracle(const Graph& graph, std::vector<std::size_t>& found) {
  engine::Order<Graph> order(graph, graph.sorted_nodes());
  engine::Search<Graph> search(graph, order);
  Matcher<Probes, Graph> matcher(graph);
  Matcher<FewProbes, Graph> few(graph);
  for (const NodeId node : graph.sorted_nodes()) {
    std::set<std::string_view> matching;
    std::optional<std::size_t> first;
    for (std::size_t rule = 0; rule < probes.size(); ++rule) {
      const engine::Description& pattern = *probes[rule].pattern;
      std::vector<Solution> searched;
      std::vector<Solution> generated;
      const auto noting = [&](std::vector<Solution>& ways) {
        return [&] {
          ways.push_back(solution_of(search.bindings(), pattern.program->capture_count));
          return false;
        };
      };
      search.match_rule(probes[rule], node, noting(searched));
      search.run(probes[rule], matchers[rule], node, noting(generated));
      const std::set<Solution> actual(searched.begin(), searched.end());
      // The order counts too: the first way is the one that is applied.
      if (generated != searched ||
          (probes[rule].match == nullptr && replayed(graph, node, rule) != actual)) {
        FAIL(detail::join_text("the code for ", pattern.name, " errs at ", graph.label(node),
                               " in\n", graph));
      }
      if (actual != expected_at(graph, pattern, node)) {
        FAIL(detail::join_text(pattern.name, " matches ", actual.size(), " ways at ",
                               graph.label(node), " in\n", graph));
      }
      if (actual.empty()) continue;
      ++found[rule];
      matching.insert(pattern.name);
      if (!first) first = rule;
    }
    const std::size_t before = allocations;
    const std::optional<std::size_t> chosen = matcher.first(node);
    const std::size_t after = allocations;
    CHECK(after == before);
    std::size_t among_few = 0;
    while (among_few < few.size() && !matching.contains(few.name(among_few))) ++among_few;
    if (chosen != first || few.first(node).value_or(few.size()) != among_few)
      FAIL(detail::join_text("the tree errs at ", graph.label(node), " in\n", graph));
  }
}

}  // namespace

TEST_CASE(
    "generated code, the search and the tree agree with brute force, and matching allocates "
    "nothing") {
  static const PatternList<Graph> list = Probes{};
  std::vector<std::size_t> total(probes.size());
  for (std::uint64_t seed = 0; seed < 24 * probes.size(); ++seed) {
    Graph graph = ImageGraph(*probes[seed % probes.size()].pattern->match, seed).take();
    std::vector<std::size_t> found(probes.size());
    compare_with_oracle(graph, found);
    // Each probe declines, so the driver has to try every rule that its tree lets through.
    const Statistics counts = rewrite(graph, list);
    for (std::size_t rule = 0; rule < probes.size(); ++rule) {
      CHECK(counts[rule].matched == found[rule]);
      total[rule] += found[rule];
    }
  }
  for (std::size_t rule = 0; rule < probes.size(); ++rule) {
    CHECK_MESSAGE(total[rule] >= 2, std::string(probes[rule].pattern->name));
  }
}

TEST_CASE("captures can be copied out, each with the type that its place gives it") {
  using Stacked =
      Probe<"stacked",
            Chain<Conv<Any<"x", Shaped<"_, n">>, Y, Optional<Z>, Attr<"group", Any<"g">>>,
                  Repeat<Add<Prev, Const<"terms">>, 1, 4>>>;
  const Graph graph = parse("last = Add(2, Add(Conv(a, W, group=3), 1)); last");
  const auto captures = match<Stacked>(graph, node_named(graph, "last")).value();
  CHECK(captures["x"_c].value() == graph.inputs()[0]);
  CHECK(captures["n"_c].value() == 3);
  CHECK((*captures["g"_c] == Attribute(3)));
  CHECK_FALSE(captures["z"_c].has_value());
  REQUIRE(captures["terms"_c].size() == 2);
  CHECK(captures["terms"_c][1].scalar() == 2);
  CHECK(boost::hana::length(captures.map).value == 6);
}

}  // namespace fusile::test

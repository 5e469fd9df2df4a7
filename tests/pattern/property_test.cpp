#include <doctest/doctest.h>

#include <cstdlib>
#include <map>
#include <new>
#include <tuple>

#include "fusile/graph/dump.hpp"
#include "fusile/graph/op_set.hpp"
#include "fusile/pattern/captures.hpp"
#include "fusile/pattern/rewrite.hpp"
#include "fusile/pattern/scopes.hpp"
#include "operators.hpp"
#include "oracle.hpp"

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

namespace engine = detail::matching;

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
          Probe<"alias", Add<Shifted<"p", X>, Shifted<"q", Y>>>> {};

/// Small enough for its whole tree to be code; most of the large set's is tables.
template <class... All>
auto as_tuple(engine::List<All...> /*all*/) -> std::tuple<All...>;
template <std::size_t... Places>
using Some = PatternSet<std::tuple_element_t<Places, decltype(as_tuple(Probes::Members{}))>...>;
struct FewProbes : Some<0, 1, 2, 3, 4, 8, 15, 16, 17, 18, 21> {};
static_assert(engine::CompiledSet<FewProbes>::tree.leaf_count <= engine::most_leaves_as_code);
static_assert(engine::CompiledSet<Probes>::tree.leaf_count > engine::most_leaves_as_code);

const auto& probes = engine::CompiledSet<Probes>::for_matching<Graph>;

/// Mostly in the image of one pattern, so that it matches and nearly matches often.
class RandomGraph {
 public:
  RandomGraph(const engine::Syntax& pattern, std::uint64_t seed) : random_(seed) {
    ops_.add<toy::Add, toy::Mul, toy::Sub, toy::Relu, toy::Sigmoid, toy::MatMul, toy::Neg,
             toy::Conv, toy::Softmax, toy::Sum, toy::Multi, toy::Reshape, toy::Transpose>();
    values_ = {b_.input("a", {2, 6}), b_.input("b", {2, 6})};
    for (int tries = 0; tries < 4 && b_.graph().node_count() < 9; ++tries) imitate(pattern);
    for (const ValueId value : values_) {
      if (random_.chance(b_.graph().use_count(value) == 0 ? 0.6 : 0.05)) b_.output("y", value);
    }
  }

  Graph take() { return b_.finish(); }

 private:
  ValueId leaf(bool constant) {
    if (!constant && random_.chance(0.85)) {
      return values_[random_.bits() % (random_.chance(0.6) ? 2 : values_.size())];
    }
    if (random_.chance(0.3)) return b_.weights({6});
    return b_.scalar(random_.pick(std::array{0.5, 0.502, 0.6, 1.0}));
  }

  ValueId imitate(const engine::Syntax& syntax) {
    if (syntax.head->kind != engine::Kind::capture || syntax.head->text.empty())
      return build(syntax);
    const auto [named, added] = names_.try_emplace(syntax.head->text);
    if (added || random_.chance(syntax.child_count == 0 ? 0.3 : 0.6)) named->second = build(syntax);
    return named->second;
  }

  ValueId build(const engine::Syntax& syntax) {
    using enum engine::Kind;
    const engine::Kind kind = syntax.head->kind;
    std::vector<ValueId> parts;
    for (std::size_t at = 0; at < syntax.child_count; ++at) {
      if (!is_attribute(syntax.children[at]->head->kind))
        parts.push_back(imitate(*syntax.children[at]));
      if (kind == chain) prev_ = parts.back();
    }
    if (kind == prev) return prev_;
    if (kind == repeat && random_.chance(0.6)) {
      prev_ = parts.back();
      return imitate(syntax);
    }
    for (int steps = 0; kind == rearranged && steps < 3; ++steps) {
      if (steps < 2 || random_.chance(0.3))
        parts[0] = add(*ops_.find("", steps == 1 ? "Transpose" : "Reshape"), {parts[0]});
    }
    if (!is_node(kind)) {
      if (parts.empty() || random_.chance(0.05)) return leaf(kind == constant || kind == scalar);
      return kind == one_of ? random_.pick(parts) : kind == chain ? parts.back() : parts.front();
    }
    const OpInfo* known = random_.chance(0.93) ? ops_.find("", syntax.head->word) : nullptr;
    if (syntax.head->word == "contraction") known = ops_.find("", "MatMul");
    if (parts.empty() && prev_ != ValueId::none) parts.push_back(prev_);
    return add(known == nullptr ? *random_.pick(ops_.all()) : *known, parts);
  }

  ValueId add(const OpInfo& op, std::vector<ValueId> operands) {
    if (random_.chance(0.15) && !operands.empty()) operands.pop_back();
    while (operands.size() < op.min_operands() || random_.chance(0.2))
      operands.push_back(leaf(false));
    operands.resize(std::min(operands.size(), op.max_operands()));
    if (op.commutative && random_.chance(0.5)) std::swap(operands[0], operands[1]);
    const Shape shape = b_.type(operands[0]).shape;
    Attributes attributes;
    for (const AttributeSpec& spec : op.attributes) {
      if (spec.name == "perm") attributes.set("perm", permutation(shape.size()));
      if (!spec.has_default || random_.chance(spec.kind == AttributeKind::integer ? 0.4 : 0.8))
        continue;
      attributes.set(spec.name, spec.kind == AttributeKind::text
                                    ? Attribute("full")
                                    : Attribute(random_.integer(0, 1)));
    }
    if (op.key.name == "Reshape") {
      const std::vector<Shape> shapes{{2, 2, 3}, {2, 3, 2}, {2, 2, 3}, {6, 2}, {2, 6}};
      operands[1] = b_.integers(element_count(shape) == 12 ? random_.pick(shapes) : shape);
    }
    try {
      const auto results = b_.add(op, operands, attributes, op.max_results == 1 ? 1 : 2);
      values_.insert(values_.end(), results.begin(), results.end());
      return random_.pick(results);
    } catch (const Error&) {
      return operands[0];
    }
  }

  Extents permutation(std::size_t rank) {
    Extents order;
    for (std::size_t axis = 0; axis < rank; ++axis)
      order.push_back(static_cast<std::int64_t>(axis));
    if (rank > 1) std::swap(order[1], order[random_.chance(0.7) ? 0 : rank - 1]);
    return order;
  }

  Random random_;
  OpSet ops_;
  GraphBuilder b_;
  std::vector<ValueId> values_;
  std::map<std::string_view, ValueId> names_;
  ValueId prev_ = ValueId::none;
};

Solution solution_of(const engine::Bindings<Graph>& found, engine::Index capture_count) {
  Solution solution{{found.members.begin(), found.members.end()},
                    {found.outputs.begin(), found.outputs.end()}};
  for (engine::Index slot = 0; slot < capture_count; ++slot) {
    const engine::Capture& capture = found.captures[slot];
    const auto note = [&](const engine::Binding<Graph>* bound) {
      CHECK((bound != nullptr || capture.optional));
      if (bound == nullptr) return;
      solution.captures.insert(detail::join_text(
          capture.name(), '=',
          bound->attribute != nullptr     ? to_string(*bound->attribute)
          : bound->value == ValueId::none ? to_string(found.dims[bound->index])
                                          : detail::join_text('%', index_of(bound->value))));
    };
    if (capture.hidden()) continue;
    if (capture.repetition == engine::nothing) {
      note(found.find(slot));
    } else {
      found.for_each(slot, note);
    }
  }
  return solution;
}

std::set<Solution> expected_at(const Graph& graph, const engine::Description& pattern,
                               NodeId node) {
  std::set<Solution> solutions = brute_force(graph, *pattern.match, node);
  std::erase_if(solutions, [&](const Solution& solution) {
    return pattern.guarded &&
           solution.captures.begin()->substr(1) == solution.captures.rbegin()->substr(1);
  });
  return solutions;
}

/// What the driver does without a search: the rule's first variant to pass, if that is exact.
std::optional<Solution> replayed(const Graph& graph, NodeId node, std::size_t rule) {
  using Compiled = engine::CompiledSet<Probes>;
  engine::Answers answers(Compiled::operators);
  answers.update(graph);
  std::array<engine::Index, Compiled::leaves.size()> passed{};
  const auto* end = engine::run_tree<Probes>(graph, answers.table(), node, {0, passed.data()});
  engine::Index first = engine::nothing;
  for (const auto* leaf = passed.data(); leaf != end; ++leaf) {
    if (Compiled::leaves[*leaf].rule == rule) first = std::min(first, *leaf);
  }
  if (first == engine::nothing || !Compiled::leaves[first].variant->exact) return std::nullopt;
  const engine::Description& pattern = *probes[rule].pattern;
  return solution_of(
      engine::Replay<Graph>(graph).run(pattern, *Compiled::leaves[first].variant, node),
      pattern.program->capture_count);
}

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
      std::set<Solution> actual;
      search.match_rule(probes[rule], node, [&] {
        const Solution solution = solution_of(search.bindings(), pattern.program->capture_count);
        if (actual.empty()) CHECK((replayed(graph, node, rule).value_or(solution) == solution));
        actual.insert(solution);
        return false;
      });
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

TEST_CASE("the search and the tree agree with brute force, and neither allocates") {
  static const PatternList<Graph> list = Probes{};
  std::vector<std::size_t> total(probes.size());
  for (std::uint64_t seed = 0; seed < 24 * probes.size(); ++seed) {
    Graph graph = RandomGraph(*probes[seed % probes.size()].pattern->match, seed).take();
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

namespace {

struct Paths : Scope<"paths"> {
  using match = Chain<Contraction, Repeat<Elementwise, 1, 3>>;
};
struct Grown : Scope<"grown"> {
  using match = Chain<Contraction, Region<Elementwise>>;
};

/// Whether each member but the first is elementwise, and reads the one before or else any before.
bool is_linked(const Graph& graph, const std::set<NodeId>& members, bool as_path) {
  for (auto node = std::next(members.begin()); node != members.end(); ++node) {
    bool linked = false;
    for (const ValueId operand : graph.operands(*node)) {
      const NodeId producer = graph.producer(operand);
      linked = linked || (as_path ? producer == *std::prev(node) : members.contains(producer));
    }
    if (!linked || graph.op(*node).op_class != OpClass::elementwise) return false;
  }
  return !has_detour(graph, members);
}

void compare_scopes(const Graph& graph, NodeId anchor, NodeId taken, std::size_t& offered) {
  static const PatternList<Graph> list = PatternSet<Paths, Grown>{};
  std::array<std::set<std::set<NodeId>>, 2> offers;
  std::array<std::size_t, 2> last_size{99, 99};
  ScopeFinder(graph, list)
      .offer(
          anchor, [&](NodeId node) { return node != taken; },
          [&](const PatternInfo& pattern, std::span<const NodeId> members) {
            const std::size_t which = pattern.name == "grown" ? 1 : 0;
            CHECK(members.size() <= std::exchange(last_size[which], members.size()));
            CHECK(offers[which].emplace(members.begin(), members.end()).second);
            ++offered;
            return false;
          });
  std::set<std::set<NodeId>> paths;
  std::set<NodeId> largest{anchor};
  for (std::size_t subset = 1; subset < (1U << (graph.node_limit() - index_of(anchor) - 1));
       ++subset) {
    std::set<NodeId> members{anchor};
    for (std::size_t bit = 0; (subset >> bit) != 0; ++bit) {
      if (((subset >> bit) & 1U) != 0)
        members.insert(static_cast<NodeId>(index_of(anchor) + 1 + bit));
    }
    if (members.contains(taken) || !is_linked(graph, members, false)) continue;
    if (members.size() <= 4 && is_linked(graph, members, true)) paths.insert(members);
    if (members.size() > largest.size()) largest = members;
  }
  CHECK((offers[0] == paths));
  std::set<std::set<NodeId>> prefixes;
  for (; largest.size() > 1; largest.erase(*largest.rbegin())) prefixes.insert(largest);
  CHECK((offers[1] == prefixes));
}

}  // namespace

TEST_CASE("scopes are just the subsets of nodes that brute force finds") {
  std::size_t offered = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const Graph graph = RandomGraph(engine::syntax_of<Paths::match>, seed).take();
    for (const NodeId node : graph.sorted_nodes()) {
      if (graph.op(node).op_class != OpClass::contraction ||
          graph.node_limit() > index_of(node) + 11)
        continue;
      compare_scopes(graph, node, static_cast<NodeId>(seed % 16), offered);
    }
  }
  CHECK(offered > 100);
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

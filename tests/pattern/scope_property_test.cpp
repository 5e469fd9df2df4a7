#include <doctest/doctest.h>

#include <array>
#include <set>

#include "fusile/pattern/scopes.hpp"
#include "image_graph.hpp"
#include "oracle.hpp"
#include "solution.hpp"

namespace fusile::test {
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

template <FixedString Name, class Match>
struct ScopeProbe : Scope<Name> {
  using match = Match;
};
struct StrideProbe : Stride<"run"> {
  using match = Region<OneOf<Relu<X>, Add<X, Const<"c">>>>;
};

struct ScopeProbes
    : PatternSet<
          Paths, Grown, StrideProbe, ScopeProbe<"only_region", Region<As<"y", Elementwise>, 2>>,
          ScopeProbe<"only_repeat", Repeat<As<"y", OneOf<Relu<>, Mul<>>>, 2, 3>>,
          ScopeProbe<"shared_name", Chain<Sub<X, Y>, Maybe<Neg<Prev>>, Add<Prev, X>>>,
          ScopeProbe<"wide_step", Chain<Relu<X>, Mul<Prev, Maybe<Sigmoid<Prev>>>>>,
          ScopeProbe<"nested", Chain<Relu<X>, Repeat<Chain<Neg<Prev>, Sigmoid<Prev>>, 1, 2>>>,
          ScopeProbe<"either", OneOf<Chain<Neg<X>, Relu<>>, Sub<Shared<Relu<X>>, Not<X>>>>,
          ScopeProbe<"late_dims",
                     Chain<MatMul<Any<"x", Shaped<"_, 3*n">>, Y>, As<"z", Relu<>, Shaped<"n, _">>>>,
          ScopeProbe<"net_effect", Relu<Rearranged<"", X>>>,
          ScopeProbe<"tree", Add<Out<"m", Neg<X>>, Sum<Each<Y>>>>,
          ScopeProbe<"together", Together<Sigmoid<X>, Neg<Add<X, Y>>>>,
          ScopeProbe<"siblings", Siblings<MatMul<Same<"x">, Y>, 2, 3>>> {};

/// A search that has an observer reads the terms.
struct Idle {
  void operator()(const auto& /*state*/, int /*depth*/, const auto& /*miss*/) const {}
};

template <class Observer>
std::vector<Solution> ways_at(const Graph& graph, const engine::Entry<Graph>& probe, NodeId node,
                              NodeId taken) {
  engine::Order<Graph> order(graph, graph.sorted_nodes());
  engine::ScopeSearch<Graph, Observer> search(graph, order);
  std::vector<Solution> ways;
  const auto note = [&] {
    ways.push_back(solution_of(search.bindings(), probe.pattern->program->capture_count));
    return false;
  };
  if (probe.pattern->program->kind == PatternKind::scope) {
    search.match_scope(probe, node, [&](NodeId member) { return member != taken; }, note);
  } else if (search.admits(probe, node)) {
    ways.emplace_back();
  }
  return ways;
}

}  // namespace

TEST_CASE("generated scopes and strides match as the search does, and in its order") {
  const auto& all = engine::CompiledSet<ScopeProbes>::for_matching<Graph>;
  std::vector<std::size_t> found(all.size());
  for (std::uint64_t seed = 0; seed < 24 * all.size(); ++seed) {
    const Graph graph = ImageGraph(*all[seed % all.size()].pattern->match, seed).take();
    const auto taken = static_cast<NodeId>(seed % 17);
    for (const NodeId node : graph.sorted_nodes()) {
      for (std::size_t probe = 0; probe < all.size(); ++probe) {
        const auto generated = ways_at<engine::Unobserved>(graph, all[probe], node, taken);
        if (generated != ways_at<Idle>(graph, all[probe], node, taken)) {
          FAIL(detail::join_text("the code for ", all[probe].pattern->name, " errs at ",
                                 graph.label(node), " in\n", graph));
        }
        found[probe] += generated.size();
      }
    }
  }
  for (std::size_t probe = 0; probe < all.size(); ++probe)
    CHECK_MESSAGE(found[probe] >= 2, std::string(all[probe].pattern->name));
}

TEST_CASE("a detour is found behind a value that is many graph outputs") {
  GraphBuilder b;
  ValueId side = b.input("side", {2});
  const ValueId first = b.add<toy::Relu>({b.input("x", {2})});
  const ValueId between = b.add<toy::Sigmoid>({first});
  for (int count = 0; count < 200; ++count) {
    side = b.add<toy::Sigmoid>({side});
    b.output(std::to_string(count), first);
  }
  const ValueId last = b.add<toy::Sub>({between, side});
  const Graph graph = b.finish();
  engine::Stack<NodeId> members;
  members.push(graph.producer(first));
  members.push(graph.producer(last));
  CHECK(engine::Order<Graph>(graph, graph.sorted_nodes()).detour(members) ==
        graph.producer(between));
}

TEST_CASE("scopes are just the subsets of nodes that brute force finds") {
  std::size_t offered = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const Graph graph = ImageGraph(engine::syntax_of<Paths::match>, seed).take();
    for (const NodeId node : graph.sorted_nodes()) {
      if (graph.op(node).op_class != OpClass::contraction ||
          graph.node_limit() > index_of(node) + 11)
        continue;
      compare_scopes(graph, node, static_cast<NodeId>(seed % 16), offered);
    }
  }
  CHECK(offered > 100);
}

}  // namespace fusile::test

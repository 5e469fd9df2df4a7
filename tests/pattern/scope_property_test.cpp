#include <doctest/doctest.h>

#include <array>
#include <set>

#include "fusile/pattern/scopes.hpp"
#include "image_graph.hpp"
#include "oracle.hpp"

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

}  // namespace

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

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "fusile/graph/graph.hpp"
#include "fusile/pattern/detail/bindings.hpp"

namespace fusile::detail::matching {

template <class G>
concept DenseNodes = requires(const G& graph) { graph.node_limit(); } &&
                     (requires(const G& graph, typename G::Node node) { graph.index_of(node); } ||
                      requires(typename G::Node node) { index_of(node); });

/// Visits at most `most` of the value's uses.
template <MatchableGraph G>
void for_some_readers(const G& graph, typename G::Value value, std::size_t most,
                      const auto& visit) {
  if constexpr (std::is_same_v<G, Graph>) {
    for (const auto use : graph.uses(value)) {
      if (most-- == 0) break;
      visit(use.node);
    }
  } else {
    std::size_t seen = 0;
    graph.for_each_reader(value, [&](typename G::Node reader) {
      if (seen++ < most) visit(reader);
    });
  }
}

template <MatchableGraph G>
void for_some_consumers(const G& graph, typename G::Node node, std::size_t most,
                        const auto& visit) {
  for (std::size_t at = 0, count = graph.result_count(node); at < count; ++at) {
    for_some_readers(graph, graph.result(node, at), most, [&](typename G::Node reader) {
      if (reader != no<typename G::Node>()) visit(reader);
    });
  }
}

struct NodeState {
  /// Never less than a producer's; 0 for a node that is not in the graph.
  std::uint32_t rank = 0;
  /// The last traversal that came by.
  std::uint32_t visit = 0;
  /// While it waits in the running sweep, 1 + how far it lies from a change; else 0.
  std::uint32_t queued = 0;
};

/// A topological order that survives edits. It bounds each search for a cycle to the nodes that
/// lie between the members of a match.
template <MatchableGraph G>
class Order {
 public:
  using Node = typename G::Node;

  Order() = default;
  Order(const G& graph, const auto& sorted) : graph_(&graph) {
    if constexpr (DenseNodes<G>) {
      states_.reserve(2 * graph.node_limit());
      grow(graph.node_limit());
    } else {
      states_.reserve(sorted.size());
    }
    pending_.reserve(sorted.size());
    std::uint32_t rank = 0;
    for (const Node node : sorted) (*this)[node].rank = ++rank;
  }

  [[gnu::always_inline]] NodeState& operator[](Node node) {
    if constexpr (DenseNodes<G>) {
      std::size_t index = 0;
      if constexpr (requires { graph_->index_of(node); }) {
        index = graph_->index_of(node);
      } else {
        index = index_of(node);
      }
      if (index >= limit_) [[unlikely]]
        grow(index + 1024);
      return states_[index];
    } else {
      return states_[node];
    }
  }

  std::uint32_t begin_traversal() { return ++traversals_; }

  /// A node outside `members` that depends on one of them and feeds another, or no node.
  [[nodiscard]] Node detour(const Stack<Node>& members) {
    const std::uint32_t inside = begin_traversal();
    const std::uint32_t seen = begin_traversal();
    std::uint32_t lowest = ~0U;
    std::uint32_t highest = 0;
    std::uint32_t last_wide = 0;
    for (const Node member : members) {
      const std::uint32_t rank = (*this)[member].rank;
      lowest = std::min(lowest, rank);
      highest = std::max(highest, rank);
      if (graph_->operand_count(member) >= wide) last_wide = std::max(last_wide, rank);
      (*this)[member].visit = inside;
    }
    pending_.assign(members.begin(), members.end());
    drop_if_alone_at(lowest, pending_);
    // Looking ahead settles the members up to one of many operands, though a later one has many
    // readers.
    if (last_wide != 0) {
      const std::optional<Node> ahead = detour_ahead(members, last_wide, inside, seen, wide);
      if (ahead && *ahead != no<Node>()) return *ahead;
      if (ahead)
        std::erase_if(pending_, [&](Node member) { return (*this)[member].rank <= last_wide; });
    }
    Node found = no<Node>();
    for (std::size_t steps = 0, patience = 16; !pending_.empty() && found == no<Node>();) {
      const Node node = pending_.back();
      pending_.pop_back();
      const bool outside = (*this)[node].visit == seen;
      // Much may feed members that lie far apart, while little follows them.
      steps += (outside ? 1 : 0) + (graph_->operand_count(node) / wide);
      if (steps >= patience) {
        patience = 2 * steps;
        if (const std::optional<Node> ahead =
                detour_ahead(members, highest, inside, seen, patience))
          return *ahead;
      }
      for_each_producer(*graph_, node, [&](Node producer) {
        NodeState& state = (*this)[producer];
        if (state.visit == inside) {
          if (outside) found = node;
        } else if (state.visit != seen && state.rank >= lowest) {
          state.visit = seen;
          pending_.push_back(producer);
        }
      });
    }
    return found;
  }

  /// Raises whatever depends on `node` and is ranked before it.
  void raise_readers(Node node) {
    const std::uint32_t rank = (*this)[node].rank;
    for (pending_.assign(1, node); !pending_.empty();) {
      const Node next = pending_.back();
      pending_.pop_back();
      for_each_consumer(*graph_, next, [&](Node reader) {
        if ((*this)[reader].rank >= rank) return;
        (*this)[reader].rank = rank;
        pending_.push_back(reader);
      });
    }
  }

 private:
  static constexpr std::size_t wide = 16;

  [[gnu::noinline]] void grow(std::size_t limit) { states_.resize(limit_ = limit); }

  /// No detour ends at a member that precedes all others, or starts at one that follows them.
  void drop_if_alone_at(std::uint32_t rank, std::vector<Node>& members) {
    const auto is_at = [&](Node member) { return (*this)[member].rank == rank; };
    if (std::count_if(members.begin(), members.end(), is_at) == 1) std::erase_if(members, is_at);
  }

  /// As `detour` for those that end by the rank `highest`, or nothing if `steps` do not suffice.
  /// `members` bear the mark `inside`, and some nodes that feed them bear `feeding`; both marks
  /// stay.
  [[gnu::noinline]] std::optional<Node> detour_ahead(const Stack<Node>& members,
                                                     std::uint32_t highest, std::uint32_t inside,
                                                     std::uint32_t feeding, std::size_t steps) {
    const std::uint32_t reached = begin_traversal();
    Node found = no<Node>();
    std::vector<Node> ahead(members.begin(), members.end());
    std::erase_if(ahead, [&](Node member) { return (*this)[member].rank > highest; });
    drop_if_alone_at(highest, ahead);
    for (steps += members.size(); !ahead.empty() && steps > 0; --steps) {
      const Node node = ahead.back();
      ahead.pop_back();
      const bool outside = (*this)[node].visit == reached;
      for (std::size_t at = 0; at < graph_->result_count(node); ++at) {
        if (count_uses(*graph_, graph_->result(node, at)) > steps) return std::nullopt;
      }
      for_each_consumer(*graph_, node, [&](Node reader) {
        NodeState& state = (*this)[reader];
        if (state.visit == feeding) {
          found = reader;
        } else if (state.visit == inside) {
          if (outside) found = node;
        } else if (state.visit != reached && state.rank <= highest) {
          state.visit = reached;
          ahead.push_back(reader);
        }
      });
      if (found != no<Node>()) return found;
    }
    return ahead.empty() ? std::optional(found) : std::nullopt;
  }

  const G* graph_ = nullptr;
  std::conditional_t<DenseNodes<G>, std::vector<NodeState>, std::unordered_map<Node, NodeState>>
      states_;
  std::vector<Node> pending_;
  std::size_t limit_ = 0;
  std::uint32_t traversals_ = 0;
};

}  // namespace fusile::detail::matching

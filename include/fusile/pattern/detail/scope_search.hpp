#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fusile/pattern/detail/search.hpp"

namespace fusile::detail::matching {

/// Matches scopes, whose chains grow from producers towards consumers, and strides. Each step is
/// matched by its generated code, unless an observer is to be told of the misses.
template <MatchableGraph G, class Observer = Unobserved>
class ScopeSearch : public Search<G, Observer> {
  using Base = Search<G, Observer>;

 public:
  using Base::Base;
  using Node = typename G::Node;
  using Value = typename G::Value;

  /// Calls `accept` for each scope at `anchor`, with its members sorted, until it returns true.
  template <class IsFree>
  bool match_scope(const Entry<G>& entry, Node anchor, const IsFree& is_free, Next accept) {
    this->is_free_ = &is_free;
    this->call_is_free_ = [](const void* erased, Node node) -> bool {
      return (*static_cast<const IsFree*>(erased))(node);
    };
    return match_scope(entry, anchor, accept);
  }

  /// Whether `node` may be part of the stride's runs.
  bool admits(const Entry<G>& entry, Node node) {
    this->is_free_ = nullptr;
    this->begin(entry, node);
    return at_node(region_body, node, [&] { return this->once_settled([] { return true; }); });
  }

  /// Whether a stretch of admitted nodes is a match. The guard sees each node's captures.
  bool is_run(const Entry<G>& entry, std::span<const Node> run) {
    const Term& region = entry.pattern->terms[region_body - 1];
    if (static_cast<std::int64_t>(run.size()) < region.low) {
      return miss(Reason::too_few, region_body - 1, {.reader = run.front()});
    }
    if (entry.when == nullptr) return true;
    this->begin(entry, run.front());
    for (const Node node : run) {
      state_.start_round(region_body - 1, false);
      state_.members.clear();
      if (!at_node(region_body, node, [] { return true; })) return false;
    }
    state_.members.clear();
    state_.outputs.clear();
    for (const Node node : run) state_.members.push(node);
    return this->guarded([] { return true; });
  }

 private:
  using Base::candidates_, Base::dead_ends_, Base::graph_, Base::order_, Base::state_, Base::terms_;
  using Base::in_round, Base::match, Base::miss;

  /// A stride's terms are a chain, its one region, and then this.
  static constexpr Index region_body = 2;

  /// How far a chain has grown.
  struct Tip {
    Index chain;
    Index step;
    Node node;  ///< The last so far; none before the first.
    std::int64_t rounds = 0;
  };

  bool match_scope(const Entry<G>& entry, Node anchor, Next accept) {
    this->begin(entry, anchor);
    state_.outputs.clear();
    dead_ends_ = 0;
    const auto finish = [&] {
      if (!state_.members.contains(anchor)) return false;
      return this->once_settled([&] { return this->is_acyclic() && accept_sorted(accept); });
    };
    if constexpr (Base::observed) {
      if (!grows_forwards(terms_[0])) return this->match_roots(finish);
    }
    return start(0, finish);
  }

  bool start(Index index, Next next) {
    if (!grows_forwards(terms_[index])) return at_node(index, state_.root, next);
    if (terms_[index].kind == Kind::chain) {
      return grow({index, first_child(index), no<Node>()}, next);
    }
    for (Index child = first_child(index); child < terms_[index].end; child = terms_[child].end) {
      if (start(child, next)) return true;
    }
    return false;
  }

  bool accept_sorted(Next accept) {
    Stack<Node>& members = state_.members;
    unsorted_.assign(members.begin(), members.end());
    std::sort(&members[0], &members[0] + members.size(),
              [&](Node a, Node b) { return (*order_)[a].rank < (*order_)[b].rank; });
    if (this->guarded(accept)) return true;
    std::copy(unsorted_.begin(), unsorted_.end(), &members[0]);
    return false;
  }

  bool at_node(Index index, Node node, Next next) {
    if constexpr (Base::observed) {
      for (std::size_t at = 0; at < graph_->result_count(node); ++at) {
        if (match(index, {graph_->result(node, at)}, next)) return true;
      }
      return false;
    } else {
      return this->entry_->match_step(*this, index, node, next);
    }
  }

  bool grow(const Tip& tip, Next next) {
    if (tip.step == terms_[tip.chain].end) return next();
    const Term& step = terms_[tip.step];
    const auto move_on = [&](Node node) { return grow({tip.chain, step.end, node}, next); };
    if (step.kind == Kind::region) return grow_region(tip, state_.members.size(), tip.node, next);
    if (step.kind != Kind::repeat) return extend(tip, tip.step, move_on);
    if (tip.rounds < step.high && in_round(
                                      tip.step, false,
                                      [&] {
                                        return extend(tip, first_child(tip.step), [&](Node node) {
                                          return grow({tip.chain, tip.step, node, tip.rounds + 1},
                                                      next);
                                        });
                                      })) {
      return true;
    }
    return tip.rounds >= step.low && move_on(tip.node);
  }

  /// Matches `body` after the tip, in each way that leaves the scope acyclic.
  bool extend(const Tip& tip, Index body, const auto& next) {
    const auto at = [&](Node node) {
      return at_node(body, node, [&] { return this->is_acyclic() && next(node); });
    };
    if (tip.node == no<Node>()) return in_round(tip.chain, false, [&] { return at(state_.root); });
    for (std::size_t index = 0; index < graph_->result_count(tip.node); ++index) {
      const Value value = graph_->result(tip.node, index);
      const auto among_readers = [&](std::size_t first) {
        // The tip comes last among them, and suits only a step that adds no node.
        const std::size_t end = candidates_.size() - (terms_[body].reach == 0 ? 0 : 1);
        if (first == end) miss(Reason::too_few, body, {value});
        for (; first < end && dead_ends_ < Base::patience; ++first) {
          if (at(candidates_[first])) return true;
        }
        return false;
      };
      if (in_round(tip.chain, false, [&] {
            return this->binding({.slot = terms_[tip.chain].slot, .value = value}, [&] {
              return this->with_readers(value, terms_[body].reach, Base::most_readers,
                                        among_readers);
            });
          })) {
        return true;
      }
    }
    ++dead_ends_;
    return false;
  }

  /// The earliest consumer, ranked after `floor`, of `seed` or of the members from `first` on.
  Node next_consumer(Node seed, std::size_t first, std::uint32_t floor) {
    Node best = no<Node>();
    const auto consider = [&](Node node) {
      const std::uint32_t rank = (*order_)[node].rank;
      if (rank > floor && (best == no<Node>() || rank < (*order_)[best].rank) &&
          !state_.members.contains(node)) {
        best = node;
      }
    };
    if (seed != no<Node>()) for_some_consumers(*graph_, seed, Base::most_readers, consider);
    for (; first < state_.members.size(); ++first) {
      for_some_consumers(*graph_, state_.members[first], Base::most_readers, consider);
    }
    return best;
  }

  /// Takes consumers in topological order, so that each prefix is a scope in its own right.
  bool grow_region(const Tip& tip, std::size_t first, Node seed, Next next) {
    const Term& step = terms_[tip.step];
    const bool anchors = tip.node == no<Node>();
    Node node = anchors ? state_.root : next_consumer(seed, first, (*order_)[tip.node].rank);
    for (bool taken = false; node != no<Node>() && !taken && tip.rounds < step.high;) {
      if (in_round(tip.step, false, [&] {
            return at_node(first_child(tip.step), node, [&] {
              if (taken || !this->is_acyclic()) return false;
              taken = true;
              return grow_region({tip.chain, tip.step, node, tip.rounds + 1}, first, seed, next);
            });
          })) {
        return true;
      }
      if (anchors) break;
      if (!taken) node = next_consumer(seed, first, (*order_)[node].rank);
    }
    if (tip.rounds >= step.low) return grow({tip.chain, step.end, tip.node}, next);
    return !anchors && miss(Reason::too_few, tip.step, {graph_->result(tip.node, 0)});
  }

  std::vector<Node> unsorted_;
};

}  // namespace fusile::detail::matching

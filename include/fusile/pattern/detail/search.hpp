#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "fusile/pattern/detail/term_search.hpp"

namespace fusile::detail::matching {

/// Matches whole patterns: finds their roots, and refuses what would be illegal.
template <MatchableGraph G, class Observer = Unobserved>
class Search : public TermSearch<G, Observer> {
  using Base = TermSearch<G, Observer>;

 public:
  using Base::Base;
  using Node = typename G::Node;
  using Value = typename G::Value;

  /// Calls `accept` for each legal match of a rule at `root`, until it returns true. That may edit
  /// the graph, provided that it then either returns true or takes its edits back.
  bool match_rule(const Entry<G>& entry, Node root, Next accept) {
    this->begin(entry, root);
    return match_roots([&] { return once_settled([&] { return is_legal() && accept(); }); });
  }

 protected:
  using Base::entry_, Base::graph_, Base::inputs_, Base::order_, Base::state_, Base::terms_;
  using Base::in_round, Base::match, Base::miss, Base::with;

  /// Beyond this many dead ends, subsets of siblings and paths of a chain are no longer tried.
  static constexpr int patience = 4096;

  bool match_roots(Next next) {
    const Kind kind = terms_[0].kind;
    if (kind == Kind::together) {
      return match_root(1, state_.root, [&] { return match_later_root(terms_[1].end, next); });
    }
    if (kind != Kind::siblings) return match_root(0, state_.root, next);
    dead_ends_ = 0;
    return in_round(0, false, [&] {
      return match_root(1, state_.root, [&] {
        return with_readers(state_.find(terms_[1].target)->value, terms_[1].reach,
                            [&](std::size_t first) { return match_siblings(first, 1, next); });
      });
    });
  }

  bool once_settled(const auto& next) {
    if (this->deferred_.empty()) return next();
    const auto before = this->mark();
    return (this->settle(0) && next()) || this->undo(before);
  }

  bool passes_guard() {
    return entry_->when == nullptr || entry_->when(state_) || miss(Reason::guard, 0, {});
  }

  bool is_acyclic() {
    const Node detour = order_->detour(state_.members);
    return detour == no<Node>() || miss(Reason::cycle, 0, {.reader = detour});
  }

  /// Puts on `candidates_` the nodes that lie at most `reach` steps after `value`, and calls
  /// `next(first)`. They are copied because `accept` may move the graph's own lists.
  bool with_readers(Value value, std::size_t reach, const auto& next) {
    const std::size_t first = candidates_.size();
    gather_readers(value, reach);
    const bool found = next(first);
    candidates_.truncate(first);
    return found;
  }

  Stack<Node> candidates_{1024};
  int dead_ends_ = 0;

 private:
  void gather_readers(Value value, std::size_t reach) {
    const std::size_t first = candidates_.size();
    const auto add = [&](Node node) {
      // Repeats in a long list cost less than looking for them would.
      const std::size_t recent = candidates_.size() - std::min<std::size_t>(candidates_.size(), 64);
      if (node != no<Node>() && !candidates_.contains(node, std::max(first, recent))) {
        candidates_.push(node);
      }
    };
    if (reach > 0) graph_->for_each_reader(value, add);
    for (std::size_t level = 1, from = first; level < reach && from < candidates_.size(); ++level) {
      for (const std::size_t end = candidates_.size(); from < end; ++from) {
        for_each_consumer(*graph_, candidates_[from], add);
      }
    }
    // Use lists tend to run from the latest reader to the earliest.
    for (std::size_t low = first, high = candidates_.size(); low + 1 < high; ++low, --high) {
      std::swap(candidates_[low], candidates_[high - 1]);
    }
    add(graph_->producer(value));
  }

  bool match_root(Index index, Node node, Next next) {
    for (std::size_t at = 0, count = graph_->result_count(node); at < count; ++at) {
      const Value value = graph_->result(node, at);
      bool fresh = true;
      for (const auto& output : state_.found_outputs) {
        fresh = fresh && (output.term != 0 || output.value != value);
      }
      if (!fresh) continue;
      state_.found_outputs.push({value, 0});
      if (match(index, {value}, next)) return true;
      state_.found_outputs.pop();
    }
    return false;
  }

  bool match_later_root(Index root, Next next) {
    if (root == terms_[0].end) return next();
    const Value joint = state_.find(terms_[root].target)->value;
    return with_readers(joint, terms_[root].reach, [&](std::size_t first) {
      for (std::size_t at = first, end = candidates_.size(); at < end; ++at) {
        if (match_root(root, candidates_[at],
                       [&] { return match_later_root(terms_[root].end, next); })) {
          return true;
        }
      }
      return miss(Reason::too_few, root, {joint});
    });
  }

  bool match_siblings(std::size_t from, std::int64_t count, Next next) {
    const std::size_t end = candidates_.size();
    for (; from < end && count < terms_[0].high && dead_ends_ < patience; ++from) {
      if (in_round(0, false, [&] {
            return match_root(1, candidates_[from],
                              [&] { return match_siblings(from + 1, count + 1, next); });
          })) {
        return true;
      }
    }
    ++dead_ends_;
    if (count >= terms_[0].low) return next();
    return miss(Reason::too_few, 0, {state_.find(terms_[1].target)->value});
  }

  void list_outputs() {
    state_.outputs.clear();
    for (Index term = 0, following = 0; term != nothing; term = following) {
      following = nothing;
      for (const auto& output : state_.found_outputs) {
        if (output.term > term) following = std::min(following, output.term);
        if (output.term == term && !state_.outputs.contains(output.value)) {
          state_.outputs.push(output.value);
        }
      }
    }
  }

  bool is_legal() {
    list_outputs();
    const Stack<Node>& members = state_.members;
    for (const Value output : state_.outputs) {
      // Optional steps may all have been skipped.
      if (!members.contains(graph_->producer(output))) return miss(Reason::too_few, 0, {output});
    }
    for (const Node member : members) {
      for (std::size_t at = 0, count = graph_->result_count(member); at < count; ++at) {
        const Value value = graph_->result(member, at);
        if (!state_.outputs.contains(value) && !is_read_only_inside(value)) return false;
      }
    }
    for (const Value input : inputs_) {
      if (input != no<Value>() && members.contains(graph_->producer(input))) {
        return miss(Reason::reads_itself, 0, {input});
      }
    }
    return (state_.outputs.size() == 1 || is_acyclic()) && passes_guard();
  }

  bool is_read_only_inside(Value value) {
    bool inside = true;
    graph_->for_each_reader(value, [&](Node reader) {
      inside = inside &&
               (state_.members.contains(reader) || miss(Reason::second_reader, 0, {value, reader}));
    });
    return inside;
  }
};

}  // namespace fusile::detail::matching

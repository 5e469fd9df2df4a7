#pragma once

#include <cstddef>
#include <cstdint>

#include "fusile/pattern/detail/term_search.hpp"

namespace fusile::detail::matching {

/// Matches whole patterns by reading their terms. It serves explanations, and checks the generated
/// matchers in tests.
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
    this->accept_ = &accept;
    return match_roots([&] { return this->conclude(no<Value>()); });
  }

 protected:
  using Base::candidates_, Base::dead_ends_, Base::graph_, Base::state_, Base::terms_;
  using Base::in_round, Base::match, Base::miss, Base::patience;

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
                            Base::most_readers,
                            [&](std::size_t first) { return match_siblings(first, 1, next); });
      });
    });
  }

  /// Calls `next(first)` with the readers that `gather_readers` finds, from `first` on.
  bool with_readers(Value value, std::size_t reach, std::size_t most, const auto& next) {
    const std::size_t first = candidates_.size();
    this->gather_readers(value, reach, most);
    const bool found = next(first);
    candidates_.truncate(first);
    return found;
  }

 private:
  bool match_root(Index index, Node node, Next next) {
    for (std::size_t at = 0, count = graph_->result_count(node); at < count; ++at) {
      const Value value = graph_->result(node, at);
      if (!this->is_fresh_root(value)) continue;
      state_.found_outputs.push({value, 0});
      if (match(index, {value}, next)) return true;
      state_.found_outputs.pop();
    }
    return false;
  }

  bool match_later_root(Index root, Next next) {
    if (root == terms_[0].end) return next();
    const Value joint = state_.find(terms_[root].target)->value;
    return with_readers(joint, terms_[root].reach, any_number, [&](std::size_t first) {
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
};

}  // namespace fusile::detail::matching

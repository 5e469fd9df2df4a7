#pragma once

#include <cstddef>
#include <cstdint>

#include "fusile/pattern/detail/search_state.hpp"

namespace fusile::detail::matching {

/// Matches terms against values, from consumers towards producers, with complete backtracking.
///
/// Each function calls `next` once for each way in which its term matches, until that returns
/// true. On failure it leaves the stacks as it found them. The recursion is as deep as the match is
/// large, whatever the graph.
template <MatchableGraph G, class Observer>
class TermSearch : public SearchState<G, Observer> {
  using Base = SearchState<G, Observer>;

 public:
  using Base::Base;
  using Node = typename G::Node;
  using Value = typename G::Value;

 protected:
  using Base::graph_, Base::inputs_, Base::state_, Base::terms_;
  using Base::mark, Base::miss, Base::undo;
  using typename Base::Mark;

  bool match(Index index, const Subject<G>& subject, Next next) {
    if constexpr (Base::observed) {
      ++this->depth_;
      const bool found = dispatch(index, subject, next);
      --this->depth_;
      return found;
    } else {
      return dispatch(index, subject, next);
    }
  }

  template <class T>
  static bool with(Stack<T>& stack, const T& item, Next next) {
    stack.push(item);
    if (next()) return true;
    stack.pop();
    return false;
  }

  bool binding(const Binding<G>& bound, Next next) {
    const Mark before = mark();
    state_.bind(bound);
    return next() || undo(before);
  }

  /// Starts a round of a repetition, in which its captures are bound anew.
  bool in_round(Index repetition, bool backwards, Next next) {
    const Mark before = mark();
    state_.start_round(repetition, backwards);
    return next() || undo(before);
  }

 private:
  bool dispatch(Index index, const Subject<G>& subject, Next next) {
    const Term& term = terms_[index];
    if (is_node(term.kind)) return match_node(index, subject, next);
    if (term.link != nothing && term.kind != Kind::chain) [[unlikely]] {
      return unify(index, term.link, subject, [&] { return match_word(index, subject, next); });
    }
    return term.kind == Kind::capture ? match_capture(index, subject, next)
                                      : match_word(index, subject, next);
  }

  [[gnu::noinline]] bool match_word(Index index, const Subject<G>& subject, Next next) {
    const Term& term = terms_[index];
    const Index child = first_child(index);
    switch (term.kind) {
      case Kind::capture: return match_capture(index, subject, next);
      case Kind::all_of: return match_all(child, term.end, subject, next);
      case Kind::one_of:
        for (Index choice = child; choice < term.end; choice = terms_[choice].end) {
          if (match(choice, subject, next)) return true;
        }
        return false;
      case Kind::negation:
        return could_match(child, subject) ? miss(Reason::mismatch, index, subject) : next();
      case Kind::optional: return subject.is_absent() ? next() : match(child, subject, next);
      case Kind::absent:
        return subject.is_absent() ? next() : miss(Reason::mismatch, index, subject);
      case Kind::maybe: return match(child, subject, next) || match(term.target, subject, next);
      case Kind::prev: return unify(index, term.slot, subject, next);
      case Kind::result:
        return match(child, {subject.value, subject.reader, nullptr, static_cast<int>(term.low)},
                     next);
      case Kind::out:
        return with(state_.found_outputs, {subject.value, index},
                    [&] { return match_capture(index, subject, next); });
      case Kind::every_result:
        return match(child, subject, [&] {
          const Mark before = mark();
          this->keep_results(index, subject.value);
          return next() || undo(before);
        });
      case Kind::chain: return match_steps(index, term.end, 0, subject, next);
      case Kind::rearranged: return match_rearranged(index, subject.value, subject, 0, next);
      default: break;
    }
    const auto before = mark();
    if (!this->satisfies(index, subject)) {
      miss(Reason::mismatch, index, subject);
      return undo(before);
    }
    return next() || undo(before);
  }

  bool match_all(Index first, Index end, const Subject<G>& subject, Next next) {
    if (first == end) return next();
    if (terms_[first].end == end) return match(first, subject, next);
    return match(first, subject, [&] { return match_all(terms_[first].end, end, subject, next); });
  }

  bool could_match(Index index, const Subject<G>& subject) {
    const auto before = mark();
    bool found = false;
    ++this->muted_;
    // Failing each way in turn is what unwinds the stacks.
    match(index, subject, [&] {
      const auto inner = mark();
      found = found || this->settle(before.deferred);
      return undo(inner);
    });
    --this->muted_;
    return found;
  }

  // Captures.

  bool unify(Index index, Index slot, const Subject<G>& subject, Next next) {
    if (subject.is_absent()) return miss(Reason::mismatch, index, subject);
    const Mark before = mark();
    if (!Base::unify(slot, subject)) return miss(Reason::other_binding, index, subject);
    return next() || undo(before);
  }

  bool match_capture(Index index, const Subject<G>& subject, Next next) {
    const Term& term = terms_[index];
    if (subject.is_absent()) return miss(Reason::mismatch, index, subject);
    const auto constrained = [&] { return match_all(first_child(index), term.end, subject, next); };
    const Next rest = term.end == index + 1 ? next : Next(constrained);
    if (term.input) inputs_.push(subject.value);
    if (term.slot == nothing ? rest() : unify(index, term.slot, subject, rest)) return true;
    if (term.input) inputs_.pop();
    return false;
  }

  // Nodes.

  bool as_member(Index index, Node node, Next next) {
    if (terms_[index].shared || state_.members.contains(node)) return next();
    if (!this->is_free(node)) return miss(Reason::taken, index, {.reader = node});
    return with(state_.members, node, next);
  }

  bool match_node(Index index, const Subject<G>& subject, Next next) {
    const Term& term = terms_[index];
    const Node node = subject.is_value() ? graph_->producer(subject.value) : no<Node>();
    if (node == no<Node>() || !this->is_wanted(term, node))
      return miss(Reason::mismatch, index, subject);
    if (!is_result(*graph_, node, subject)) return miss(Reason::other_result, index, subject);
    const auto details = [&] { return match_attributes(index, term.attributes, node, next); };
    const bool plain =
        term.attributes == term.end && !term.checks_attributes && term.link == nothing;
    const Next rest = plain ? next : Next(details);
    if (term.open) return as_member(index, node, rest);
    return as_member(index, node, [&] {
      return match_operands(index, first_child(index), {node, 0, 0}, rest) ||
             (lists_two(index) && this->can_swap(node) &&
              match_operands(index, first_child(index), {node, 0, 1}, rest));
    });
  }

  [[nodiscard]] bool lists_two(Index index) const {
    const Index second = terms_[index + 1].end;
    return second < terms_[index].attributes && !is_variadic(terms_[second]);
  }

  struct Position {
    Node node;
    std::uint32_t operand;
    std::uint32_t swapped;
  };

  bool match_operands(Index index, Index child, Position at, Next next) {
    const std::size_t count = graph_->operand_count(at.node);
    if (terms_[child].kind == Kind::rest) return match_rest(child, at, next);
    if (terms_[child].kind == Kind::each) return match_each(child, at, 0, next);
    const std::size_t place = at.operand < 2 ? at.operand ^ at.swapped : at.operand;
    const Subject<G> operand{place < count ? graph_->operand(at.node, place) : no<Value>(),
                             at.node};
    const Index following = terms_[child].end;
    if (following == terms_[index].attributes) {
      return at.operand + 1 >= count ? match(child, operand, next)
                                     : miss(Reason::extra_operand, index, operand);
    }
    return match(child, operand, [&] {
      return match_operands(index, following, {at.node, at.operand + 1, at.swapped}, next);
    });
  }

  bool match_rest(Index index, Position at, Next next) {
    const Mark before = mark();
    this->take_rest(terms_[index], at.node, at.operand);
    return next() || undo(before);
  }

  bool match_each(Index index, Position at, std::int64_t done, Next next) {
    const Term& term = terms_[index];
    if (at.operand >= graph_->operand_count(at.node)) {
      return done >= term.low ? next() : miss(Reason::too_few, index, {.reader = at.node});
    }
    const Subject<G> operand{graph_->operand(at.node, at.operand), at.node};
    if (done == term.high) return miss(Reason::extra_operand, index, operand);
    return in_round(index, false, [&] {
      return match(first_child(index), operand,
                   [&] { return match_each(index, {at.node, at.operand + 1, 0}, done + 1, next); });
    });
  }

  [[gnu::noinline]] bool match_attributes(Index index, Index child, Node node, Next next) {
    const Term& term = terms_[index];
    while (child < term.end && terms_[child].end == child + 1) ++child;
    if (child == term.end) {
      if (term.checks_attributes && !this->accounts_for(index, node)) return false;
      return term.link == nothing ? next() : match_link(index, node, next);
    }
    Subject<G> subject{.reader = node};
    if constexpr (GraphWithAttributes<G>) {
      subject.attribute = graph_->attributes(node).find(terms_[child].head->text);
    }
    return match_all(first_child(child), terms_[child].end, subject,
                     [&] { return match_attributes(index, terms_[child].end, node, next); });
  }

  // Chains.

  /// A step that does not spell `Prev` continues through any operand.
  bool match_link(Index index, Node node, Next next) {
    const Index slot = terms_[index].link;
    if (const Binding<G>* prev = state_.find(slot)) {
      return this->reads(node, prev->value) ? next()
                                            : miss(Reason::not_linked, index, {prev->value, node});
    }
    for (std::size_t at = 0; at < graph_->operand_count(node); ++at) {
      if (this->is_fresh_operand(node, at) &&
          binding({.slot = slot, .value = graph_->operand(node, at)}, next)) {
        return true;
      }
    }
    return false;
  }

  /// Matches the steps before `end`, last first. That last step has matched `done` times already.
  bool match_steps(Index chain, Index end, std::int64_t done, const Subject<G>& subject,
                   Next next) {
    if (end == chain + 1) {
      return terms_[chain].link == nothing ? next()
                                           : unify(chain, terms_[chain].link, subject, next);
    }
    Index step = first_child(chain);
    while (terms_[step].end != end) step = terms_[step].end;
    const auto once = [&](Index body, Index rest, std::int64_t count) {
      return in_round(chain, true, [&] {
        return match(body, subject, [&] {
          return match_steps(chain, rest, count, this->earlier(chain, subject), next);
        });
      });
    };
    if (!subject.is_value()) return miss(Reason::mismatch, chain, subject);
    if (terms_[step].kind != Kind::repeat) return once(step, step, 0);
    if (done < terms_[step].high &&
        in_round(step, true, [&] { return once(first_child(step), end, done + 1); })) {
      return true;
    }
    return done >= terms_[step].low && match_steps(chain, step, 0, subject, next);
  }

  bool match_rearranged(Index index, Value last, const Subject<G>& subject, std::int64_t steps,
                        Next next) {
    if (!subject.is_value()) return miss(Reason::mismatch, index, subject);
    const Node node = this->rearranger(subject.value);
    if (node != no<Node>() && steps < terms_[index].high &&
        as_member(
            index, node,
            [&] {
              return match_rearranged(index, last, {graph_->operand(node, 0), node}, steps + 1,
                                      next);
            })) {
      return true;
    }
    return match(first_child(index), subject, [&] {
      const auto before = mark();
      return (this->takes_effect(index, subject.value, last) && next()) || undo(before);
    });
  }
};

}  // namespace fusile::detail::matching

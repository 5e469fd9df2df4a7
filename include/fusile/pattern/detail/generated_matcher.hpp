#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "fusile/pattern/detail/route.hpp"
#include "fusile/pattern/detail/search_state.hpp"

// A pattern's own matcher. Each node term becomes a function of straight-line code, with constants
// for its operator, its constraints and its captures' slots.
//
// A term that matches in at most one way just says whether it does. One that chooses goes on to
// the rest of the match itself, once for each way, and undoes that way if the rest fails. What
// follows a term is known from its place, so no function is passed along, and each term has its
// code once: where ways meet again, they call one function.
namespace fusile::detail::matching {

/// A term whose children are being matched. Frames lie on the stack, so each round has its own.
template <MatchableGraph G>
struct Frame {
  const Frame* up;
  Subject<G> subject;  ///< Of a node, the `reader` is the node itself.
  /// The rounds so far; whether a node's operands are swapped; whether a `Maybe` skips.
  std::uint32_t count = 0;
  std::uint32_t from = 0;                            ///< The next candidate for a sibling.
  typename G::Value last = no<typename G::Value>();  ///< Where a rearrangement ends.
};

/// Above a step of a scope or a stride. Where that grows next is up to its caller.
template <MatchableGraph G>
struct StepFrame : Frame<G> {
  Next next;
};

template <class P, MatchableGraph G>
class GeneratedMatcher {
  using Node = typename G::Node;
  using Value = typename G::Value;
  using State = SearchState<G, Unobserved>;
  using Up = const Frame<G>*;

 public:
  /// Calls `accept` for the ways in which `P` matches at `root`, as the search would.
  static bool run(State& s, const Entry<G>& entry, Node root, Next accept) {
    s.update_operators();
    if constexpr (outgrows_tree()) {
      if (!may_match<0, 2>(s, root)) return false;
    }
    s.begin(entry, description_of<P>, root);
    return at_roots(s, accept);
  }

  /// For a scope or a stride: calls `next` for each way in which the term `step` matches at `node`.
  /// The step 0 is all of a scope that does not grow.
  static bool run_step(State& s, Index step, Node node, Next next) {
    const auto mark = s.mark();
    if constexpr (grows_forwards(terms[0])) {
      return any_step(s, step, node, next, std::make_index_sequence<terms[0].end>{}) ||
             s.undo(mark);
    } else {
      return at_roots(s, next) || s.undo(mark);
    }
  }

 private:
  static constexpr const Term* terms = program_of<P>.terms.data();
  static constexpr const Stop* stops = route_of<P>.stops.data();
  static constexpr bool rich = route_of<P>.rich;
  static constexpr pattern::PatternKind pattern_kind = program_of<P>.kind;
  template <Index T>
  static constexpr Kind kind = terms[T].kind;

  /// How many children of `parent`, from `first` on, match in at most one way.
  static constexpr std::size_t straight_run(Index parent, Index first) {
    std::size_t count = 0;
    for (; first < terms[parent].end && !stops[first].chooses; first = terms[first].end) ++count;
    return count;
  }
  template <Index T, Index First>
  using Straight = std::make_index_sequence<straight_run(T, First)>;
  template <Index T>
  using Children = std::make_index_sequence<count_terms(terms, T + 1, terms[T].end)>;

  /// No node of a `Graph` makes a constant, so no member can.
  static constexpr bool is_constant_term(Index term) {
    return terms[term].end > term + 1 && terms[term + 1].kind == Kind::constant;
  }

  // A first glance, which binds nothing and so has nothing to undo.

  /// With so many choices, the tree has seen little more than the root.
  static constexpr bool outgrows_tree() {
    std::size_t choices = 0;
    for (Index at = 0; at < terms[0].end; ++at) {
      choices += stops[at].swaps || terms[at].kind == Kind::one_of ? 1 : 0;
    }
    return choices > 4;
  }

  /// False if the operators from `maker` to `Depth` nodes before it rule the term out.
  template <Index T, int Depth>
  [[gnu::always_inline]] static bool may_match([[maybe_unused]] const State& s,
                                               [[maybe_unused]] Node maker) {
    if constexpr (kind<T> == Kind::chain) {
      return may_match<child_before(terms, T, terms[T].end), Depth>(s, maker);
    } else if constexpr (kind<T> == Kind::op) {
      if (maker == no<Node>() || s.operator_at(maker).fingerprint != terms[T].fingerprint) {
        return false;
      }
      return Depth == 0 || children_may_match<T, Depth>(s, maker, 0, Children<T>{}) ||
             (stops[T].swaps && children_may_match<T, Depth>(s, maker, 1, Children<T>{}));
    } else if constexpr (kind<T> == Kind::one_of || kind<T> == Kind::capture) {
      return children_may_match<T, Depth>(s, maker, 0, Children<T>{});
    } else {
      return true;
    }
  }

  template <Index T, int Depth, std::size_t... Child>
  [[gnu::always_inline]] static bool children_may_match([[maybe_unused]] const State& s,
                                                        [[maybe_unused]] Node node,
                                                        [[maybe_unused]] std::uint32_t swapped,
                                                        std::index_sequence<Child...> /*all*/) {
    if constexpr (kind<T> == Kind::one_of) {
      return (may_match<sibling_after(terms, T + 1, Child), Depth>(s, node) || ...);
    } else if constexpr (kind<T> == Kind::capture) {
      return (may_match<sibling_after(terms, T + 1, Child), Depth>(s, node) && ...);
    } else {
      return (operand_may_match<sibling_after(terms, T + 1, Child), Depth>(s, node, swapped) &&
              ...);
    }
  }

  template <Index T, int Depth>
  [[gnu::always_inline]] static bool operand_may_match([[maybe_unused]] const State& s,
                                                       [[maybe_unused]] Node node,
                                                       [[maybe_unused]] std::uint32_t swapped) {
    if constexpr (constexpr Operand operand = operand_of(T); Depth > 0 && operand.required) {
      const Value value = s.graph_->operand(node, operand.position ^ (operand.swaps ? swapped : 0));
      return may_match<T, Depth - 1>(s,
                                     value == no<Value>() ? no<Node>() : s.graph_->producer(value));
    } else {
      return true;
    }
  }

  // Going into a term, and on from it.

  /// The term, and all that follows it.
  template <Index T>
  [[gnu::always_inline]] static bool match(State& s, const Subject<G>& subject, Up up) {
    if constexpr (stops[T].chooses) {
      return enter<T>(s, subject, up);
    } else {
      return enter<T>(s, subject, up) && leave<T>(s, up);
    }
  }

  /// The term; and if it chooses, all that follows it.
  template <Index T>
  [[gnu::always_inline]] static bool enter(State& s, const Subject<G>& subject,
                                           [[maybe_unused]] Up up) {
    constexpr Kind word = kind<T>;
    if constexpr (terms[T].link != nothing && !is_node(word) && word != Kind::chain) {
      if (!s.unify(terms[T].link, subject)) return false;
    }
    if constexpr (is_node(word)) {
      return enter_node<T>(s, subject, up);
    } else if constexpr (word == Kind::capture || word == Kind::out) {
      if (subject.is_absent()) return false;
      if constexpr (word == Kind::out) s.state_.found_outputs.push({subject.value, T});
      if constexpr (terms[T].input && !(std::is_same_v<G, Graph> && is_constant_term(T)))
        s.take_input(subject.value);
      if constexpr (constexpr Index slot = terms[T].slot; slot == nothing) {
      } else if constexpr (!route_of<P>.is_certain(slot)) {
        if (!s.unify(slot, subject)) return false;
      } else if constexpr (stops[T].rebinds) {
        if (!subject.is(s.state_.slots[slot])) return false;
      } else {
        s.state_.slots[slot].set(slot, subject.value, subject.attribute);
      }
      if constexpr (terms[T].end == T + 1) {
        return true;
      } else {
        return resume<T, T + 1>(s, {up, subject}, Straight<T, T + 1>{});
      }
    } else if constexpr (word == Kind::value_test) {
      constexpr auto test = tests_of<typename P::match, G>[terms[T].ordinal];
      return subject.is_value() && test(*s.graph_, no<Node>(), subject.value);
    } else if constexpr (word == Kind::shaped) {
      return subject.is_value() &&
             has_shape<T>(s, s.graph_->type(subject.value).shape, Children<T>{});
    } else if constexpr (word == Kind::ints_of) {
      return s.satisfies(T, subject);
    } else if constexpr (word == Kind::absent || (word >= Kind::constant && word <= Kind::text)) {
      return holds<word>(*s.graph_, terms[T], subject);
    } else if constexpr (is_attribute(word) && terms[T].end == T + 1) {
      return true;
    } else {
      return enter_word<T>(s, subject, up);
    }
  }

  template <Index T>
  [[gnu::always_inline]] static bool enter_word(State& s, Subject<G> subject, Up up) {
    constexpr Kind word = kind<T>;
    if constexpr (word == Kind::one_of) {
      return any_of<T>(s, {up, subject}, Children<T>{});
    } else if constexpr (word == Kind::maybe) {
      return with_or_without<T>(s, subject, up);
    } else if constexpr (word == Kind::negation) {
      const auto mark = s.template mark<rich>();
      const Frame<G> frame{up, subject, static_cast<std::uint32_t>(s.deferred_.size())};
      const bool found = match<T + 1>(s, subject, &frame);
      s.template undo<rich>(mark);
      return !found;
    } else if constexpr (word == Kind::prev) {
      return s.unify(terms[T].slot, subject);
    } else if constexpr (word == Kind::rest) {
      s.take_rest(terms[T], subject.reader, stops[T].position);
      return true;
    } else if constexpr (word == Kind::each) {
      return each_operand<T>(s, subject.reader, 0, up);
    } else if constexpr (word == Kind::chain) {
      return steps<T, child_before(terms, T, terms[T].end)>(s, subject, 0, up);
    } else if constexpr (word == Kind::rearranged) {
      return unwind<T>(s, subject, subject.value, 0, up);
    } else {
      if constexpr (word == Kind::optional) {
        if (subject.is_absent()) return done<T>(s, up);
      } else if constexpr (word == Kind::result) {
        subject.result = static_cast<std::int32_t>(terms[T].low);
      } else if constexpr (word == Kind::attribute) {
        subject.attribute = s.graph_->attributes(subject.reader).find(terms[T].head->text);
      }
      return resume<T, T + 1>(s, {up, subject}, Straight<T, T + 1>{});
    }
  }

  /// The children of `T` from `First` on, which must all match; and then as `enter` does.
  template <Index T, Index First, std::size_t... Run>
  [[gnu::always_inline]] static bool resume(State& s, const Frame<G>& frame,
                                            std::index_sequence<Run...> /*straight*/) {
    if (!(enter<sibling_after(terms, First, Run)>(
              s, subject_in(s, frame, operand_of(sibling_after(terms, First, Run))), &frame) &&
          ...)) {
      return false;
    }
    constexpr Index next = sibling_after(terms, First, sizeof...(Run));
    if constexpr (next < terms[T].end && stops[next].skipped_to != nothing) {
      return enter_apart<next>(s, subject_in(s, frame, operand_of(next)), &frame);
    } else if constexpr (next < terms[T].end) {
      return enter<next>(s, subject_in(s, frame, operand_of(next)), &frame);
    } else if constexpr (is_node(kind<T>)) {
      return close_node<T>(s, frame.subject.reader, frame.up);
    } else {
      if constexpr (kind<T> == Kind::every_result) s.keep_results(T, frame.subject.value);
      return done<T>(s, frame.up);
    }
  }

  /// `T` has matched.
  template <Index T>
  [[gnu::always_inline]] static bool done([[maybe_unused]] State& s, [[maybe_unused]] Up up) {
    if constexpr (!stops[T].chooses) {
      return true;
    } else {
      return leave_apart<T>(s, up);
    }
  }

  /// All that follows `T`, whose parent has the frame `up`.
  template <Index T>
  [[gnu::always_inline]] static bool leave(State& s, Up up) {
    constexpr Index parent = stops[T].parent;
    if constexpr (stops[T].skipped_to != nothing) {
      if (up->count == skipping) return done<stops[T].skipped_to>(s, up->up);
    }
    if constexpr (parent == nothing) {
      return conclude(s, up->subject.value);
    } else if constexpr (stops[T].is_step) {
      return static_cast<const StepFrame<G>*>(up)->next();
    } else if constexpr (kind<parent> == Kind::one_of || kind<parent> == Kind::maybe) {
      return done<parent>(s, up->up);
    } else if constexpr (kind<parent> == Kind::negation) {
      return s.settle(up->count);
    } else if constexpr (kind<parent> == Kind::each) {
      return each_operand<parent>(s, up->subject.reader, up->count, up->up);
    } else if constexpr (kind<parent> == Kind::chain) {
      return steps<parent, child_before(terms, parent, T)>(s, s.earlier(parent, up->subject), 0,
                                                           up->up);
    } else if constexpr (kind<parent> == Kind::repeat) {
      constexpr Index chain = stops[parent].parent;
      return steps<chain, parent>(s, s.earlier(chain, up->subject), up->count, up->up);
    } else if constexpr (kind<parent> == Kind::rearranged) {
      return s.takes_effect(parent, up->subject.value, up->last) && leave<parent>(s, up->up);
    } else if constexpr (kind<parent> == Kind::together) {
      return later_roots<terms[T].end>(s);
    } else if constexpr (kind<parent> == Kind::siblings) {
      return more_siblings(s, up->count, up->from);
    } else {
      return resume<parent, terms[T].end>(s, *up, Straight<parent, terms[T].end>{});
    }
  }

  // Not forced inline, so that ways can meet here, and so that no function grows slow to compile.

  template <Index T>
  static bool enter_apart(State& s, const Subject<G>& subject, Up up) {
    return enter<T>(s, subject, up);
  }
  template <Index T>
  static bool leave_apart(State& s, Up up) {
    return leave<T>(s, up);
  }

  // Nodes.

  /// Which operand of its parent a term stands for, if any, and whether that may be swapped.
  struct Operand {
    int position = -1;
    bool swaps = false;
    bool required = false;
  };

  static consteval Operand operand_of(Index child) {
    const Index parent = stops[child].parent;
    if (!is_node(terms[parent].kind) || child >= terms[parent].attributes ||
        is_variadic(terms[child])) {
      return {};
    }
    const Index position = stops[child].position;
    const bool swaps = stops[parent].swaps && position < 2;
    return {position, swaps,
            terms[parent].kind == Kind::op &&
                (swaps ? 1U : position) < terms[parent].head->schema->min_operands()};
  }

  [[gnu::always_inline]] static Subject<G> subject_in(const State& s, const Frame<G>& frame,
                                                      Operand operand) {
    if (operand.position < 0) return frame.subject;
    const auto place =
        static_cast<std::uint32_t>(operand.position) ^ (operand.swaps ? frame.count : 0);
    const Node node = frame.subject.reader;
    const bool listed = operand.required || place < s.graph_->operand_count(node);
    return {listed ? s.graph_->operand(node, place) : no<Value>(), node};
  }

  template <Index T>
  [[gnu::always_inline]] static bool may_take([[maybe_unused]] const State& s,
                                              [[maybe_unused]] Node node) {
    if constexpr (pattern_kind == pattern::PatternKind::scope && !terms[T].shared) {
      return s.is_free(node);
    } else {
      return true;
    }
  }

  template <Index T>
  static bool enter_node(State& s, const Subject<G>& subject, Up up) {
    constexpr Term term = terms[T];
    constexpr Index last = child_before(terms, T, term.attributes);
    constexpr std::size_t most =
        term.open || is_variadic(terms[last]) ? any_number : stops[last].position + 1U;
    const Node node = s.template take_node < term.kind == Kind::op,
               term.shared > (terms[T], subject.value, subject.result, most);
    if (node == no<Node>() || !may_take<T>(s, node)) return false;
    Frame<G> frame{up, {.reader = node}};
    if constexpr (stops[T].swaps) {
      for (const auto mark = s.template mark<rich>();; frame.count = 1) {
        if (resume<T, T + 1>(s, frame, Straight<T, T + 1>{})) return true;
        if (frame.count == 1 || !s.can_swap(node)) return false;
        s.template undo<rich>(mark);
      }
    } else {
      return resume<T, T + 1>(s, frame, Straight<T, T + 1>{});
    }
  }

  template <Index T>
  [[gnu::always_inline]] static bool close_node(State& s, [[maybe_unused]] Node node, Up up) {
    if constexpr (terms[T].checks_attributes) {
      if (!s.accounts_for(T, node)) return false;
    }
    if constexpr (terms[T].link == nothing) {
      return done<T>(s, up);
    } else {
      // A step that does not spell `Prev` continues through any operand.
      if (const Binding<G>* prev = s.state_.find(terms[T].link)) {
        return s.reads(node, prev->value) && done<T>(s, up);
      }
      const auto mark = s.template mark<rich>();
      for (std::size_t at = 0; at < s.graph_->operand_count(node); ++at) {
        if (!s.is_fresh_operand(node, at)) continue;
        if (s.unify(terms[T].link, {s.graph_->operand(node, at)}) && done<T>(s, up)) return true;
        s.template undo<rich>(mark);
      }
      return false;
    }
  }

  template <Index T, std::size_t... Items>
  [[gnu::always_inline]] static bool has_shape([[maybe_unused]] State& s, const Shape& shape,
                                               std::index_sequence<Items...> /*items*/) {
    constexpr std::size_t count = sizeof...(Items);
    constexpr std::size_t gap =
        ((kind<sibling_after(terms, T + 1, Items)> == Kind::dim_ellipsis ? Items + 1 : 0) + ... +
         0);
    if (gap == 0 ? shape.size() != count : shape.size() + 1 < count) return false;
    return (has_extent<sibling_after(terms, T + 1, Items)>(
                s, shape, Items < gap ? Items : shape.size() - (count - Items)) &&
            ...);
  }

  template <Index T>
  [[gnu::always_inline]] static bool has_extent([[maybe_unused]] State& s,
                                                [[maybe_unused]] const Shape& shape,
                                                [[maybe_unused]] std::size_t axis) {
    if constexpr (kind<T> == Kind::dim_any || kind<T> == Kind::dim_ellipsis) {
      return true;
    } else if constexpr (kind<T> == Kind::dim_number) {
      return shape[axis] == terms[T].low;
    } else {
      return s.has_dimension(T, shape[axis]);
    }
  }

  // Choices.

  template <Index T, std::size_t... Ways>
  [[gnu::always_inline]] static bool any_of(State& s, const Frame<G>& frame,
                                            std::index_sequence<Ways...> /*ways*/) {
    const auto mark = s.template mark<rich>();
    return (((Ways != 0 && s.template undo<rich>(mark)) ||
             match<sibling_after(terms, T + 1, Ways)>(s, frame.subject, &frame)) ||
            ...);
  }

  /// In the frame of a `Maybe` that stands in for the node which it skips.
  static constexpr std::uint32_t skipping = ~0U;

  template <Index T>
  [[gnu::always_inline]] static bool with_or_without(State& s, const Subject<G>& subject, Up up) {
    constexpr Index target = terms[T].target;
    const auto mark = s.template mark<rich>();
    Frame<G> frame{up, subject};
    if (match<T + 1>(s, subject, &frame)) return true;
    s.template undo<rich>(mark);
    frame.count = skipping;
    if constexpr (stops[target].chooses) {
      return enter_apart<target>(s, subject, &frame);
    } else {
      return enter<target>(s, subject, &frame) && done<T>(s, up);
    }
  }

  // Repetition.

  template <Index T>
  [[gnu::noinline]] static bool each_operand(State& s, Node node, std::uint32_t rounds, Up up) {
    const std::size_t at = stops[T].position + rounds;
    if (at >= s.graph_->operand_count(node)) return rounds >= terms[T].low && leave<T>(s, up);
    if (rounds == terms[T].high) return false;
    s.state_.start_round(T, false);
    const Frame<G> frame{up, {s.graph_->operand(node, at), node}, rounds + 1};
    return match<T + 1>(s, frame.subject, &frame);
  }

  /// `Step`, which has matched `rounds` times, and then the steps before it.
  template <Index Chain, Index Step>
  [[gnu::noinline]] static bool steps(State& s, const Subject<G>& subject,
                                      [[maybe_unused]] std::uint32_t rounds, Up up) {
    if constexpr (Step == Chain) {
      return (terms[Chain].link == nothing || s.unify(terms[Chain].link, subject)) &&
             leave<Chain>(s, up);
    } else if constexpr (kind<Step> != Kind::repeat) {
      if (!subject.is_value()) return false;
      s.state_.start_round(Chain, true);
      const Frame<G> frame{up, subject};
      return match<Step>(s, subject, &frame);
    } else {
      if (!subject.is_value()) return false;
      if (rounds < terms[Step].high) {
        const auto mark = s.template mark<rich>();
        s.state_.start_round(Step, true);
        s.state_.start_round(Chain, true);
        const Frame<G> frame{up, subject, rounds + 1};
        if (match<Step + 1>(s, subject, &frame)) return true;
        s.template undo<rich>(mark);
      }
      return rounds >= terms[Step].low &&
             steps<Chain, child_before(terms, Chain, Step)>(s, subject, 0, up);
    }
  }

  /// Goes back through as many views, transposes and broadcasts as it can, and then through fewer.
  template <Index T>
  [[gnu::noinline]] static bool unwind(State& s, const Subject<G>& subject, Value last,
                                       std::int64_t rounds, Up up) {
    if (!subject.is_value()) return false;
    if (const Node node = s.rearranger(subject.value);
        node != no<Node>() && rounds < terms[T].high && may_take<T>(s, node)) {
      const auto mark = s.template mark<rich>();
      if constexpr (!terms[T].shared) s.add_member(node);
      if (unwind<T>(s, {s.graph_->operand(node, 0), node}, last, rounds + 1, up)) return true;
      s.template undo<rich>(mark);
    }
    const Frame<G> frame{.up = up, .subject = subject, .last = last};
    return match<T + 1>(s, subject, &frame);
  }

  // Steps.

  template <std::size_t... T>
  static bool any_step(State& s, Index step, Node node, Next next,
                       std::index_sequence<T...> /*terms*/) {
    return ((step == T && at_step<T>(s, node, next)) || ...);
  }

  template <Index T>
  static bool at_step([[maybe_unused]] State& s, [[maybe_unused]] Node node,
                      [[maybe_unused]] Next next) {
    if constexpr (stops[T].is_step) {
      const auto mark = s.mark();
      for (std::size_t at = 0, count = s.graph_->result_count(node); at < count; ++at) {
        if (at != 0) s.undo(mark);
        const StepFrame<G> frame{{nullptr, {s.graph_->result(node, at)}}, next};
        if (match<T>(s, frame.subject, &frame)) return true;
      }
    }
    return false;
  }

  // Roots.

  [[gnu::always_inline]] static bool at_roots(State& s, Next accept) {
    s.accept_ = &accept;
    if constexpr (kind<0> == Kind::together) {
      return at_root<1>(s, s.state_.root, {});
    } else if constexpr (kind<0> == Kind::siblings) {
      s.dead_ends_ = 0;
      s.state_.start_round(0, false);
      return at_root<1>(s, s.state_.root, {.count = 1});
    } else {
      return at_root<0>(s, s.state_.root, {});
    }
  }

  [[gnu::always_inline]] static bool conclude(State& s, [[maybe_unused]] Value output) {
    if constexpr (pattern_kind == pattern::PatternKind::rule) {
      return s.conclude(output);
    } else {
      return (*s.accept_)();
    }
  }

  template <Index T>
  static bool at_root(State& s, Node node, Frame<G> frame) {
    const auto mark = s.template mark<rich>();
    for (std::size_t at = 0, count = s.graph_->result_count(node); at < count; ++at) {
      if (at != 0) s.template undo<rich>(mark);
      frame.subject = {s.graph_->result(node, at)};
      if constexpr (program_of<P>.several_outputs) {
        if (!s.is_fresh_root(frame.subject.value)) continue;
        s.state_.found_outputs.push({frame.subject.value, 0});
      }
      if (match<T>(s, frame.subject, &frame)) return true;
    }
    return false;
  }

  template <Index T>
  [[gnu::noinline]] static bool later_roots(State& s) {
    if constexpr (T == terms[0].end) {
      return conclude(s, no<Value>());
    } else {
      std::size_t at = s.candidates_.size();
      s.gather_readers(s.state_.find(terms[T].target)->value, terms[T].reach, any_number);
      for (const auto mark = s.template mark<rich>(); at < mark.candidates; ++at) {
        if (at_root<T>(s, s.candidates_[at], {})) return true;
        s.template undo<rich>(mark);
      }
      return false;
    }
  }

  [[gnu::noinline]] static bool more_siblings(State& s, std::uint32_t count, std::uint32_t from) {
    if (count == 1) {
      from = static_cast<std::uint32_t>(s.candidates_.size());
      s.gather_readers(s.state_.find(terms[1].target)->value, terms[1].reach, State::most_readers);
    }
    const auto mark = s.template mark<rich>();
    for (; from < mark.candidates && count < terms[0].high && s.dead_ends_ < State::patience;
         ++from) {
      s.state_.start_round(0, false);
      if (at_root<1>(s, s.candidates_[from], {.count = count + 1, .from = from + 1})) return true;
      s.template undo<rich>(mark);
    }
    ++s.dead_ends_;
    return count >= terms[0].low && conclude(s, no<Value>());
  }
};

}  // namespace fusile::detail::matching

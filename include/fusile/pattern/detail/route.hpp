#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "fusile/pattern/detail/compile.hpp"

// What the generated matcher needs to know of each term before it runs.
namespace fusile::detail::matching {

struct Stop {
  Index parent = nothing;
  Index position = 0;          ///< Among its parent's children.
  Index skipped_to = nothing;  ///< The `Maybe` that may jump here.
  /// It can match in several ways, so it has to be handed the rest of the match.
  bool chooses = false;
  bool is_step = false;           ///< A scope or a stride grows by matching it at a node.
  bool swaps = false;             ///< A node whose first two operands may change places.
  bool rebinds = false;           ///< Its capture is bound on every way here.
  std::uint64_t bound_after = 0;  ///< The captures that are, once it has matched.
};

template <std::size_t Terms>
struct Route {
  std::array<Stop, Terms> stops{};
  /// The captures that only the run can tell to be bound, which backtracking has to unbind.
  std::uint64_t uncertain = 0;
  /// Whether it uses more of the state than its members, inputs and captures.
  bool rich = false;

  [[nodiscard]] constexpr bool is_certain(Index slot) const {
    return slot < 64 && ((uncertain >> slot) & 1U) == 0;
  }
};

/// The child of `parent` that ends at `end`; or `parent`, if that is where its children begin.
constexpr Index child_before(const Term* terms, Index parent, Index end) {
  Index child = parent;
  for (Index next = first_child(parent); next < end; next = terms[next].end) child = next;
  return child;
}

constexpr Index sibling_after(const Term* terms, Index term, std::size_t steps) {
  for (; steps > 0; --steps) term = terms[term].end;
  return term;
}

class Router {
 public:
  constexpr Router(const Term* terms, const Capture* captures, Stop* stops)
      : terms_(terms), captures_(captures), stops_(stops) {}

  /// Fills in the stops, and returns the uncertain captures.
  constexpr std::uint64_t run() {
    follow(0, {});
    return uncertain_;
  }

 private:
  /// The captures that are bound on all ways to some place, and on any.
  struct Bound {
    std::uint64_t surely = 0;
    std::uint64_t perhaps = 0;
  };

  static constexpr std::uint64_t bit(Index slot) {
    return slot < 64 ? std::uint64_t{1} << slot : 0;
  }

  [[nodiscard]] constexpr std::uint64_t mentioned(Index first, Index end) const {
    std::uint64_t slots = 0;
    for (; first < end; ++first) slots |= bit(terms_[first].slot);
    return slots;
  }

  [[nodiscard]] constexpr bool may_swap(Index index) const {
    const Term& term = terms_[index];
    if (!is_node(term.kind) || term.open) return false;
    const Index second = terms_[index + 1].end;
    return (term.kind != Kind::op || term.head->schema->commutative) && second < term.attributes &&
           !is_variadic(terms_[second]);
  }

  constexpr void note_capture(Index index, Bound& bound) {
    const Index slot = terms_[index].slot;
    if (slot == nothing) return;
    stops_[index].rebinds = (bound.surely & bit(slot)) != 0;
    if (captures_[slot].optional || captures_[slot].repetition != nothing ||
        (!stops_[index].rebinds && (bound.perhaps & bit(slot)) != 0)) {
      uncertain_ |= bit(slot);
    }
    bound.surely |= bit(slot);
    bound.perhaps |= bit(slot);
  }

  /// Goes through the term in the order of matching.
  constexpr Bound follow(Index index, Bound bound) {
    const Term& term = terms_[index];
    const Kind kind = term.kind;
    note_capture(index, bound);
    const Bound before = bound;
    if (kind == Kind::repeat || kind == Kind::each || kind == Kind::siblings) {
      bound.perhaps |= mentioned(index, term.end);
    } else if (kind == Kind::maybe) {
      stops_[term.target].skipped_to = index;
      uncertain_ |= mentioned(index, term.target);
    }
    bound = follow_children(index, bound);

    Stop& stop = stops_[index];
    stop.swaps = may_swap(index);
    stop.chooses = kind != Kind::negation &&
                   (stop.chooses || stop.swaps || (is_node(kind) && term.link != nothing) ||
                    kind == Kind::one_of || kind == Kind::maybe || kind == Kind::each ||
                    (kind >= Kind::together && kind <= Kind::repeat) || kind == Kind::rearranged);
    if (kind == Kind::negation) return before;
    if (kind == Kind::maybe) bound.surely &= stops_[term.target].bound_after;
    if (kind == Kind::optional || ((kind == Kind::repeat || kind == Kind::each) && term.low == 0)) {
      bound.surely = before.surely;
    }
    return bound;
  }

  constexpr Bound follow_children(Index index, const Bound before) {
    const Term& term = terms_[index];
    Bound bound = before;
    if (term.kind == Kind::one_of) bound.surely = ~std::uint64_t{};
    const bool backwards = term.kind == Kind::chain;
    Index position = 0;
    for (Index next = first_child(index), end = term.end; next < end; ++position) {
      const Index child = backwards ? child_before(terms_, index, end) : next;
      (backwards ? end : next) = backwards ? child : terms_[child].end;
      stops_[child].parent = index;
      stops_[child].position = position;
      const Bound after = follow(child, term.kind == Kind::one_of ? before : bound);
      bound = term.kind == Kind::one_of
                  ? Bound{bound.surely & after.surely, bound.perhaps | after.perhaps}
                  : after;
      stops_[child].bound_after = after.surely;
      stops_[index].chooses = stops_[index].chooses || stops_[child].chooses;
    }
    return bound;
  }

  const Term* terms_;
  const Capture* captures_;
  Stop* stops_;
  std::uint64_t uncertain_ = 0;
};

constexpr void mark_steps(const Term* terms, Stop* stops, Index index) {
  stops[index].is_step = !grows_forwards(terms[index]);
  if (stops[index].is_step) return;
  for (Index child = first_child(index); child < terms[index].end; child = terms[child].end) {
    if (terms[index].kind == Kind::chain) {
      stops[body_of(terms, child)].is_step = true;
    } else {
      mark_steps(terms, stops, child);
    }
  }
}

template <class P>
inline constexpr auto route_of = [] {
  constexpr const auto& program = program_of<P>;
  Route<program.terms[0].end> route;
  route.uncertain = Router(program.terms.data(), program.captures.data(), route.stops.data()).run();
  route.rich = program.several_outputs;
  for (Index slot = 0; slot < program.capture_count; ++slot) {
    route.rich = route.rich || program.captures[slot].kind == CaptureKind::dim;
  }
  if (program.kind != pattern::PatternKind::rule) {
    // The router has followed each chain backwards.
    route.uncertain = ~std::uint64_t{};
    route.rich = true;
    mark_steps(program.terms.data(), route.stops.data(), 0);
  }
  return route;
}();

}  // namespace fusile::detail::matching

#pragma once

#include <cstddef>

#include "fusile/pattern/detail/program.hpp"

namespace fusile::detail::matching {

/// Whether the term says something of the node that makes its value.
constexpr bool is_structured(const Term* terms, Index index) {
  const Term& term = terms[index];
  if (is_node(term.kind) || term.kind == Kind::prev || term.kind == Kind::rearranged) return true;
  if (term.kind >= Kind::value_test || term.kind == Kind::negation) return false;
  for (Index child = first_child(index); child < term.end; child = terms[child].end) {
    if (is_structured(terms, child)) return true;
  }
  return false;
}

/// Whether the term is a repetition whose captures are ranges.
constexpr bool collects(const Term& term) {
  return term.kind == Kind::each || term.kind == Kind::siblings || term.kind == Kind::region ||
         term.kind == Kind::rest || (term.kind == Kind::repeat && term.head->kind != Kind::maybe);
}

/// Works out what the search needs to know of flattened terms: links, reaches, capture types.
class Analysis {
 public:
  constexpr Analysis(Program& program, Term* terms, Capture* captures)
      : program_(&program), terms_(terms), captures_(captures) {}

  constexpr void run() {
    const Index end = terms_[0].end;
    bool plain = true;
    for (Index index = 0; index < end; ++index) {
      const Kind kind = terms_[index].kind;
      plain = plain && (is_node(kind) || kind == Kind::capture || kind == Kind::constant);
      prepare(index);
    }
    for (Index index = 0; index < end && !plain; ++index) {
      if (terms_[index].kind == Kind::chain) measure_steps(index);
    }
    for (Index slot = 0; slot < program_->capture_count && !plain; ++slot) classify(slot);
    if (terms_[0].kind == Kind::together || terms_[0].kind == Kind::siblings) join_roots();
    if (program_->kind == pattern::PatternKind::rule) mark_inputs(0, false);
    program_->height = capped(height(0));
    for (Index index = end; index < program_->term_count; ++index) prepare_replacement(index);
  }

 private:
  static constexpr int unreachable = -1;

  static constexpr Index capped(int count) { return static_cast<Index>(count < 255 ? count : 255); }

  constexpr void refuse(Mistake mistake, std::string_view culprit) {
    if (program_->diagnosis.mistake == Mistake::none) program_->diagnosis = {mistake, culprit};
  }

  [[nodiscard]] constexpr bool is_wildcard(int index) const {
    const Term& term = terms_[index];
    return term.kind == Kind::capture && term.end == index + 1 &&
           (term.slot == nothing || captures_[term.slot].mentions == 1);
  }

  constexpr void prepare(Index index) {
    Term& term = terms_[index];
    switch (term.kind) {
      case Kind::op:
      case Kind::op_class:
      case Kind::any_op:
        term.checks_attributes = program_->kind == pattern::PatternKind::rule &&
                                 (term.kind != Kind::op || !term.head->schema->attributes.empty());
        for (Index child = term.attributes; child < term.end; child = terms_[child].end) {
          if (terms_[child].kind == Kind::any_attributes) term.checks_attributes = false;
        }
        term.symmetric = term.kind == Kind::op && term.head->schema->commutative &&
                         index + 2 < term.attributes && is_wildcard(index + 1) &&
                         is_wildcard(index + 2);
        break;
      case Kind::out:
      case Kind::every_result:
      case Kind::together:
      case Kind::siblings: program_->several_outputs = true; [[fallthrough]];
      case Kind::capture:
        if (term.slot != nothing && is_structured(terms_, index)) {
          captures_[term.slot].structured = true;
        }
        break;
      case Kind::maybe: term.target = skip_target(index); break;
      case Kind::chain: link_steps(index); break;
      case Kind::region:
        if (term.high < 0) term.high = program_->kind == pattern::PatternKind::scope ? 32 : 1 << 30;
        break;
      case Kind::constant:
      case Kind::scalar: program_->needs.constants = true; break;
      case Kind::rearranged: program_->needs.attributes = true; [[fallthrough]];
      case Kind::rank:
      case Kind::dtype:
      case Kind::axis:
      case Kind::shaped: program_->needs.types = true; break;
      case Kind::attribute: program_->needs.attributes = true; break;
      default: break;
    }
  }

  constexpr void prepare_replacement(Index index) {
    Term& term = terms_[index];
    if (term.kind == Kind::maybe) term.target = skip_target(index);
    if (term.kind == Kind::attributes_of) program_->needs.attributes = true;
    if (!is_node(term.kind)) return;
    term.target = program_->replacement;
    while (!alike(term.target, index)) ++term.target;
  }

  [[nodiscard]] constexpr bool alike(Index a, Index b) const {
    if (a == b) return true;
    if (terms_[a].end - a != terms_[b].end - b) return false;
    for (const Index end = terms_[a].end; a < end; ++a, ++b) {
      const Term& left = terms_[a];
      const Term& right = terms_[b];
      if (left.kind == Kind::computed && left.low != 0) return false;
      if (left.kind != right.kind || left.slot != right.slot || left.low != right.low ||
          left.fingerprint != right.fingerprint || left.end - a != right.end - b ||
          left.head->number != right.head->number || left.head->text != right.head->text ||
          left.head->integers.size() != right.head->integers.size()) {
        return false;
      }
      for (std::size_t at = 0; at < left.head->integers.size(); ++at) {
        if (left.head->integers[at] != right.head->integers[at]) return false;
      }
    }
    return true;
  }

  constexpr Index skip_target(Index maybe) {
    for (Index index = first_child(maybe); terms_[index].end != index + 1; ++index) {
      const Kind kind = terms_[index].kind;
      if (is_node(kind) && !terms_[index].open) return first_child(index);
      if (kind != Kind::capture && kind != Kind::one_of && kind != Kind::all_of &&
          kind != Kind::result && kind != Kind::out) {
        break;
      }
    }
    refuse(Mistake::misplaced, "Maybe");
    return first_child(maybe);
  }

  // Chains.

  [[nodiscard]] constexpr bool mentions(Index index, Index slot) const {
    for (const Index end = terms_[index].end; index < end; ++index) {
      if (terms_[index].slot == slot) return true;
    }
    return false;
  }

  constexpr void link_steps(Index chain) {
    const Index slot = terms_[chain].slot;
    for (Index step = first_child(chain); step < terms_[chain].end; step = terms_[step].end) {
      if (terms_[step].kind == Kind::region) continue;
      if (step != chain + 1 || terms_[step].kind == Kind::repeat || terms_[chain].link != nothing) {
        link(body_of(terms_, step), slot);
      } else if (mentions(step, slot)) {
        refuse(Mistake::misplaced, "Prev");
      }
    }
  }

  /// Makes sure that each way of matching the term binds `slot`.
  constexpr void link(Index index, Index slot) {
    Term& term = terms_[index];
    if (term.kind == Kind::one_of) {
      for (Index child = first_child(index); child < term.end; child = terms_[child].end) {
        link(child, slot);
      }
      return;
    }
    if (mentions(index, slot)) {
      if (!surely_binds(index, slot)) refuse(Mistake::misplaced, "Prev");
      return;
    }
    if (is_node(term.kind) || term.kind == Kind::chain || !is_structured(terms_, index)) {
      term.link = slot;
      return;
    }
    if (term.kind == Kind::rearranged) return link(first_child(index), slot);
    if (term.kind == Kind::maybe) return refuse(Mistake::misplaced, "Maybe");
    Index child = first_child(index);
    while (!is_structured(terms_, child)) child = terms_[child].end;
    link(child, slot);
  }

  constexpr void measure_steps(Index chain) {
    for (Index step = first_child(chain); step < terms_[chain].end; step = terms_[step].end) {
      const int nodes = reach(body_of(terms_, step), terms_[chain].slot);
      terms_[body_of(terms_, step)].reach = capped(nodes == unreachable ? 0 : nodes);
    }
  }

  [[nodiscard]] constexpr int height(Index index) const {
    const Term& term = terms_[index];
    int most = 0;
    for (Index child = first_child(index); child < term.end; child = terms_[child].end) {
      const int below = height(child);
      most = term.kind == Kind::chain ? most + below : (below > most ? below : most);
    }
    if (term.kind == Kind::repeat) return capped(most * capped(static_cast<int>(term.high)));
    return most + (term.kind == Kind::rearranged ? static_cast<int>(term.high)
                                                 : static_cast<int>(is_node(term.kind)));
  }

  /// The most nodes between the term's root and a mention of `slot`.
  [[nodiscard]] constexpr int reach(Index index, Index slot) const {
    const Term& term = terms_[index];
    int most = term.slot == slot || term.link == slot ? 0 : unreachable;
    if (term.slot == slot) return 0;
    for (Index child = first_child(index); child < term.end; child = terms_[child].end) {
      const int below = reach(child, slot);
      if (below > most) most = below;
    }
    if (most == unreachable) return most;
    if (term.kind == Kind::chain || term.kind == Kind::rearranged) return height(index);
    return most + static_cast<int>(is_node(term.kind));
  }

  // Captures.

  [[nodiscard]] constexpr bool surely_binds(Index index, Index slot) const {
    const Term& term = terms_[index];
    if (term.slot == slot) return true;
    switch (term.kind) {
      case Kind::negation:
      case Kind::optional: return false;
      case Kind::maybe: return term.target == nothing || surely_binds(term.target, slot);
      case Kind::repeat:
      case Kind::region:
      case Kind::each:
        if (term.low == 0) return false;
        break;
      default:
        if (term.kind >= Kind::dim_sum && term.kind <= Kind::dim_quotient) return false;
    }
    const bool all = term.kind == Kind::one_of;
    for (Index child = first_child(index); child < term.end; child = terms_[child].end) {
      if (surely_binds(child, slot) != all) return !all;
    }
    return all;
  }

  constexpr void classify(Index slot) {
    Capture& capture = captures_[slot];
    if (capture.length == 0) return;
    Index first = nothing;
    Index last = 0;
    bool bound = false;
    for (Index index = 0, compared_until = 0; index < terms_[0].end; ++index) {
      const Term& term = terms_[index];
      const bool compares = term.kind == Kind::negation ||
                            (term.kind >= Kind::dim_sum && term.kind <= Kind::dim_quotient);
      if (compares && term.end > compared_until) compared_until = term.end;
      if (term.slot != slot) continue;
      if (first == nothing) first = index;
      last = index;
      bound = bound || index >= compared_until;
      if (term.kind == Kind::rest && capture.mentions > 1) {
        refuse(Mistake::capture_of_two_kinds, term.head->text);
      }
    }
    if (!bound && capture.kind == CaptureKind::dim) {
      refuse(Mistake::unbound_capture, terms_[first].head->text);
    }
    for (Index index = 0; index <= first && !capture.same; ++index) {
      if (collects(terms_[index]) && last < terms_[index].end) capture.repetition = index;
    }
    if (capture.repetition == nothing) {
      capture.optional = !surely_binds(0, slot);
    } else if (terms_[capture.repetition].kind != Kind::rest) {
      capture.optional = !surely_binds(first_child(capture.repetition), slot);
    }
  }

  /// Finds the capture from whose readers each later root is sought.
  constexpr void join_roots() {
    const bool siblings = terms_[0].kind == Kind::siblings;
    for (Index root = siblings ? 1 : terms_[1].end; root < terms_[0].end; root = terms_[root].end) {
      int nearest = 1 << 16;
      for (Index slot = 0; slot < program_->capture_count; ++slot) {
        const Capture& capture = captures_[slot];
        if (capture.kind != CaptureKind::value || capture.repetition != nothing) continue;
        bool known = siblings;
        for (Index earlier = 1; earlier < root; earlier = terms_[earlier].end) {
          known = known || surely_binds(earlier, slot);
        }
        if (!known || !surely_binds(root, slot) || reach(root, slot) >= nearest) continue;
        nearest = reach(root, slot);
        terms_[root].target = slot;
      }
      if (nearest == 1 << 16 || terms_[root].kind == Kind::maybe) {
        return refuse(Mistake::unconnected_root, terms_[root].head->word);
      }
      terms_[root].reach = capped(nearest);
    }
  }

  /// `covered` says that another term describes what makes the same value.
  constexpr void mark_inputs(Index index, bool covered) {
    Term& term = terms_[index];
    if (term.kind >= Kind::value_test || term.kind == Kind::negation || term.shared) {
      term.loose =
          !covered && !term.shared && term.kind <= Kind::shaped && term.kind != Kind::constant;
      return;
    }
    const bool names = term.kind == Kind::capture || term.kind == Kind::rest;
    if (names || term.kind == Kind::all_of) {
      covered = covered || term.link != nothing || is_structured(terms_, index) ||
                (term.slot != nothing && captures_[term.slot].structured);
      term.input = names && !covered;
      covered = covered || names;
    }
    if (is_node(term.kind)) covered = false;
    for (Index child = first_child(index); child < term.end; child = terms_[child].end) {
      mark_inputs(child, covered);
    }
  }

  Program* program_;
  Term* terms_;
  Capture* captures_;
};

}  // namespace fusile::detail::matching

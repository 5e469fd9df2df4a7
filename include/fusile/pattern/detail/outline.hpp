#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "fusile/pattern/detail/compile.hpp"

// A pattern as the decision tree sees it: for each order of its commutative operands and each of
// its alternatives, a straight list of cheap tests.
namespace fusile::detail::matching {

/// An operand of one of the nodes found so far, which are numbered from the root on.
struct Place {
  std::uint8_t node = 0;
  std::uint8_t operand = 0;
  bool required = true;  ///< If not, it may be absent.

  friend constexpr bool operator==(const Place&, const Place&) = default;
};

enum class Check : std::uint8_t {
  constant,
  constant_or_absent,
  present,
  absent,
  equal,
  last,
  root_class
};

/// A test that finds no further node.
struct Condition {
  Check check = Check::present;
  Place place;
  Place other;  ///< For `root_class`, its `operand` is the class.
};

/// Asks which operator makes an operand. Each variant's first asks that of the root itself.
struct Question {
  Place place;
  bool sole_reader = false;
  const OpSchema* answer = nullptr;
  std::uint64_t fingerprint = 0;
};

struct Variant {
  static constexpr std::size_t most_questions = 8;
  static constexpr std::size_t most_conditions = 8;

  std::array<Question, most_questions> questions{};
  std::array<Condition, most_conditions> conditions{};
  std::size_t question_count = 0;
  std::size_t condition_count = 0;
  /// Which way it goes at each term that offers a choice; at any other, the first.
  struct Turn {
    Index term = nothing;
    Index way = 0;
  };
  std::array<Turn, 3> turns{};
  /// Whoever passes the tests matches. Otherwise they are only a filter, and the rule's matcher
  /// decides.
  bool exact = true;
};

class Outliner {
 public:
  /// Further choices are left to the rule's matcher.
  static constexpr std::size_t most_variants = 8;

  constexpr Outliner(const Program& program, const Term* terms, const Capture* captures,
                     bool guarded)
      : program_(&program), terms_(terms), captures_(captures), guarded_(guarded) {}

  /// Writes the variants, and returns how many there are.
  constexpr std::size_t run(Variant* variants) {
    if (program_->kind != pattern::PatternKind::rule) return 0;
    for (std::size_t count = 0;;) {
      variant_ = &variants[count++];
      variant_->exact = !guarded_ && !program_->several_outputs;
      made_ = 0;
      ways_ = 1;
      named_count_ = 0;
      follow(0, {}, true, !program_->several_outputs);
      while (made_ > 0 && choices_[made_ - 1].taken + 1 == choices_[made_ - 1].ways) {
        choices_[--made_] = {};
      }
      if (made_ == 0) return count;
      ++choices_[made_ - 1].taken;
    }
  }

 private:
  struct Choice {
    std::size_t taken = 0;
    std::size_t ways = 0;
  };
  struct Named {
    Index slot = nothing;
    Place place;
  };

  /// Which way this variant goes; or `ways`, when there are too many already.
  constexpr std::size_t choose(Index term, std::size_t ways) {
    if (ways == 1) return 0;
    if (ways_ * ways > most_variants) {
      variant_->exact = false;
      return ways;
    }
    ways_ *= ways;
    choices_[made_].ways = ways;
    variant_->turns[made_] = {term, static_cast<Index>(choices_[made_].taken)};
    return choices_[made_++].taken;
  }

  constexpr void require(Check check, Place place, Place other = {}) {
    if (variant_->condition_count == Variant::most_conditions) {
      variant_->exact = false;
    } else if (check != Check::present || !place.required) {
      variant_->conditions[variant_->condition_count++] = {check, place, other};
    }
  }

  /// `alone` says that nothing seen so far lets a second reader have the value.
  constexpr void follow(Index index, Place place, bool root, bool alone) {
    const Term& term = terms_[index];
    switch (term.kind) {
      case Kind::op: return follow_node(index, place, root, alone);
      case Kind::capture:
      case Kind::all_of: return follow_all(index, place, root, alone);
      case Kind::one_of:
        return follow_choice(index, count_terms(terms_, first_child(index), term.end), place, root,
                             alone);
      case Kind::maybe: return follow_choice(index, 2, place, root, alone);
      case Kind::out:
      case Kind::every_result:
      case Kind::together:
      case Kind::siblings: return follow(first_child(index), place, root, false);
      default: break;
    }
    if (term.kind == Kind::result || term.kind == Kind::chain) {
      variant_->exact = false;
      Index last = first_child(index);
      while (terms_[last].end != term.end) last = terms_[last].end;
      if (terms_[last].kind == Kind::repeat && terms_[last].low > 0) ++last;
      return follow(last, place, root, false);
    }
    if (root && term.kind == Kind::op_class) {
      require(Check::root_class, place, {.operand = static_cast<std::uint8_t>(term.low)});
    }
    if (!root && term.kind == Kind::constant) return require(Check::constant, place);
    if (!root && term.kind == Kind::absent) return require(Check::absent, place);
    if (!root && term.kind == Kind::optional && terms_[index + 1].kind == Kind::capture &&
        is_mentioned_once(terms_[index + 1])) {
      if (term.end == index + 2) return;
      if (term.end == index + 3 && terms_[index + 2].kind == Kind::constant) {
        return require(Check::constant_or_absent, place);
      }
    }
    variant_->exact = false;
  }

  constexpr void follow_choice(Index index, std::size_t ways, Place place, bool root, bool alone) {
    const std::size_t way = choose(index, ways);
    if (way == ways) return;
    Index child = first_child(index);
    for (std::size_t skipped = 0; skipped < way; ++skipped) child = terms_[child].end;
    const bool skips = terms_[index].kind == Kind::maybe && way == 1;
    follow(skips ? terms_[index].target : child, place, root, alone);
  }

  [[nodiscard]] constexpr bool is_mentioned_once(const Term& term) const {
    return term.slot == nothing || captures_[term.slot].mentions == 1;
  }

  constexpr void follow_all(Index index, Place place, bool root, bool alone) {
    const Term& term = terms_[index];
    if (term.kind == Kind::capture && !root) require(Check::present, place);
    if (!is_mentioned_once(term)) {
      alone = false;
      compare(term.slot, place, root);
    }
    bool followed = false;
    for (Index child = first_child(index); child < term.end; child = terms_[child].end) {
      const bool structured = is_structured(terms_, child);
      if (structured && followed) {
        variant_->exact = false;
      } else {
        follow(child, place, root, alone);
      }
      followed = followed || structured;
    }
    if (root && !followed) variant_->exact = false;
  }

  constexpr void compare(Index slot, Place place, bool root) {
    if (root || captures_[slot].repetition != nothing || named_count_ == named_.size()) {
      variant_->exact = false;
      return;
    }
    for (std::size_t at = 0; at < named_count_; ++at) {
      if (named_[at].slot == slot) return require(Check::equal, place, named_[at].place);
    }
    named_[named_count_++] = {slot, place};
  }

  /// Whether some other part of the pattern might match the same node, or read its value.
  [[nodiscard]] constexpr bool has_rival(Index index) const {
    for (Index other = 0; other < terms_[0].end; ++other) {
      const Term& term = terms_[other];
      const bool related = other <= index ? index < term.end : other < terms_[index].end;
      if (related) continue;
      // On a way that has not bound such a name, it may stand for this node's value.
      if (term.kind == Kind::capture && term.slot != nothing && captures_[term.slot].structured &&
          !is_structured(terms_, other)) {
        return true;
      }
      if (term.kind == Kind::op ? term.open || term.fingerprint == terms_[index].fingerprint
                                : is_node(term.kind) || term.kind == Kind::rearranged ||
                                      term.kind == Kind::prev || term.loose) {
        return true;
      }
    }
    return false;
  }

  constexpr void follow_node(Index index, Place place, bool root, bool alone) {
    const Term& term = terms_[index];
    const OpSchema& schema = *term.head->schema;
    if (variant_->question_count == Variant::most_questions) {
      variant_->exact = false;
      return;
    }
    const bool sole = !root && !term.shared && alone && !has_rival(index);
    const auto node = static_cast<std::uint8_t>(variant_->question_count++);
    variant_->questions[node] = {place, sole, &schema, term.fingerprint};
    if ((!root && !term.shared && !sole) || schema.max_results != 1 || term.checks_attributes) {
      variant_->exact = false;
    }
    for (Index child = term.attributes; child < term.end; child = terms_[child].end) {
      if (terms_[child].end != child + 1) variant_->exact = false;
    }
    if (!term.open) follow_operands(index, node, root ? alone : sole);
  }

  constexpr void follow_operands(Index index, std::uint8_t node, bool alone) {
    const Term& term = terms_[index];
    const OpSchema& schema = *term.head->schema;
    const Index first = first_child(index);
    const Index second = terms_[first].end;
    std::size_t swapped = 0;
    if (schema.commutative && second < term.attributes && !is_variadic(terms_[second]) &&
        !term.symmetric) {
      swapped = choose(index, 2);
      if (swapped == 2) return;
    }
    std::uint8_t operand = 0;
    for (Index child = first; child < term.attributes; child = terms_[child].end, ++operand) {
      if (is_variadic(terms_[child])) {
        if (terms_[child].kind == Kind::each) variant_->exact = false;
        return;
      }
      const auto place = static_cast<std::uint8_t>(operand < 2 ? operand ^ swapped : operand);
      const bool required = place < schema.min_operands() &&
                            schema.operand(place).arity != OperandSpec::Arity::optional;
      follow(child, {node, place, required}, false, alone);
    }
    if (operand < schema.max_operands()) {
      require(Check::last, {node, static_cast<std::uint8_t>(operand - 1), false});
    }
  }

  const Program* program_;
  const Term* terms_;
  const Capture* captures_;
  bool guarded_;
  Variant* variant_ = nullptr;
  std::array<Choice, 4> choices_{};
  std::size_t made_ = 0;
  std::size_t ways_ = 1;
  std::array<Named, 8> named_{};
  std::size_t named_count_ = 0;
};

struct Outline {
  std::array<Variant, Outliner::most_variants> variants{};
  std::size_t count = 0;
  bool exact = true;  ///< All of them are.
};

constexpr Outline make_outline(const Program& program, const Term* terms, const Capture* captures,
                               bool guarded) {
  Outline outline;
  if (program.diagnosis.mistake != Mistake::none) return outline;
  outline.count = Outliner(program, terms, captures, guarded).run(outline.variants.data());
  for (std::size_t at = 0; at < outline.count; ++at)
    outline.exact = outline.exact && outline.variants[at].exact;
  return outline;
}

template <class P>
inline constexpr Outline outline_of = make_outline(program_of<P>, program_of<P>.terms.data(),
                                                   program_of<P>.captures.data(), Guarded<P>);

}  // namespace fusile::detail::matching

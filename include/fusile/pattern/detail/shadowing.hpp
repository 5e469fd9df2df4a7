#pragma once

#include <array>
#include <cstddef>

#include "fusile/pattern/detail/entry.hpp"

namespace fusile::detail::matching {

/// Proves that one rule matches wherever another does. It may miss a proof, but never invents one.
class Covering {
 public:
  constexpr Covering(const Description& earlier, const Description& later)
      : general_(earlier.terms), special_(later.terms), captures_(earlier.captures) {}

  constexpr bool covers(Index general, Index special) {
    const Term& wide = general_[general];
    const Term& narrow = special_[special];
    if (narrow.kind == Kind::one_of) {
      for (Index way = first_child(special); way < narrow.end; way = special_[way].end) {
        if (!covers(general, way)) return false;
      }
      return true;
    }
    if (wide.kind == Kind::capture || wide.kind == Kind::all_of)
      return covers_all(general, special);
    if (wide.kind == Kind::one_of) {
      for (Index way = first_child(general); way < wide.end; way = general_[way].end) {
        if (covers(way, special)) return true;
      }
      return false;
    }
    if (wide.kind == Kind::optional) {
      return narrow.kind == Kind::absent ||
             covers(first_child(general),
                    narrow.kind == Kind::optional ? first_child(special) : special);
    }
    if (narrow.kind == Kind::capture || narrow.kind == Kind::all_of) {
      for (Index part = first_child(special); part < narrow.end; part = special_[part].end) {
        if (covers(general, part)) return true;
      }
      return false;
    }
    if (is_node(wide.kind)) return covers_node(general, special);
    return is_same_constraint(general, special);
  }

 private:
  constexpr bool covers_all(Index general, Index special) {
    const Term& wide = general_[general];
    const Term& narrow = special_[special];
    if (narrow.kind == Kind::optional || narrow.kind == Kind::absent ||
        narrow.kind == Kind::negation || narrow.kind == Kind::rest || narrow.kind == Kind::each) {
      return false;
    }
    if (wide.slot != nothing && captures_[wide.slot].mentions > 1) {
      if (wide.slot >= twins_.size() || narrow.kind != Kind::capture || narrow.slot == nothing) {
        return false;
      }
      Index& twin = twins_[wide.slot];
      if (twin != 0 && twin != narrow.slot + 1) return false;
      twin = static_cast<Index>(narrow.slot + 1);
    }
    for (Index part = first_child(general); part < wide.end; part = general_[part].end) {
      if (!covers(part, special)) return false;
    }
    return true;
  }

  [[nodiscard]] constexpr bool is_same_constraint(Index general, Index special) const {
    const Head& wide = *general_[general].head;
    const Head& narrow = *special_[special].head;
    const bool leaf = (wide.kind >= Kind::constant && wide.kind <= Kind::text) ||
                      wide.kind == Kind::absent || wide.kind == Kind::rest;
    if (!leaf || general_[general].end != general + 1 || wide.kind != narrow.kind ||
        wide.low != narrow.low || wide.high != narrow.high || wide.number != narrow.number ||
        wide.tolerance < narrow.tolerance || wide.integers.size() != narrow.integers.size()) {
      return false;
    }
    for (std::size_t at = 0; at < wide.integers.size(); ++at) {
      if (wide.integers[at] != narrow.integers[at]) return false;
    }
    return wide.kind == Kind::rest || wide.text == narrow.text;
  }

  constexpr bool covers_node(Index general, Index special) {
    const Term& wide = general_[general];
    const Term& narrow = special_[special];
    if (narrow.kind != Kind::op || wide.kind == Kind::node_test ||
        (narrow.shared && !wide.shared) ||
        (wide.kind == Kind::op && wide.fingerprint != narrow.fingerprint) ||
        (wide.kind == Kind::op_class &&
         narrow.head->schema->op_class != static_cast<OpClass>(wide.low)) ||
        !covers_attributes(general, special)) {
      return false;
    }
    if (wide.open) return true;
    const auto before = twins_;
    if (covers_operands(general, special, false)) return true;
    twins_ = before;
    return narrow.head->schema->commutative && covers_operands(general, special, true);
  }

  constexpr bool covers_attributes(Index general, Index special) {
    const Term& wide = general_[general];
    const Term& narrow = special_[special];
    Index other = narrow.attributes;
    for (Index own = wide.attributes; own < wide.end; own = general_[own].end) {
      if (general_[own].kind == Kind::any_attributes) continue;
      if (other == narrow.end || special_[other].head->text != general_[own].head->text)
        return false;
      for (Index part = first_child(own); part < general_[own].end; part = general_[part].end) {
        if (special_[other].end == other + 1 || !covers(part, first_child(other))) return false;
      }
      other = special_[other].end;
    }
    return !wide.checks_attributes || other == narrow.end;
  }

  constexpr bool covers_operands(Index general, Index special, bool swapped) {
    const std::size_t count =
        count_terms(general_, first_child(general), general_[general].attributes);
    if (count != count_terms(special_, first_child(special), special_[special].attributes)) {
      return false;
    }
    for (std::size_t at = 0; at < count; ++at) {
      const std::size_t other = swapped && at < 2 && count > 1 ? 1 - at : at;
      if (!covers(operand_term(general_, general, at), operand_term(special_, special, other))) {
        return false;
      }
    }
    return true;
  }

  const Term* general_;
  const Term* special_;
  const Capture* captures_;
  /// For each of the general rule's names, 1 + the special one's that stands in the same place.
  std::array<Index, 16> twins_{};
};

/// A cheap filter: the root's operator, and a bit for each operator that a match must, or may,
/// hold.
struct Footprint {
  std::uint64_t name = 0;
  std::uint64_t root = 0;
  std::uint64_t needs = 0;
  std::uint64_t has = 0;
  bool always_applies = false;
};

constexpr Footprint footprint_of(const Description& pattern) {
  const Program& program = *pattern.program;
  Footprint footprint{hash_text(pattern.name)};
  if (program.kind != pattern::PatternKind::rule || program.diagnosis.mistake != Mistake::none ||
      program.several_outputs) {
    return footprint;
  }
  // A function may decline, just as a guard does.
  footprint.always_applies = !pattern.guarded && !pattern.by_function && !program.computes;
  footprint.root = pattern.terms[0].fingerprint;
  footprint.has = 1;
  bool certain = true;
  for (Index index = 0; index < pattern.terms[0].end; ++index) {
    const Term& term = pattern.terms[index];
    certain = certain && (term.kind == Kind::op || term.kind == Kind::capture ||
                          term.kind >= Kind::value_test);
    if (term.kind != Kind::op) continue;
    const std::uint64_t bit = std::uint64_t{2} << (term.fingerprint % 61);
    footprint.has |= bit;
    if (certain) footprint.needs |= bit;
  }
  footprint.needs |= 1;
  return footprint;
}

/// The mistake, if any, that the pattern at `place` in the order makes by following the others.
constexpr Diagnosis find_conflict(const Description* const* patterns, const Footprint* footprints,
                                  const Index* order, std::size_t place) {
  const Description& later = *patterns[order[place]];
  const Footprint own = footprints[order[place]];
  for (const Index* earlier = order; earlier != order + place; ++earlier) {
    const Footprint& other = footprints[*earlier];
    if (other.name == own.name) return {Mistake::duplicate_name, later.name};
    if ((other.needs & ~own.has) == 0 && other.always_applies &&
        (other.root == own.root || other.root == 0 || own.root == 0) &&
        Covering(*patterns[*earlier], later).covers(0, 0)) {
      return {Mistake::shadowed, later.name};
    }
  }
  return {};
}

}  // namespace fusile::detail::matching

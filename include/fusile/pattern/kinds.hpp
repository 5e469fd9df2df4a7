#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>

#include "fusile/support/fixed_string.hpp"

namespace fusile::pattern {

enum class PatternKind : std::uint8_t { rule, scope, stride, legal_rule };

constexpr std::string_view to_string(PatternKind kind) {
  if (kind == PatternKind::rule) return "rule";
  if (kind == PatternKind::legal_rule) return "legal rule";
  return kind == PatternKind::scope ? "scope" : "stride";
}

}  // namespace fusile::pattern

namespace fusile::detail::matching {

struct Unset {};

/// A pattern hides these members with its own, so one that cannot be called is still noticed.
template <pattern::PatternKind Kind, FixedString Name, pattern::PatternKind Listed = Kind>
struct Definition {
  static constexpr pattern::PatternKind kind = Kind;  ///< How it is matched.
  static constexpr pattern::PatternKind listed_kind = Listed;
  static constexpr std::string_view name = Name.view();
  static constexpr int priority = 0;
  using match = void;
  using replace = void;
  static constexpr Unset when{};
  static constexpr Unset rewrite{};
};

template <class P>
concept Guarded = !requires {
  { P::when } -> std::same_as<const Unset&>;
};

template <class P>
concept RewrittenByFunction = !requires {
  { P::rewrite } -> std::same_as<const Unset&>;
};

}  // namespace fusile::detail::matching

namespace fusile::pattern {

/// The base of a graph fusion, which replaces operators. It has a `match` type, and either a
/// `replace` type or `static auto rewrite(const auto& m, auto& builder)`.
///
/// A pattern of any kind may have `static bool when(const auto& m)`, which must have no effects
/// and may return a `std::optional` of what it has worked out, and `static constexpr int priority`:
/// the highest goes first, and equals go in the order listed.
template <FixedString Name>
using Rule = detail::matching::Definition<PatternKind::rule, Name>;

/// The base of a rule that runs later, while the graph is fitted to a chip. Its guard can ask about
/// that chip: see legalize/planned_for.hpp.
template <FixedString Name>
using LegalRule = detail::matching::Definition<PatternKind::rule, Name, PatternKind::legal_rule>;

/// The base of a buffer fusion: its nodes become one kernel. Others may read any of its values.
template <FixedString Name>
using Scope = detail::matching::Definition<PatternKind::scope, Name>;

/// The base of an L2 fusion, whose `match` is a `Region`: a run of nodes in the schedule.
template <FixedString Name>
using Stride = detail::matching::Definition<PatternKind::stride, Name>;

/// A type derived from `Rule`, `LegalRule`, `Scope` or `Stride`.
template <class P>
concept PatternDefinition = requires {
  { P::kind } -> std::same_as<const PatternKind&>;
};

}  // namespace fusile::pattern

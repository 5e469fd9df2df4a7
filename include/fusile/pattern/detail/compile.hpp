#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "fusile/pattern/detail/checks.hpp"
#include "fusile/pattern/detail/flatten.hpp"
#include "fusile/support/members.hpp"

namespace fusile::detail::matching {

FUSILE_OPTIONAL_MEMBER(when, "a static function");
FUSILE_OPTIONAL_MEMBER(priority, "a static int");

template <class P>
constexpr Mistake mistake_in_members() {
  when_check::verify<P, Guarded<P>, true>();
  priority_check::verify<P, P::priority != 0, true>();
  constexpr bool by_type = !std::is_void_v<typename P::replace>;
  if (std::is_void_v<typename P::match>) return Mistake::no_match;
  if (P::kind != pattern::PatternKind::rule) {
    return by_type || RewrittenByFunction<P> ? Mistake::replacement_outside_rule : Mistake::none;
  }
  if (by_type != RewrittenByFunction<P>) return Mistake::none;
  return by_type ? Mistake::two_replacements : Mistake::no_replacement;
}

inline constexpr Head no_head;
template <>
inline constexpr Syntax syntax_of<void>{.head = &no_head, .size = 0, .terms = 0};

constexpr void compile_into(Program& program, Term* terms, Capture* captures, const Syntax& match,
                            const Syntax& replacement) {
  const auto sound = [&] { return program.diagnosis.mistake == Mistake::none; };
  if (!sound()) return;
  Flattener flattener(program, terms, captures);
  flattener.add_match(match);
  if (replacement.size != 0) flattener.add_replacement(replacement);
  if (sound()) Analysis(program, terms, captures).run();
  if (sound()) Checks(program, terms, captures).run();
}

template <std::size_t Terms, std::size_t Names>
constexpr auto compile(pattern::PatternKind kind, Mistake mistake, const Syntax& match,
                       const Syntax& replacement) {
  StoredProgram<Terms, Names> program;
  program.kind = kind;
  program.diagnosis.mistake = mistake;
  compile_into(program, program.terms.data(), program.captures.data(), match, replacement);
  return program;
}

template <class P>
inline constexpr auto program_of =
    compile<syntax_of<typename P::match>.terms + syntax_of<typename P::replace>.terms,
            syntax_of<typename P::match>.names + syntax_of<typename P::replace>.names>(
        P::kind, mistake_in_members<P>(), syntax_of<typename P::match>,
        syntax_of<typename P::replace>);

/// Text as a template argument, so that the compiler's note shows it.
template <std::size_t Size>
struct Culprit {
  char text[Size + 1]{};  // NOLINT(modernize-avoid-c-arrays): only these print as strings.

  constexpr explicit Culprit(std::string_view culprit) {
    for (std::size_t index = 0; index < Size; ++index) text[index] = culprit[index];
  }
};

template <Mistake Found, class InPattern, Culprit At>
struct Report {
  using enum Mistake;
  static_assert(Found != no_match, "fusile: a pattern needs a `match` type");
  static_assert(Found != no_replacement,
                "fusile: a rule needs a `replace` type or a `rewrite` function");
  static_assert(Found != two_replacements,
                "fusile: a rule has a `replace` type or a `rewrite` function, but not both");
  static_assert(Found != replacement_outside_rule,
                "fusile: only a Rule replaces nodes, so a Scope or Stride has no replacement");
  static_assert(Found != unbound_capture,
                "fusile: the pattern reads a capture that its match never binds; check the name");
  static_assert(Found != capture_of_two_kinds,
                "fusile: one name is used for two of a value, a range, an attribute and a "
                "dimension; rename one");
  static_assert(Found != long_name,
                "fusile: a capture has a name of more than 40 letters, prefixes included");
  static_assert(Found != operand_count,
                "fusile: an operator is given the wrong number of operands");
  static_assert(Found != unknown_attribute,
                "fusile: the pattern names an attribute that its operator does not have");
  static_assert(Found != attribute_kind,
                "fusile: an attribute is compared with, or set to, a value of another kind");
  static_assert(Found != result_index,
                "fusile: the pattern asks for a result that its operator never has");
  static_assert(Found != misplaced,
                "fusile: a word of the pattern language is used where it has no meaning");
  static_assert(Found != not_buildable,
                "fusile: `replace` holds a word that can be matched but not built");
  static_assert(Found != optional_operand,
                "fusile: `replace` gives an optional capture for a required operand; add a "
                "fallback with OneOf");
  static_assert(Found != output_count,
                "fusile: `replace` must give one value for each root and side output");
  static_assert(Found != bounds,
                "fusile: bounds must satisfy 0 <= Min <= Max, with Max from 1 to 256");
  static_assert(Found != bad_dimensions, "fusile: a list of dimensions is malformed");
  static_assert(Found != no_root, "fusile: a root must match a node, and cannot be Shared");
  static_assert(Found != unconnected_root,
                "fusile: each root must share a capture with an earlier one; Siblings need Same");
  static_assert(Found != stride_without_region, "fusile: a Stride must match a Region");
  static_assert(Found != duplicate_name, "fusile: two patterns in the set have the same name");
  static_assert(Found != shadowed,
                "fusile: a rule can never apply, because an earlier one without a guard matches "
                "all that it does; reorder them or give it a higher priority");
  static constexpr bool done = true;
};

/// Stops the build if `P` has a mistake.
template <class P>
constexpr bool validate() {
  constexpr Diagnosis found = program_of<P>.diagnosis;
  if constexpr (found.mistake != Mistake::none) {
    return !Report<found.mistake, P, Culprit<found.culprit.size()>(found.culprit)>::done;
  } else {
    return true;
  }
}

}  // namespace fusile::detail::matching

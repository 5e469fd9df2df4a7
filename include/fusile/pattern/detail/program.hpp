#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fusile/pattern/detail/syntax.hpp"
#include "fusile/pattern/kinds.hpp"

// A pattern, flattened. The search, the rewriter and the decision tree all read this form.
namespace fusile::detail::matching {

using Index = std::uint16_t;
inline constexpr Index nothing = 0xffff;

constexpr std::uint64_t hash_text(std::string_view text, std::uint64_t hash = 0xcbf29ce484222325U) {
  const char* letters = text.data();
  for (std::size_t index = 0, size = text.size(); index < size; ++index) {
    hash = (hash ^ static_cast<unsigned char>(letters[index])) * 0x100000001b3U;
  }
  return hash;
}

/// An operator's identity as one number.
constexpr std::uint64_t fingerprint(const OpKey& key) {
  return hash_text(key.name, hash_text(key.domain) + static_cast<std::uint64_t>(key.version));
}

/// Terms lie parents first, so a term's children are at `index + 1`, at that one's `end`, and so
/// on.
struct Term {
  Kind kind = Kind::all_of;
  bool shared = false;  ///< Its nodes are looked at, and are not members of the match.
  bool input = false;   ///< A leaf of a rule: no member may make its value.
  bool loose = false;   ///< A leaf that is only constrained, so it may be a member's value.
  bool checks_attributes = false;
  bool open = false;       ///< A node with any operands.
  bool symmetric = false;  ///< A commutative node that asks nothing of its first two operands.
  Index end = 0;
  Index attributes = 0;    ///< Where a node's operands end and its attribute terms begin.
  Index slot = nothing;    ///< Its capture. A chain's is what `Prev` stands for.
  Index link = nothing;    ///< The `Prev` that a step takes without spelling it.
  Index target = nothing;  ///< What `Maybe` skips to; a later root's shared capture; a twin.
  Index reach = 0;    ///< How many nodes can lie between that capture, or `Prev`, and its root.
  Index ordinal = 0;  ///< Its place among the pattern's types, as `visit_forms` counts.
  std::int64_t low = 0;
  std::int64_t high = 0;
  std::uint64_t fingerprint = 0;
  const Head* head = nullptr;
};

enum class CaptureKind : std::uint8_t { value, attribute, dim };

struct Capture {
  static constexpr std::size_t longest_name = 40;

  std::array<char, longest_name> letters{};
  std::size_t length = 0;
  std::uint64_t hash = 0;
  CaptureKind kind = CaptureKind::value;
  bool optional = false;
  bool structured = false;  ///< Somewhere the pattern says what makes it.
  bool same = false;
  Index mentions = 0;
  Index repetition = nothing;  ///< The term in each of whose rounds it is bound anew.

  [[nodiscard]] constexpr std::string_view name() const { return {letters.data(), length}; }
  [[nodiscard]] constexpr bool hidden() const { return length == 0 || letters[0] == '#'; }
};

enum class Mistake : std::uint8_t {
  none,
  no_match,
  no_replacement,
  two_replacements,
  replacement_outside_rule,
  unbound_capture,
  capture_of_two_kinds,
  long_name,
  operand_count,
  unknown_attribute,
  attribute_kind,
  result_index,
  misplaced,
  not_buildable,
  optional_operand,
  output_count,
  bounds,
  bad_dimensions,
  no_root,
  unconnected_root,
  stride_without_region,
  duplicate_name,
  shadowed,
};

struct Diagnosis {
  Mistake mistake = Mistake::none;
  std::string_view culprit;
};

/// What a pattern asks of a graph beyond its structure.
struct Needs {
  bool types = false;
  bool constants = false;
  bool attributes = false;
};

struct Program {
  pattern::PatternKind kind = pattern::PatternKind::rule;
  Index term_count = 0;
  Index capture_count = 0;
  Index replacement = nothing;
  Index height = 0;  ///< The most nodes on a path from a root to a leaf.
  bool several_outputs = false;
  bool computes = false;  ///< Its replacement works things out, and so may decline.
  Needs needs;
  Diagnosis diagnosis;
};

template <std::size_t Terms, std::size_t Names>
struct StoredProgram : Program {
  std::array<Term, Terms> terms{};
  std::array<Capture, Names> captures{};
};

/// A pattern's constant data, which does not depend on the graph.
struct Description {
  std::string_view name;
  int priority = 0;
  bool guarded = false;
  bool by_function = false;
  const Program* program = nullptr;
  const Term* terms = nullptr;
  const Capture* captures = nullptr;
  const Syntax* match = nullptr;
  const Syntax* replacement = nullptr;
  pattern::PatternKind listed_kind = pattern::PatternKind::rule;
};

constexpr bool is_variadic(const Term& term) {
  return term.kind == Kind::rest || term.kind == Kind::each;
}

/// The term at which a node's `index`-th operand pattern begins, or `attributes`.
constexpr Index operand_term(const Term* terms, Index node, std::size_t index) {
  auto child = static_cast<Index>(node + 1);
  for (; index > 0 && child < terms[node].attributes; --index) child = terms[child].end;
  return child;
}

constexpr Index first_child(Index term) { return static_cast<Index>(term + 1); }

/// What a chain's step matches in each of its rounds.
constexpr Index body_of(const Term* terms, Index step) {
  const Kind kind = terms[step].kind;
  return kind == Kind::repeat || kind == Kind::region ? first_child(step) : step;
}

/// Whether a scope that starts with this term is sought from producers towards consumers.
constexpr bool grows_forwards(const Term& term) {
  return term.kind == Kind::chain || term.kind == Kind::one_of;
}

constexpr std::size_t count_terms(const Term* terms, Index first, Index end) {
  std::size_t count = 0;
  for (; first < end; first = terms[first].end) ++count;
  return count;
}

}  // namespace fusile::detail::matching

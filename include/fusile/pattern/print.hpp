#pragma once

#include <cstddef>
#include <string>

#include "fusile/pattern/pattern_set.hpp"

namespace fusile::detail::matching {

/// As a formula: `Add(product: MatMul(a, w), b: constant)`.
std::string print(const Syntax& syntax);
std::string print(const Description& pattern);

/// The part of `syntax` that a term came from.
inline const Syntax* syntax_at(const Syntax* syntax, std::size_t ordinal) {
  if (ordinal-- == 0) return syntax;
  const Syntax* const* child = syntax->children;
  for (; ordinal >= (*child)->size; ++child) ordinal -= (*child)->size;
  return syntax_at(*child, ordinal);
}

}  // namespace fusile::detail::matching

namespace fusile::pattern {

/// The pattern on one line: `Add(Mul(a, b), c) => MulAdd(a, b, c)`.
inline std::string to_string(const PatternInfo& pattern) {
  return detail::matching::print(*pattern.description);
}

template <PatternDefinition P>
std::string describe() {
  static_assert(detail::matching::validate<P>());
  return detail::matching::print(detail::matching::description_of<P>);
}

}  // namespace fusile::pattern

#ifndef FUSILE_PRECOMPILED_ENGINE
#include "fusile/pattern/detail/formula.hpp"  // IWYU pragma: export
#endif

#pragma once

// Arithmetic on symbolic dimensions. Include "fusile/graph/dim.hpp" instead.
#include "fusile/graph/detail/precompiled.hpp"
#include "fusile/graph/dim.hpp"  // NOLINT(misc-header-include-cycle)

// NOLINTBEGIN(misc-definitions-in-headers): they are inline but in the one file that defines them.
namespace fusile {
namespace detail {

FUSILE_ENGINE_INLINE Dim DimAlgebra::wrap(DimPolynomial polynomial) {
  Dim dim;
  dim.expression_ = std::make_shared<const DimPolynomial>(std::move(polynomial));
  return dim;
}

FUSILE_ENGINE_INLINE void DimAlgebra::multiply(DimTerm& term,
                                               const std::shared_ptr<const DimAtom>& atom) {
  auto place = term.factors.begin();
  while (place != term.factors.end() && (*place)->text < atom->text) ++place;
  term.factors.insert(place, atom);
}

[[gnu::noinline]] FUSILE_ENGINE_INLINE Dim DimAlgebra::sum(std::vector<DimTerm> terms) {
  DimPolynomial result;
  for (DimTerm& term : terms) {
    term.key.clear();
    for (const auto& atom : term.factors) term.key += (term.key.empty() ? "" : "*") + atom->text;
    auto place = result.terms.begin();
    while (place != result.terms.end() && place->key > term.key) ++place;
    if (place == result.terms.end() || place->key != term.key) {
      place = result.terms.insert(place, std::move(term));
    } else {
      place->coefficient = checked_add(place->coefficient, term.coefficient);
    }
    if (place->coefficient == 0) result.terms.erase(place);
  }
  return spelt(std::move(result));
}

FUSILE_ENGINE_INLINE Dim DimAlgebra::spelt(DimPolynomial result) {
  if (result.terms.empty()) return 0;
  if (result.terms.front().factors.empty()) return result.terms.front().coefficient;
  for (const DimTerm& term : result.terms) {
    if (!result.text.empty() && term.coefficient > 0) result.text += '+';
    if (term.key.empty() || term.coefficient != 1) {
      result.text += join_text(term.coefficient, term.key.empty() ? "" : "*");
    }
    result.text += term.key;
  }
  if (result.terms.size() > most_terms || result.text.size() > longest_text) return Dim::unknown();
  return wrap(std::move(result));
}

[[gnu::noinline]] FUSILE_ENGINE_INLINE Dim DimAlgebra::add(const Dim& a, const Dim& b) {
  if (a == 0 || b == 0) return a == 0 ? b : a;
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  std::vector<DimTerm> all = terms(a);
  for (DimTerm& term : terms(b)) all.push_back(std::move(term));
  return sum(std::move(all));
}

FUSILE_ENGINE_INLINE Dim DimAlgebra::scaled(const Dim& dim, std::int64_t factor) {
  if (factor == 0) return 0;
  DimPolynomial result{dim.expression_->terms, {}};
  for (DimTerm& term : result.terms) term.coefficient = checked_mul(term.coefficient, factor);
  return spelt(std::move(result));
}

[[gnu::noinline]] FUSILE_ENGINE_INLINE Dim DimAlgebra::product(const Dim& a, const Dim& b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (a.is_static() != b.is_static())
    return a.is_static() ? scaled(b, a.value_) : scaled(a, b.value_);
  const std::vector<DimTerm> lefts = terms(a);
  if (!b.is_static() && lefts.size() * b.expression_->terms.size() > most_terms)
    return Dim::unknown();
  std::vector<DimTerm> all;
  for (const DimTerm& left : lefts) {
    for (DimTerm& term : terms(b)) {
      term.coefficient = checked_mul(term.coefficient, left.coefficient);
      for (const auto& atom : left.factors) multiply(term, atom);
      all.push_back(std::move(term));
    }
  }
  return sum(std::move(all));
}

FUSILE_ENGINE_INLINE Dim DimAlgebra::of(DimAtom atom) {
  return sum({DimTerm{1, {std::make_shared<const DimAtom>(std::move(atom))}, {}}});
}

[[gnu::noinline]] FUSILE_ENGINE_INLINE Dim DimAlgebra::call(DimAtom::Kind kind,
                                                            std::string_view function, const Dim& a,
                                                            const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  const bool swapped = kind != DimAtom::Kind::floor_div && to_string(b) < to_string(a);
  const Dim& left = swapped ? b : a;
  const Dim& right = swapped ? a : b;
  std::string text = join_text(function, '(', left, ',', right, ')');
  if (text.size() > longest_call) return Dim::unknown();
  return of({kind, {}, std::move(text), left, right});
}

FUSILE_ENGINE_INLINE bool DimAlgebra::caps(const Dim& dim, const Dim& other) {
  if (dim.is_static() || dim.expression_->terms.size() != 1) return false;
  const DimTerm& term = dim.expression_->terms.front();
  if (term.coefficient != 1 || term.factors.size() != 1) return false;
  const DimAtom& atom = *term.factors.front();
  const Dim& cap = atom.left == other ? atom.right : atom.left;
  return atom.kind == DimAtom::Kind::min && (atom.left == other || atom.right == other) &&
         cap.is_static() && cap.value_ > 0;
}

FUSILE_ENGINE_INLINE bool DimAlgebra::divide(DimTerm& term, const DimTerm& divisor) {
  if (divisor.coefficient != -1 && term.coefficient % divisor.coefficient != 0) return false;
  auto factors = term.factors;
  for (const auto& atom : divisor.factors) {
    auto place = factors.begin();
    while (place != factors.end() && (*place)->text != atom->text) ++place;
    if (place == factors.end()) return false;
    factors.erase(place);
  }
  term.factors = std::move(factors);
  term.coefficient = divisor.coefficient == -1 ? checked_mul(term.coefficient, -1)
                                               : term.coefficient / divisor.coefficient;
  return true;
}

[[gnu::noinline]] FUSILE_ENGINE_INLINE Dim DimAlgebra::quotient(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (a == b) return 1;
  if (b == 1) return a;
  const std::vector<DimTerm> divisor = terms(b);
  std::vector<DimTerm> whole;
  std::vector<DimTerm> rest;
  for (DimTerm& term : terms(a)) {
    const bool exact = divisor.size() == 1 && divide(term, divisor.front());
    (exact ? whole : rest).push_back(std::move(term));
  }
  const Dim remainder = sum(std::move(rest));
  if (remainder == 0) return sum(std::move(whole));
  return add(sum(std::move(whole)),
             remainder.is_static() && b.is_static()
                 ? Dim(floor_div(remainder.value_, b.value_))
                 : call(DimAtom::Kind::floor_div, "floor_div", remainder, b));
}

}  // namespace detail

FUSILE_ENGINE_INLINE Dim Dim::symbol(std::string name) {
  // The text is the symbol's identity, and goes into messages.
  std::string text;
  for (const char letter : name) {
    if (letter == '\'' || letter == '\\') text += '\\';
    text += letter;
  }
  text = detail::printable(text);
  const bool plain = !name.empty() && name.find_first_of("0123456789") != 0 &&
                     text.find_first_of("+-*(),'") == std::string::npos;
  if (!plain) text = '\'' + text + '\'';
  return detail::DimAlgebra::of(
      {detail::DimAtom::Kind::symbol, std::move(name), std::move(text), {}, {}});
}

FUSILE_ENGINE_INLINE Dim Dim::unknown() { return detail::DimAlgebra::wrap({{}, "?"}); }

FUSILE_ENGINE_INLINE std::vector<std::string> Dim::symbols() const {
  std::vector<std::string> names;
  if (is_static()) return names;
  for (const detail::DimTerm& term : expression_->terms) {
    for (const auto& atom : term.factors) {
      if (atom->kind == detail::DimAtom::Kind::symbol) names.push_back(atom->name);
      for (const Dim* side : {&atom->left, &atom->right}) {
        for (std::string& name : side->symbols()) names.push_back(std::move(name));
      }
    }
  }
  return names;
}

}  // namespace fusile
// NOLINTEND(misc-definitions-in-headers)

#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusile/support/arithmetic.hpp"
#include "fusile/support/error.hpp"

namespace fusile {
namespace detail {
struct DimAtom;
struct DimTerm;
struct DimPolynomial;
struct DimAlgebra;
}  // namespace detail

/// The extent of one axis: a number, or an expression over symbols such as `batch * 12`.
///
/// Expressions are polynomials in a canonical form, so `a == b` means that the two are equal
/// whatever the symbols stand for, and `a != b` only that this is not known. One that grows too
/// long becomes `unknown()`, until its symbols are bound.
class Dim {
 public:
  Dim(std::int64_t value = 0) : value_(value) {}

  static Dim symbol(std::string name);
  /// An extent that only the data decides. It equals nothing; a graph gives it a fresh symbol.
  static Dim unknown();

  [[nodiscard]] bool is_static() const { return expression_ == nullptr; }
  [[nodiscard]] bool is_unknown() const;
  /// Whether it mentions an extent that only the data decides.
  [[nodiscard]] bool is_data_dependent() const;
  /// Throws unless the dimension is static.
  [[nodiscard]] std::int64_t value() const;
  /// The name, if the dimension is one bare symbol.
  [[nodiscard]] std::optional<std::string_view> symbol_name() const;
  /// The symbols that it mentions, with repeats.
  [[nodiscard]] std::vector<std::string> symbols() const;

  friend bool operator==(const Dim& a, const Dim& b);
  [[gnu::always_inline]] friend bool operator==(const Dim& a, std::integral auto b) {
    return a.is_static() && a.value_ == static_cast<std::int64_t>(b);
  }
  friend std::string to_string(const Dim& dim);

 private:
  friend struct detail::DimAlgebra;

  std::int64_t value_;
  std::shared_ptr<const detail::DimPolynomial> expression_;
};

/// Numbers for symbols.
using DimValues = std::vector<std::pair<std::string, std::int64_t>>;

namespace detail {

/// What a polynomial multiplies: a symbol, or a function that polynomials cannot express.
struct DimAtom {
  enum class Kind : std::uint8_t { symbol, floor_div, min, max, broadcast };
  Kind kind = Kind::symbol;
  std::string name;  ///< A symbol's name.
  std::string text;  ///< Unambiguous, so it serves as the atom's identity.
  Dim left;
  Dim right;
};

struct DimTerm {
  std::int64_t coefficient = 0;
  std::vector<std::shared_ptr<const DimAtom>> factors;  ///< Sorted by text.
  std::string key;                                      ///< The factors' texts, joined.
};

struct DimPolynomial {
  std::vector<DimTerm> terms;  ///< Sorted by key. Empty for an unknown dimension.
  std::string text;
};

struct DimAlgebra {
  // An expression that doubles with each node is of no use to anyone.
  static constexpr std::size_t most_terms = 256;
  static constexpr std::size_t longest_call = 512;
  static constexpr std::size_t longest_text = 8192;

  static const DimPolynomial* polynomial(const Dim& dim) { return dim.expression_.get(); }

  /// @pre neither is static
  [[gnu::noinline]] static bool equal(const Dim& a, const Dim& b) {
    return !a.is_unknown() && (a.expression_ == b.expression_ ||
                               (!b.is_unknown() && a.expression_->text == b.expression_->text));
  }

  static std::vector<DimTerm> terms(const Dim& dim) {
    if (dim.is_static()) return {DimTerm{dim.value_, {}, {}}};
    return dim.expression_->terms;
  }

  static Dim wrap(DimPolynomial polynomial);
  static void multiply(DimTerm& term, const std::shared_ptr<const DimAtom>& atom);
  static Dim sum(std::vector<DimTerm> terms);
  /// @pre its terms are in order, and it has no text yet
  static Dim spelt(DimPolynomial result);
  static Dim add(const Dim& a, const Dim& b);
  static Dim scaled(const Dim& dim, std::int64_t factor);
  static Dim product(const Dim& a, const Dim& b);
  static Dim of(DimAtom atom);
  static Dim call(DimAtom::Kind kind, std::string_view function, const Dim& a, const Dim& b);
  /// Whether `dim` is the smaller of `other` and a positive number.
  static bool caps(const Dim& dim, const Dim& other);
  /// Divides `term` in place, if it is a multiple of `divisor`.
  static bool divide(DimTerm& term, const DimTerm& divisor);
  static Dim quotient(const Dim& a, const Dim& b);
};

}  // namespace detail

inline bool Dim::is_unknown() const { return !is_static() && expression_->terms.empty(); }

inline bool Dim::is_data_dependent() const {
  return !is_static() && expression_->text.find('?') != std::string::npos;
}

inline std::int64_t Dim::value() const {
  if (!is_static()) {
    detail::fail(ErrorKind::bad_argument, "dimension ", expression_->text, " is not bound");
  }
  return value_;
}

inline std::optional<std::string_view> Dim::symbol_name() const {
  if (is_static() || expression_->terms.size() != 1) return std::nullopt;
  const detail::DimTerm& term = expression_->terms.front();
  if (term.coefficient != 1 || term.factors.size() != 1) return std::nullopt;
  if (term.factors.front()->kind != detail::DimAtom::Kind::symbol) return std::nullopt;
  return term.factors.front()->name;
}

inline bool operator==(const Dim& a, const Dim& b) {
  if (a.is_static() || b.is_static()) return a.is_static() && b.is_static() && a.value_ == b.value_;
  return detail::DimAlgebra::equal(a, b);
}

inline std::string to_string(const Dim& dim) {
  return dim.is_static() ? detail::join_text(dim.value_) : dim.expression_->text;
}

inline Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return detail::checked_add(a.value(), b.value());
  return detail::DimAlgebra::add(a, b);
}

inline Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return detail::checked_mul(a.value(), b.value());
  return detail::DimAlgebra::product(a, b);
}

inline Dim operator-(const Dim& a, const Dim& b) { return a + (b * -1); }

inline Dim floor_div(const Dim& a, const Dim& b) {
  if (b == 0) detail::fail(ErrorKind::bad_graph, "a dimension is divided by zero");
  if (b == -1) return a * -1;
  if (a.is_static() && b.is_static()) return detail::floor_div(a.value(), b.value());
  return detail::DimAlgebra::quotient(a, b);
}

/// @pre b > 0
inline Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }

/// Whether `dim >= 0` whatever its symbols stand for. Symbols are extents, so never negative.
inline bool is_never_negative(const Dim& dim) {
  if (dim.is_static()) return dim.value() >= 0;
  for (const detail::DimTerm& term : detail::DimAlgebra::polynomial(dim)->terms) {
    if (term.coefficient < 0) return false;
    for (const auto& atom : term.factors) {
      const bool left = is_never_negative(atom->left);
      const bool right = is_never_negative(atom->right);
      if (!(atom->kind == detail::DimAtom::Kind::max ? left || right : left && right)) return false;
    }
  }
  return !dim.is_unknown();
}

inline Dim min(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return std::min(a.value(), b.value());
  if (is_never_negative(b - a)) return a;
  if (is_never_negative(a - b)) return b;
  return detail::DimAlgebra::call(detail::DimAtom::Kind::min, "min", a, b);
}

inline Dim max(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return std::max(a.value(), b.value());
  if (is_never_negative(b - a)) return b;
  if (is_never_negative(a - b)) return a;
  return detail::DimAlgebra::call(detail::DimAtom::Kind::max, "max", a, b);
}

/// The extent that two axes broadcast to. Throws if they cannot.
inline Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_static() && b.is_static()) {
    detail::fail(ErrorKind::bad_graph, "extents ", a, " and ", b, " do not broadcast");
  }
  if (a.is_static() || b.is_static()) return a.is_static() ? a : b;
  // A table cut to the sequence's length broadcasts with the sequence only if it was long enough.
  if (detail::DimAlgebra::caps(b, a)) return a;
  if (detail::DimAlgebra::caps(a, b)) return b;
  return detail::DimAlgebra::call(detail::DimAtom::Kind::broadcast, "broadcast", a, b);
}

namespace detail {

/// `value_of(name)` gives a symbol's number, or null.
Dim substitute_by(const Dim& dim, const auto& value_of) {
  using Kind = DimAtom::Kind;
  if (dim.is_static() || dim.is_unknown()) return dim;
  const auto substituted = [&](const DimAtom& atom) -> Dim {
    const Dim left = substitute_by(atom.left, value_of);
    const Dim right = substitute_by(atom.right, value_of);
    switch (atom.kind) {
      case Kind::floor_div: return fusile::floor_div(left, right);
      case Kind::min: return min(left, right);
      case Kind::max: return max(left, right);
      case Kind::broadcast: return broadcast(left, right);
      case Kind::symbol: break;
    }
    const std::int64_t* value = value_of(atom.name);
    return value != nullptr ? *value : Dim::symbol(atom.name);
  };
  Dim total = 0;
  for (const detail::DimTerm& term : detail::DimAlgebra::polynomial(dim)->terms) {
    Dim product = term.coefficient;
    for (const auto& atom : term.factors) product = product * substituted(*atom);
    total = total + product;
  }
  return total;
}

}  // namespace detail

/// `dim` with numbers in place of the symbols that `values` lists.
inline Dim substitute(const Dim& dim, const DimValues& values) {
  return detail::substitute_by(dim, [&](const std::string& symbol) -> const std::int64_t* {
    for (const auto& [name, value] : values) {
      if (name == symbol) return &value;
    }
    return nullptr;
  });
}

}  // namespace fusile

#ifndef FUSILE_PRECOMPILED_ENGINE
#include "fusile/graph/detail/dim_algebra.hpp"  // IWYU pragma: export
#endif

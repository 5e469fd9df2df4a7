#pragma once

#include "composer.hpp"

// The words that compositions are written in. Each adds a node or two.
namespace fusile::detail::composed {

/// @pre the first operand is present
Term node(std::string_view op, const Terms& operands, Attributes attributes = {});

/// An absent addend adds nothing.
Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);
Term operator<(const Term& a, const Term& b);
Term operator+(const Term& a, double b);
Term operator-(const Term& a, double b);
Term operator*(const Term& a, double b);
Term operator/(const Term& a, double b);

Term where(const Term& condition, const Term& then, const Term& otherwise);
Term matmul(const Term& a, const Term& b);
Term cast(const Term& x, DType dtype);
/// As to Reshape, 0 keeps an extent and -1 takes the rest.
Term reshape(const Term& x, const Extents& extents);
Term transpose(const Term& x, const Extents& order);
Term move_axis(const Term& x, std::int64_t from, std::int64_t to);
Term unsqueeze(const Term& x, const Extents& axes);
/// A vector as axis `axis` of `rank`.
Term along(const Term& vector, std::int64_t axis, std::int64_t rank);
Term slice(const Term& x, std::int64_t axis, std::int64_t begin, std::int64_t end = INT64_MAX);
Term reversed(const Term& x, std::int64_t axis);
Terms split(const Term& x, std::int64_t axis, const Extents& sizes);
/// Absent parts are left out.
Term concat(Terms parts, std::int64_t axis);
Term gather(const Term& x, const Term& indices, std::int64_t axis = 0);
/// Position `at` of `axis`, without that axis.
Term pick(const Term& x, std::int64_t at, std::int64_t axis = 0);
Term sum_along(const Term& x, std::int64_t axis);

// Extents are terms too, so that they may be symbolic or depend on the data. Known ones fold.

/// An int64 scalar.
Term extent(const Term& x, std::int64_t axis);
/// The only element of `x`, as an int64 scalar.
Term as_index(const Term& x);
/// 0, 1, ..., `count` - 1.
Term iota(const Term& count);
/// A vector of scalars.
Term vector_of(const Terms& scalars);
Term expand(const Term& x, const Terms& extents);

/// The operator `name`, or one of the activations that only recurrent operators name. It takes what
/// it has parameters for from the start of `alphas` and `betas`, as far as they last.
using Activation = std::function<Term(const Term&)>;
Activation activation(std::string_view name, std::vector<double>& alphas,
                      std::vector<double>& betas);

}  // namespace fusile::detail::composed

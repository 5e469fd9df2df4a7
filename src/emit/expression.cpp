#include "fusile/emit/expression.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "fusile/support/arithmetic.hpp"

namespace fusile {

struct Expr::Node {
  Kind kind;
  Expr left;
  Expr right;
  std::string name;
};

Expr::Expr(Kind kind, const Expr& left, const Expr& right, std::int64_t least, std::int64_t most)
    : least_(least), most_(most) {
  if (least != most) node_ = std::make_shared<const Node>(Node{kind, left, right});
}

Expr Expr::variable(std::string name, std::int64_t least, std::int64_t most) {
  Expr made(least);
  made.most_ = most;
  if (least != most)
    made.node_ = std::make_shared<const Node>(Node{Kind::variable, 0, 0, std::move(name)});
  return made;
}

Expr::Kind Expr::kind() const { return node_ ? node_->kind : Kind::number; }
const std::string& Expr::name() const { return node_->name; }
const Expr& Expr::left() const { return node_->left; }
const Expr& Expr::right() const { return node_->right; }

std::int64_t Expr::evaluate(const std::function<std::int64_t(const std::string&)>& value_of) const {
  if (kind() == Kind::number) return least_;
  if (kind() == Kind::variable) return value_of(name());
  const std::int64_t a = left().evaluate(value_of);
  const std::int64_t b = right().evaluate(value_of);
  switch (kind()) {
    case Kind::sum: return a + b;
    case Kind::difference: return a - b;
    case Kind::product: return a * b;
    case Kind::quotient: return a / b;
    case Kind::remainder: return a % b;
    case Kind::min: return std::min(a, b);
    default: return std::max(a, b);
  }
}

Expr operator+(const Expr& a, const Expr& b) {
  using enum Expr::Kind;
  if (b.is(0)) return a;
  if (a.kind() == number && b.kind() != number) return b + a;
  if (a.kind() == sum && a.right().kind() == number && b.kind() == number)
    return a.left() + (a.right() + b);
  return {sum, a, b, a.least_ + b.least_, a.most_ + b.most_};
}

Expr operator-(const Expr& a, const Expr& b) {
  if (b.kind() == Expr::Kind::number) return a + -b.least_;
  return {Expr::Kind::difference, a, b, a.least_ - b.most_, a.most_ - b.least_};
}

Expr operator*(const Expr& a, const Expr& b) {
  using enum Expr::Kind;
  if (b.is(1)) return a;
  if (a.kind() == number && b.kind() != number) return b * a;
  if (a.kind() == product && a.right().kind() == number && b.kind() == number)
    return a.left() * (a.right() * b);
  const auto [least, most] =
      std::minmax({a.least_ * b.least_, a.least_ * b.most_, a.most_ * b.least_, a.most_ * b.most_});
  return {product, a, b, least, most};
}

Expr floor_div(const Expr& a, std::int64_t divisor) {
  if (divisor == 1) return a;
  // C's division rounds towards zero, so what it divides is first made positive.
  if (const std::int64_t below = detail::floor_div(a.least_, divisor); below < 0)
    return floor_div(a - (below * divisor), divisor) + below;
  return {Expr::Kind::quotient, a, divisor, a.least_ / divisor, a.most_ / divisor};
}

Expr operator%(const Expr& a, std::int64_t divisor) {
  const std::int64_t whole = a.least_ / divisor;
  if (whole == a.most_ / divisor) return a - (whole * divisor);
  return {Expr::Kind::remainder, a, divisor, 0, divisor - 1};
}

Expr min(const Expr& a, const Expr& b) {
  if (a.most_ <= b.least_) return a;
  if (b.most_ <= a.least_) return b;
  return {Expr::Kind::min, a, b, std::min(a.least_, b.least_), std::min(a.most_, b.most_)};
}

Expr max(const Expr& a, const Expr& b) {
  if (a.most_ <= b.least_) return b;
  if (b.most_ <= a.least_) return a;
  return {Expr::Kind::max, a, b, std::max(a.least_, b.least_), std::max(a.most_, b.most_)};
}

std::string to_string(const Expr& expression) {
  using enum Expr::Kind;
  const Expr::Kind kind = expression.kind();
  if (kind == number) return std::to_string(expression.least());
  if (kind == variable) return expression.name();
  const Expr& left = expression.left();
  const Expr& right = expression.right();
  if (kind == min || kind == max)
    return detail::join_text(kind == min ? "min(" : "max(", to_string(left), ", ", to_string(right),
                             ')');
  const auto tightness = [](Expr::Kind of) {
    return of == sum || of == difference ? 0 : of >= product && of <= remainder ? 1 : 2;
  };
  const auto text = [&](const Expr& part, int needed) {
    return tightness(part.kind()) < needed ? '(' + to_string(part) + ')' : to_string(part);
  };
  if (kind == sum && right.kind() == number && right.most() < 0)
    return detail::join_text(to_string(left), " - ", -right.most());
  constexpr std::array signs{"", "", " + ", " - ", " * ", " / ", " % "};
  return text(left, tightness(kind)) + signs[static_cast<std::size_t>(kind)] +
         text(right, tightness(kind) + (kind == sum ? 0 : 1));
}

}  // namespace fusile

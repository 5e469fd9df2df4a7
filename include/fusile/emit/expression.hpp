#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace fusile {

/// An integer that generated code works out. It knows its bounds, by which it folds what it can.
class Expr {
 public:
  enum class Kind : std::uint8_t {
    number,
    variable,
    sum,
    difference,
    product,
    quotient,   ///< Of a value that is never negative, by a positive number.
    remainder,  ///< Likewise.
    min,
    max,
  };

  Expr(std::int64_t number = 0) : least_(number), most_(number) {}
  /// It is that number, if it has only one value.
  [[nodiscard]] static Expr variable(std::string name, std::int64_t least, std::int64_t most);

  [[nodiscard]] Kind kind() const;
  [[nodiscard]] std::int64_t least() const { return least_; }
  [[nodiscard]] std::int64_t most() const { return most_; }
  [[nodiscard]] bool is(std::int64_t number) const { return least_ == number && most_ == number; }
  /// Of a variable.
  [[nodiscard]] const std::string& name() const;
  /// Of any kind after `variable`.
  [[nodiscard]] const Expr& left() const;
  [[nodiscard]] const Expr& right() const;

  [[nodiscard]] std::int64_t evaluate(
      const std::function<std::int64_t(const std::string& name)>& value_of) const;

  friend Expr operator+(const Expr& a, const Expr& b);
  friend Expr operator-(const Expr& a, const Expr& b);
  friend Expr operator*(const Expr& a, const Expr& b);
  /// Rounds towards minus infinity. @pre divisor > 0
  friend Expr floor_div(const Expr& a, std::int64_t divisor);
  /// @pre a is never negative, and divisor > 0
  friend Expr operator%(const Expr& a, std::int64_t divisor);
  friend Expr min(const Expr& a, const Expr& b);
  friend Expr max(const Expr& a, const Expr& b);

 private:
  struct Node;

  Expr(Kind kind, const Expr& left, const Expr& right, std::int64_t least, std::int64_t most);

  std::shared_ptr<const Node> node_;  ///< Null for a number.
  std::int64_t least_;
  std::int64_t most_;
};

/// As C spells it, with calls of `min` and `max`.
[[nodiscard]] std::string to_string(const Expr& expression);

}  // namespace fusile

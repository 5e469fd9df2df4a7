#pragma once

#include <cmath>

#include "fusile/ops/detail/elementwise.hpp"
#include "fusile/ops/math.hpp"  // IWYU pragma: export

// Arithmetic with NumPy's broadcasting. Integers wrap around, and dividing one by zero gives zero.
namespace fusile::op {

struct Add : kit::Binary<Add> {
  static constexpr std::string_view name = "Add";
  static constexpr bool commutative = true;
  static auto apply(auto a, auto b) { return kit::plus(a, b); }
  static std::optional<Dims> fold_dims(const Signature& node) {
    return kit::fold_elements(node, [](auto x) -> std::optional<Dim> { return x[0] + x[1]; });
  }
};

struct Sub : kit::Binary<Sub> {
  static constexpr std::string_view name = "Sub";
  static auto apply(auto a, auto b) { return kit::minus(a, b); }
  static std::optional<Dims> fold_dims(const Signature& node) {
    return kit::fold_elements(node, [](auto x) -> std::optional<Dim> { return x[0] - x[1]; });
  }
};

struct Mul : kit::Binary<Mul> {
  static constexpr std::string_view name = "Mul";
  static constexpr bool commutative = true;
  static auto apply(auto a, auto b) { return kit::times(a, b); }
  static std::optional<Dims> fold_dims(const Signature& node) {
    return kit::fold_elements(node, [](auto x) -> std::optional<Dim> { return x[0] * x[1]; });
  }
};

/// Integers round towards zero.
struct Div : kit::Binary<Div> {
  static constexpr std::string_view name = "Div";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static double apply(double a, double b) { return a / b; }
  static std::uint64_t apply(std::uint64_t a, std::uint64_t b) { return b == 0 ? 0 : a / b; }
  static std::int64_t apply(std::int64_t a, std::int64_t b) {
    return b == 0 || b == -1 ? kit::times(a, b) : a / b;
  }
  static std::optional<Dims> fold_dims(const Signature& node) {
    return kit::fold_elements(node, [](auto x) -> std::optional<Dim> {
      if (x[0].is_static() && x[1].is_static()) return apply(x[0].value(), x[1].value());
      if (!is_never_negative(x[0]) || !is_never_negative(x[1])) return std::nullopt;
      return floor_div(x[0], x[1]);
    });
  }
};

/// The remainder has the divisor's sign, or with `fmod` the dividend's.
struct Mod : kit::Binary<Mod> {
  static constexpr std::string_view name = "Mod";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static constexpr std::array attributes{attribute("fmod", 0)};

  static double apply(double a, double b, double fmod) {
    const double rest = std::fmod(a, b);
    if (fmod != 0) return rest;
    if (rest == 0) return std::copysign(0.0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
  }
  static std::uint64_t apply(std::uint64_t a, std::uint64_t b, double /*fmod*/) {
    return b == 0 ? 0 : a % b;
  }
  static std::int64_t apply(std::int64_t a, std::int64_t b, double fmod) {
    const std::int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    return fmod == 0 && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
  static std::optional<Dims> fold_dims(const Signature& node) {
    return kit::fold_elements(node, [](auto x) -> std::optional<Dim> {
      if (!is_never_negative(x[0]) || !is_never_negative(x[1])) return std::nullopt;
      return x[0] - (floor_div(x[0], x[1]) * x[1]);
    });
  }
};

/// The exponent may have another type than the base.
struct Pow : kit::Binary<Pow> {
  static constexpr std::string_view name = "Pow";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};

  static TensorTypes infer(const Signature& node) {
    kit::require_type(node, 0, types);
    kit::require_type(node, 1, types);
    return {{node.dtype(0), kit::broadcast_shape(node)}};
  }

  static void evaluate(const Call& call) {
    const bool exact = is_integer(call.input(0).dtype) && is_integer(call.input(1).dtype);
    evaluate_as(call, exact ? DType::int64 : DType::float64);
  }

  static double apply(double base, double exponent) {
    return exponent == 2 ? base * base : std::pow(base, exponent);
  }
  template <std::integral T>
  static T apply(T base, T exponent) {
    if (kit::is_negative(exponent) && kit::magnitude(base) != 1) return 0;
    T power = 1;
    for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits /= 2) {
      if (bits % 2 != 0) power = kit::times(power, base);
      base = kit::times(base, base);
    }
    return power;
  }
};

struct Neg : kit::Unary<Neg> {
  static constexpr std::string_view name = "Neg";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  static constexpr kit::Types types = kit::Types::numbers;
  static auto apply(auto x) { return kit::times(x, static_cast<decltype(x)>(-1)); }
  static std::optional<Dims> fold_dims(const Signature& node) {
    return kit::fold_elements(node, [](auto x) -> std::optional<Dim> { return x[0] * -1; });
  }
};

struct Abs : kit::Unary<Abs> {
  static constexpr std::string_view name = "Abs";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  static constexpr kit::Types types = kit::Types::numbers;
  static auto apply(auto x) { return kit::magnitude(x); }
};

struct Sign : kit::Unary<Sign> {
  static constexpr std::string_view name = "Sign";
  static constexpr kit::Types types = kit::Types::numbers;
  template <class T>
  static T apply(T x) {
    return x > 0 ? T{1} : kit::is_negative(x) ? static_cast<T>(-1) : x;
  }
};

struct Min : kit::Variadic<Min> {
  static constexpr std::string_view name = "Min";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  static auto apply(auto a, auto b) { return kit::smaller(a, b); }
  static std::optional<Dims> fold_dims(const Signature& node) {
    return kit::fold_elements(node, [](auto x) -> std::optional<Dim> {
      Dim least = x[0];
      for (const Dim& dim : x) least = min(least, dim);
      return least;
    });
  }
};

struct Max : kit::Variadic<Max> {
  static constexpr std::string_view name = "Max";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  static auto apply(auto a, auto b) { return kit::larger(a, b); }
  static std::optional<Dims> fold_dims(const Signature& node) {
    return kit::fold_elements(node, [](auto x) -> std::optional<Dim> {
      Dim most = x[0];
      for (const Dim& dim : x) most = max(most, dim);
      return most;
    });
  }
};

struct Sum : kit::Variadic<Sum> {
  static constexpr std::string_view name = "Sum";
  static auto apply(auto a, auto b) { return kit::plus(a, b); }
};

struct Mean : kit::Variadic<Mean> {
  static constexpr std::string_view name = "Mean";
  static constexpr kit::Types types = kit::Types::floats;

  template <class T>
  static void kernel(const kit::Block<T>& block) {
    Sum::kernel(block);
    for (T& sum : std::span(block.outputs[0], block.size)) {
      sum /= static_cast<T>(block.inputs.size());
    }
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using ArithmeticOps = OpList<op::Add, op::Sub, op::Mul, op::Div, op::Mod, op::Pow, op::Neg, op::Abs,
                             op::Sign, op::Min, op::Max, op::Sum, op::Mean>;
}  // namespace fusile::detail::kit

#pragma once

#include <cmath>

#include "fusile/ops/detail/elementwise.hpp"

// Functions of one float.
namespace fusile::op {

struct Exp : kit::Unary<Exp> {
  static constexpr std::string_view name = "Exp";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static double apply(double x) { return std::exp(x); }
};

struct Log : kit::Unary<Log> {
  static constexpr std::string_view name = "Log";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static double apply(double x) { return std::log(x); }
};

struct Sqrt : kit::Unary<Sqrt> {
  static constexpr std::string_view name = "Sqrt";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static double apply(double x) { return std::sqrt(x); }
};

struct Reciprocal : kit::Unary<Reciprocal> {
  static constexpr std::string_view name = "Reciprocal";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static double apply(double x) { return 1 / x; }
};

struct Erf : kit::Unary<Erf> {
  static constexpr std::string_view name = "Erf";
  static double apply(double x) { return std::erf(x); }
};

struct Floor : kit::Unary<Floor> {
  static constexpr std::string_view name = "Floor";
  static double apply(double x) { return std::floor(x); }
};

struct Ceil : kit::Unary<Ceil> {
  static constexpr std::string_view name = "Ceil";
  static double apply(double x) { return std::ceil(x); }
};

struct Round : kit::Unary<Round> {
  static constexpr std::string_view name = "Round";
  static double apply(double x) { return std::nearbyint(x); }
};

struct Sin : kit::Unary<Sin> {
  static constexpr std::string_view name = "Sin";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::periodic};
  static double apply(double x) { return std::sin(x); }
};

struct Cos : kit::Unary<Cos> {
  static constexpr std::string_view name = "Cos";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::periodic};
  static double apply(double x) { return std::cos(x); }
};

struct Tan : kit::Unary<Tan> {
  static constexpr std::string_view name = "Tan";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::periodic};
  static double apply(double x) { return std::tan(x); }
};

struct Asin : kit::Unary<Asin> {
  static constexpr std::string_view name = "Asin";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static double apply(double x) { return std::asin(x); }
};

struct Acos : kit::Unary<Acos> {
  static constexpr std::string_view name = "Acos";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static double apply(double x) { return std::acos(x); }
};

struct Atan : kit::Unary<Atan> {
  static constexpr std::string_view name = "Atan";
  static double apply(double x) { return std::atan(x); }
};

struct Sinh : kit::Unary<Sinh> {
  static constexpr std::string_view name = "Sinh";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static double apply(double x) { return std::sinh(x); }
};

struct Cosh : kit::Unary<Cosh> {
  static constexpr std::string_view name = "Cosh";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static double apply(double x) { return std::cosh(x); }
};

struct Tanh : kit::Unary<Tanh> {
  static constexpr std::string_view name = "Tanh";
  static double apply(double x) { return std::tanh(x); }
};

struct Asinh : kit::Unary<Asinh> {
  static constexpr std::string_view name = "Asinh";
  static double apply(double x) { return std::asinh(x); }
};

struct Acosh : kit::Unary<Acosh> {
  static constexpr std::string_view name = "Acosh";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static double apply(double x) { return std::acosh(x); }
};

struct Atanh : kit::Unary<Atanh> {
  static constexpr std::string_view name = "Atanh";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static double apply(double x) { return std::atanh(x); }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using MathOps = OpList<op::Exp, op::Log, op::Sqrt, op::Reciprocal, op::Erf, op::Floor, op::Ceil,
                       op::Round, op::Sin, op::Cos, op::Tan, op::Asin, op::Acos, op::Atan, op::Sinh,
                       op::Cosh, op::Tanh, op::Asinh, op::Acosh, op::Atanh>;
}  // namespace fusile::detail::kit

#pragma once

#include <cmath>

#include "fusile/ops/detail/elementwise.hpp"

// Comparisons, boolean and bitwise logic, and selection.
namespace fusile::detail::kit {

/// Whether `a < b`, if that is the same whatever the symbols stand for.
inline std::optional<bool> is_less(const Dim& a, const Dim& b) {
  if (is_never_negative(b - a - 1)) return true;
  if (is_never_negative(a - b)) return false;
  return std::nullopt;
}

/// `Op::apply` must give one answer for all pairs in the same order.
template <class Op, Types Allowed = Types::numbers>
struct Comparison : Binary<Op, Allowed> {
  static constexpr bool predicate = true;

  static std::optional<Dims> fold_dims(const Signature& node) {
    return fold_elements(node, [](std::span<const Dim> x) -> std::optional<Dim> {
      const std::optional<bool> less = is_less(x[0], x[1]);
      const std::optional<bool> greater = is_less(x[1], x[0]);
      const int lowest = greater == true ? 1 : less == false ? 0 : -1;
      const int highest = less == true ? -1 : greater == false ? 0 : 1;
      for (int order = lowest; order < highest; ++order) {
        if (Op::apply(order, 0) != Op::apply(highest, 0)) return std::nullopt;
      }
      return Op::apply(highest, 0) ? 1 : 0;
    });
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

struct Equal : kit::Comparison<Equal, kit::Types::any> {
  static constexpr std::string_view name = "Equal";
  static constexpr bool commutative = true;
  static bool apply(auto a, auto b) { return a == b; }
};

struct Less : kit::Comparison<Less> {
  static constexpr std::string_view name = "Less";
  static bool apply(auto a, auto b) { return a < b; }
};

struct LessOrEqual : kit::Comparison<LessOrEqual> {
  static constexpr std::string_view name = "LessOrEqual";
  static bool apply(auto a, auto b) { return a <= b; }
};

struct Greater : kit::Comparison<Greater> {
  static constexpr std::string_view name = "Greater";
  static bool apply(auto a, auto b) { return a > b; }
};

struct GreaterOrEqual : kit::Comparison<GreaterOrEqual> {
  static constexpr std::string_view name = "GreaterOrEqual";
  static bool apply(auto a, auto b) { return a >= b; }
};

struct IsNaN : kit::Unary<IsNaN> {
  static constexpr std::string_view name = "IsNaN";
  static constexpr bool predicate = true;
  static bool apply(double x) { return std::isnan(x); }
};

struct IsInf : kit::Unary<IsInf> {
  static constexpr std::string_view name = "IsInf";
  static constexpr std::array attributes{attribute("detect_negative", 1),
                                         attribute("detect_positive", 1)};
  static constexpr bool predicate = true;
  static bool apply(double x, double negative, double positive) {
    return std::isinf(x) && (x < 0 ? negative : positive) != 0;
  }
};

struct Not : kit::Unary<Not> {
  static constexpr std::string_view name = "Not";
  static constexpr kit::Types types = kit::Types::boolean;
  static bool apply(std::uint64_t x) { return x == 0; }
};

struct And : kit::Binary<And, kit::Types::boolean> {
  static constexpr std::string_view name = "And";
  static constexpr bool commutative = true;
  static std::uint64_t apply(std::uint64_t a, std::uint64_t b) { return a & b; }
};

struct Or : kit::Binary<Or, kit::Types::boolean> {
  static constexpr std::string_view name = "Or";
  static constexpr bool commutative = true;
  static std::uint64_t apply(std::uint64_t a, std::uint64_t b) { return a | b; }
};

struct Xor : kit::Binary<Xor, kit::Types::boolean> {
  static constexpr std::string_view name = "Xor";
  static constexpr bool commutative = true;
  static bool apply(std::uint64_t a, std::uint64_t b) { return a != b; }
};

struct BitwiseNot : kit::Unary<BitwiseNot> {
  static constexpr std::string_view name = "BitwiseNot";
  static constexpr kit::Types types = kit::Types::integers;
  static std::uint64_t apply(std::uint64_t x) { return ~x; }
};

struct BitwiseAnd : kit::Binary<BitwiseAnd, kit::Types::integers> {
  static constexpr std::string_view name = "BitwiseAnd";
  static constexpr bool commutative = true;
  static std::uint64_t apply(std::uint64_t a, std::uint64_t b) { return a & b; }
};

struct BitwiseOr : kit::Binary<BitwiseOr, kit::Types::integers> {
  static constexpr std::string_view name = "BitwiseOr";
  static constexpr bool commutative = true;
  static std::uint64_t apply(std::uint64_t a, std::uint64_t b) { return a | b; }
};

struct BitwiseXor : kit::Binary<BitwiseXor, kit::Types::integers> {
  static constexpr std::string_view name = "BitwiseXor";
  static constexpr bool commutative = true;
  static std::uint64_t apply(std::uint64_t a, std::uint64_t b) { return a ^ b; }
};

/// Signed integers shift right arithmetically. A count out of range shifts every bit out.
struct BitShift : kit::Binary<BitShift> {
  static constexpr std::string_view name = "BitShift";
  static constexpr std::array attributes{attribute("direction", AttributeKind::text)};

  static TensorTypes infer(const Signature& node) {
    kit::choice(node.attributes, "direction", {"LEFT", "RIGHT"});
    return {{kit::common_type(node, kit::Types::integers), kit::broadcast_shape(node)}};
  }

  template <class T>
  static void kernel(const kit::Block<T>& block) {
    if constexpr (std::is_integral_v<T>) {
      const bool left = block.attributes.text("direction") == "LEFT";
      for (std::size_t i = 0; i < block.size; ++i) {
        const T x = block.inputs[0][i];
        const auto count = static_cast<std::uint64_t>(block.inputs[1][i]);
        const T emptied = !left && kit::is_negative(x) ? ~T{} : T{};
        block.outputs[0][i] = count >= 64 ? emptied : left ? x << count : x >> count;
      }
    }
  }
};

struct Where : kit::Elementwise<Where> {
  static constexpr std::string_view name = "Where";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  static constexpr std::array operands{operand("condition"), operand("X"), operand("Y")};
  static constexpr kit::Types types = kit::Types::any;

  static TensorTypes infer(const Signature& node) {
    kit::require_type(node, 0, DType::boolean);
    return {{kit::common_type(node, types, 1), kit::broadcast_shape(node)}};
  }
  static void evaluate(const Call& call) { evaluate_as(call, call.output().dtype); }
  static auto apply(auto condition, auto x, auto y) { return condition != 0 ? x : y; }
  static std::optional<Dims> fold_dims(const Signature& node) {
    return kit::fold_elements(node,
                              [](auto x) -> std::optional<Dim> { return x[0] == 0 ? x[2] : x[1]; });
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using LogicOps = OpList<op::Equal, op::Less, op::LessOrEqual, op::Greater, op::GreaterOrEqual,
                        op::IsNaN, op::IsInf, op::Not, op::And, op::Or, op::Xor, op::BitwiseNot,
                        op::BitwiseAnd, op::BitwiseOr, op::BitwiseXor, op::BitShift, op::Where>;
}  // namespace fusile::detail::kit

#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

#include "fusile/graph/op_properties.hpp"
#include "fusile/support/members.hpp"

// What an operator type says about itself at compile time: all that matching needs.
namespace fusile {

enum class OpClass : std::uint8_t {
  elementwise,    ///< Each result element comes from the same, or a broadcast, position.
  reduction,      ///< Folds whole axes away.
  contraction,    ///< Sums of products: matrix products and convolutions.
  pooling,        ///< Folds sliding windows.
  normalization,  ///< Rescales by statistics of whole axes; softmax is one.
  attention,
  view,      ///< The first operand's elements in the same row-major order, under a new shape.
  movement,  ///< Copies elements to places that the attributes and shapes decide.
  gather,    ///< Reads or writes places that another operand's values decide.
  control,   ///< Runs a nested graph.
  opaque,
};

constexpr std::string_view to_string(OpClass op_class) {
  constexpr std::array<std::string_view, 11> names{
      "elementwise", "reduction", "contraction", "pooling", "normalization", "attention",
      "view",        "movement",  "gather",      "control", "opaque"};
  return names[static_cast<std::size_t>(op_class)];
}

enum class AttributeKind : std::uint8_t { integer, real, text, integers, reals, tensor, graph };

constexpr std::string_view to_string(AttributeKind kind) {
  constexpr std::array<std::string_view, 7> names{
      "an integer",        "a number", "a string", "a list of integers",
      "a list of numbers", "a tensor", "a graph"};
  return names[static_cast<std::size_t>(kind)];
}

struct OperandSpec {
  /// A variadic operand comes last and stands for one or more, or if also optional for any number.
  enum class Arity : std::uint8_t { single, optional, variadic, optional_variadic };

  std::string_view name;
  Arity arity = Arity::single;
  /// The results' shapes depend on its values, so a static program needs them at compile time.
  bool decides_shape = false;
  OperandRole role = OperandRole::data;

  [[nodiscard]] constexpr OperandSpec optional() const {
    return {name, Arity::optional, decides_shape, role};
  }
  [[nodiscard]] constexpr OperandSpec variadic() const {
    return {name, Arity::variadic, decides_shape, role};
  }
  [[nodiscard]] constexpr OperandSpec optional_variadic() const {
    return {name, Arity::optional_variadic, decides_shape, role};
  }
  [[nodiscard]] constexpr OperandSpec deciding_shape() const { return {name, arity, true, role}; }
  [[nodiscard]] constexpr OperandSpec as(OperandRole given) const {
    return {name, arity, decides_shape, given};
  }
};

constexpr OperandSpec operand(std::string_view name) { return {.name = name}; }

struct AttributeSpec {
  std::string_view name;
  AttributeKind kind = AttributeKind::integer;
  bool has_default = false;
  std::int64_t default_integer = 0;
  double default_real = 0;
  std::string_view default_text;
};

/// An attribute without a fixed default.
constexpr AttributeSpec attribute(std::string_view name, AttributeKind kind) {
  return {name, kind, false, 0, 0, {}};
}
constexpr AttributeSpec attribute(std::string_view name, std::integral auto fallback) {
  return {name, AttributeKind::integer, true, fallback, 0, {}};
}
constexpr AttributeSpec attribute(std::string_view name, std::floating_point auto fallback) {
  return {name, AttributeKind::real, true, 0, fallback, {}};
}
constexpr AttributeSpec attribute(std::string_view name, std::string_view fallback) {
  return {name, AttributeKind::text, true, 0, 0, fallback};
}

/// No upper limit on a count of operands or results.
inline constexpr std::size_t any_number = std::numeric_limits<std::size_t>::max();

/// An operator's identity.
struct OpKey {
  std::string_view domain;  ///< Empty for ONNX's own.
  std::string_view name;
  int version = 1;

  /// Whether it is in ONNX's domain or fusile's. Give an operator of your own another.
  [[nodiscard]] constexpr bool in_builtin_domain() const {
    return domain.empty() || domain == "fusile";
  }
  friend constexpr bool operator==(const OpKey&, const OpKey&) = default;
};

struct OpSchema {
  OpKey key;
  OpClass op_class = OpClass::opaque;
  bool commutative = false;  ///< In its first two operands.
  bool foldable = true;      ///< May run at compile time when its operands are constants.
  std::size_t max_results = 1;
  std::span<const OperandSpec> operands;
  std::span<const AttributeSpec> attributes;
  OpProperties properties;

  [[nodiscard]] constexpr bool multiplies_matrices() const {
    return op_class == OpClass::contraction || properties.scores_keys;
  }

  /// Which operand of a product is its filters or right matrix.
  [[nodiscard]] constexpr std::size_t second_factor() const {
    for (std::size_t index = 0; index < operands.size(); ++index) {
      if (operands[index].role == OperandRole::weights) return index;
    }
    return 1;
  }

  /// Whether a user who names `type` means this operator.
  [[nodiscard]] constexpr bool goes_by(std::string_view type) const {
    const auto& [first, second] = properties.stands_for;
    return type == key.name || (!type.empty() && (type == first || type == second));
  }

  [[nodiscard]] constexpr std::size_t min_operands() const {
    std::size_t count = operands.size();
    if (count > 0 && operands.back().arity == OperandSpec::Arity::optional_variadic) --count;
    while (count > 0 && operands[count - 1].arity == OperandSpec::Arity::optional) --count;
    return count;
  }

  [[nodiscard]] constexpr std::size_t max_operands() const {
    const bool variadic =
        !operands.empty() && operands.back().arity >= OperandSpec::Arity::variadic;
    return variadic ? any_number : operands.size();
  }

  /// @pre index < max_operands()
  [[nodiscard]] constexpr const OperandSpec& operand(std::size_t index) const {
    return index < operands.size() ? operands[index] : operands.back();
  }

  [[nodiscard]] constexpr const AttributeSpec* find_attribute(std::string_view name) const {
    for (const AttributeSpec& spec : attributes) {
      if (spec.name == name) return &spec;
    }
    return nullptr;
  }
};

/// A type with a `name` and an array of `operands`. It may also state `domain`, `version`,
/// `op_class`, `commutative`, `foldable`, `max_results`, `properties` and an array of `attributes`.
template <class Op>
concept Operator = requires {
  { Op::name } -> std::convertible_to<std::string_view>;
  std::span<const OperandSpec>(Op::operands);
};

namespace detail {
namespace operator_members {
FUSILE_OPTIONAL_MEMBER(domain, "a static string");
FUSILE_OPTIONAL_MEMBER(version, "a static int");
FUSILE_OPTIONAL_MEMBER(op_class, "a static OpClass");
FUSILE_OPTIONAL_MEMBER(commutative, "a static bool");
FUSILE_OPTIONAL_MEMBER(foldable, "a static bool");
FUSILE_OPTIONAL_MEMBER(max_results, "a static count");
FUSILE_OPTIONAL_MEMBER(attributes, "a static array of attribute(...)");
FUSILE_OPTIONAL_MEMBER(properties, "a static OpProperties");
}  // namespace operator_members

/// Its members are checked where it is compiled, and not again in each file that names it.
template <class Op>
concept PrecompiledOperator = requires { Op::precompiled(OpKey{}); };

template <Operator Op, bool Checked>
consteval OpSchema read_schema() {
  OpSchema schema;
  schema.key.name = Op::name;
  schema.operands = Op::operands;
#define FUSILE_READ(member, destination)                                               \
  constexpr bool has_##member = FUSILE_IS_READABLE(Op, member, destination);           \
  if constexpr (Checked) operator_members::member##_check::verify<Op, has_##member>(); \
  if constexpr (has_##member) (destination) = Op::member
  FUSILE_READ(domain, schema.key.domain);
  FUSILE_READ(version, schema.key.version);
  FUSILE_READ(op_class, schema.op_class);
  FUSILE_READ(commutative, schema.commutative);
  FUSILE_READ(foldable, schema.foldable);
  FUSILE_READ(max_results, schema.max_results);
  FUSILE_READ(attributes, schema.attributes);
  FUSILE_READ(properties, schema.properties);
#undef FUSILE_READ
  if (schema.op_class == OpClass::pooling || schema.find_attribute("kernel_shape") != nullptr)
    schema.properties.spatial = true;
  return schema;
}

}  // namespace detail

template <Operator Op>
inline constexpr OpSchema schema_of = detail::read_schema<Op, !detail::PrecompiledOperator<Op>>();

}  // namespace fusile

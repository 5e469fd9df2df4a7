#pragma once

#include <array>
#include <string_view>

#include "fusile/graph/op_schema.hpp"
#include "pointer_ir/ir.hpp"

// For matching, an operator needs only a name and operands.
namespace tiny {

struct Add {
  static constexpr Opcode opcode = Opcode::add;
  static constexpr std::string_view name = "add";
  static constexpr std::array operands{fusile::operand("a"), fusile::operand("b")};
  static constexpr bool commutative = true;
};

struct Mul : Add {
  static constexpr Opcode opcode = Opcode::mul;
  static constexpr std::string_view name = "mul";
};

struct Neg {
  static constexpr Opcode opcode = Opcode::neg;
  static constexpr std::string_view name = "neg";
  static constexpr std::array operands{fusile::operand("a")};
};

struct Fma {
  static constexpr Opcode opcode = Opcode::fma;
  static constexpr std::string_view name = "fma";
  static constexpr std::array operands{fusile::operand("a"), fusile::operand("b"),
                                       fusile::operand("c")};
};

}  // namespace tiny

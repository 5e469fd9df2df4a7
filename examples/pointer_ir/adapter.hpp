#pragma once

#include "fusile/graph/concepts.hpp"
#include "pointer_ir/operators.hpp"

namespace tiny {

/// All that fusile needs to match and rewrite a `Function` in place.
struct Adapter {
  using Node = Instruction*;
  using Value = Instruction*;  // An instruction is its own result.

  Function* function;

  /// Indexed by `Opcode`. Patterns leave alone what has no schema.
  static const auto& operators() {
    using fusile::schema_of;
    static constexpr std::array<const fusile::OpSchema*, 6> schemas{
        nullptr, nullptr, &schema_of<Add>, &schema_of<Mul>, &schema_of<Neg>, &schema_of<Fma>};
    return schemas;
  }

  [[nodiscard]] std::vector<Node> sorted_nodes() const {
    std::vector<Node> nodes;
    for (Instruction& instruction : function->body()) nodes.push_back(&instruction);
    return nodes;
  }
  static Opcode op_id(Node node) { return node->opcode; }
  static std::size_t operand_count(Node node) { return node->operands.size(); }
  static Value operand(Node node, std::size_t index) { return node->operands[index]; }
  static std::size_t result_count(Node /*node*/) { return 1; }
  static Value result(Node node, std::size_t /*index*/) { return node; }
  static Node producer(Value value) { return value; }
  static void for_each_reader(Value value, const auto& visit) {
    for (Node user : value->users) visit(user);
  }

  template <fusile::Operator Op>
  Node insert(std::span<const Value> operands, fusile::Attributes&& /*attributes*/,
              std::size_t /*results*/, Node replaced) {
    return function->add(Op::opcode, {operands.begin(), operands.end()}, replaced);
  }
  static void replace_all_uses(Value from, Value to) { Function::replace_uses(from, to); }
  void erase(Node node) const { function->remove(node); }
};

}  // namespace tiny

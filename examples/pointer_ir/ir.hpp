#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <utility>
#include <vector>

// A small IR that knows nothing of fusile: instructions that point at each other.
namespace tiny {

enum class Opcode : std::uint8_t { argument, ret, add, mul, neg, fma };

struct Instruction {
  Opcode opcode;
  std::vector<Instruction*> operands;
  std::vector<Instruction*> users;  ///< Once for each use.
  std::list<Instruction>::iterator position;
};

class Function {
 public:
  /// At the end, unless `before` is given.
  Instruction* add(Opcode opcode, std::vector<Instruction*> operands = {},
                   Instruction* before = nullptr) {
    const auto position = body_.insert(before == nullptr ? body_.end() : before->position,
                                       {opcode, std::move(operands), {}, {}});
    position->position = position;
    for (Instruction* operand : position->operands) operand->users.push_back(&*position);
    return &*position;
  }

  void remove(Instruction* instruction) {
    for (Instruction* operand : instruction->operands) std::erase(operand->users, instruction);
    body_.erase(instruction->position);
  }

  static void replace_uses(Instruction* from, Instruction* to) {
    for (Instruction* user : std::exchange(from->users, {})) {
      *std::find(user->operands.begin(), user->operands.end(), from) = to;
      to->users.push_back(user);
    }
  }

  [[nodiscard]] std::list<Instruction>& body() { return body_; }

 private:
  std::list<Instruction> body_;
};

}  // namespace tiny

#pragma once

#include <mlir/Analysis/TopologicalSortUtils.h>
#include <mlir/IR/Block.h>
#include <mlir/IR/Operation.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fusile/graph/concepts.hpp"
#include "fusile/graph/op_info.hpp"
#include "mlir_ir/converted.hpp"

namespace fusile_mlir {

/// Says that MLIR's operation `name` means the same as one of fusile's operators, and that it has
/// no effects, regions or significant attributes besides.
struct Meaning {
  std::string name;
  const fusile::OpSchema* schema;
};

/// Matches and rewrites one block of MLIR operations in place. What other blocks define counts as
/// an input, and what they read as an output.
class Adapter {
 public:
  using Node = mlir::Operation*;
  using Value = mlir::Value;

  /// `constant` names the operation whose `value` attribute holds dense elements.
  Adapter(mlir::Block& block, std::span<const Meaning> meanings, llvm::StringRef constant)
      : block_(&block),
        builder_(block.getParentOp()->getContext()),
        constant_(constant, builder_.getContext()),
        names_{constant_},
        schemas_{nullptr} {
    for (const Meaning& meaning : meanings) {
      names_.emplace_back(meaning.name, builder_.getContext());
      schemas_.push_back(meaning.schema);
    }
    // Names are interned by address. Look for a hash under which none of them collide.
    while (!try_to_index_names()) {
      multiplier_ = (multiplier_ * 6364136223846793005U) | 1U;
      if (++tries_ % 64 == 0) --shift_;
    }
  }

  // Structure.

  /// A rule with several outputs may leave a use before its definition, so call this afterwards.
  void restore_order() const {
    if (std::exchange(edited_, false)) mlir::sortTopologically(block_);
  }

  [[nodiscard]] std::vector<Node> sorted_nodes() const {
    restore_order();
    std::vector<Node> nodes;
    for (mlir::Operation& operation : *block_) nodes.push_back(&operation);
    return nodes;
  }

  [[nodiscard]] const std::vector<const fusile::OpSchema*>& operators() const { return schemas_; }
  [[nodiscard]] std::size_t op_id(Node node) const {
    const void* name = node->getName().getAsOpaquePointer();
    const Slot& slot = slots_[hash(name)];
    return slot.name == name ? slot.id : 0;
  }

  static std::size_t operand_count(Node node) { return node->getNumOperands(); }
  static Value operand(Node node, std::size_t index) {
    return node->getOperand(static_cast<unsigned>(index));
  }
  static std::size_t result_count(Node node) { return node->getNumResults(); }
  static Value result(Node node, std::size_t index) {
    return node->getResult(static_cast<unsigned>(index));
  }

  [[nodiscard]] Node producer(Value value) const {
    Node node = defining(value);
    return node != nullptr && node->getBlock() == block_ ? node : nullptr;
  }

  static bool has_one_use(Value value) { return value.hasOneUse(); }
  void for_each_reader(Value value, const auto& visit) const {
    for (Node user : value.getUsers()) visit(user->getBlock() == block_ ? user : nullptr);
  }

  // Types, constants and attributes.

  [[nodiscard]] const fusile::TensorType& type(Value value) const {
    return converted_.type(value.getType());
  }

  [[nodiscard]] bool is_constant(Value value) const {
    Node node = defining(value);
    return node != nullptr && node->getName() == constant_;
  }

  [[nodiscard]] const fusile::Constant* constant(Value value) const {
    return is_constant(value) ? &converted_.constant(defining(value)) : nullptr;
  }

  [[nodiscard]] const fusile::Attributes& attributes(Node node) const {
    return converted_.attributes(node, schemas_[op_id(node)]);
  }

  // Editing.

  /// The results' types are what `Op::infer` says, or without one, those of the replaced node.
  template <fusile::Operator Op>
  Node insert(std::span<const Value> operands, fusile::Attributes&& attributes, std::size_t results,
              Node replaced) {
    mlir::OperationState state(replaced->getLoc(), name_of(fusile::schema_of<Op>.key));
    for (const Value value : operands) {
      if (!value)
        throw fusile::Error(fusile::ErrorKind::unsupported, "MLIR has no absent operands");
      state.operands.push_back(value);
    }
    for (const auto& [name, value] : attributes) state.addAttribute(name, to_mlir(builder_, value));
    if constexpr (requires { Op::infer; }) {
      std::vector<fusile::OperandFacts> facts;
      for (const Value value : operands) facts.push_back({&type(value), constant(value)});
      for (const fusile::AttributeSpec& spec : fusile::schema_of<Op>.attributes) {
        const auto fallback = from_mlir(nullptr, spec);
        if (fallback && !attributes.contains(spec.name)) attributes.set(spec.name, *fallback);
      }
      for (const fusile::TensorType& made : Op::infer({facts, attributes, results})) {
        state.addTypes(to_mlir(builder_, made));
      }
    }
    state.types.resize(results, replaced->getResult(0).getType());
    builder_.setInsertionPoint(replaced);
    edited_ = true;
    return builder_.create(state);
  }

  Value add_constant(const fusile::Constant& constant) {
    const mlir::DenseElementsAttr elements = to_mlir(builder_, constant.evaluate());
    mlir::OperationState state(builder_.getUnknownLoc(), constant_);
    state.addAttribute("value", elements);
    state.addTypes(elements.getType());
    builder_.setInsertionPointToStart(block_);
    return builder_.create(state)->getResult(0);
  }

  void inherit(Node heir, Node replaced) {
    heir->setLoc(builder_.getFusedLoc({heir->getLoc(), replaced->getLoc()}));
  }
  static void replace_all_uses(Value from, Value to) { from.replaceAllUsesWith(to); }
  static void erase(Node node) { node->erase(); }

 private:
  struct Slot {
    const void* name = nullptr;
    std::size_t id = 0;
  };

  /// `getDefiningOp` is a call into MLIR's library. For a first result it can be skipped: as
  /// mlir/IR/Operation.h describes, that lies just before its operation in memory.
  static Node defining(Value value) {
    // The kind of a result that is stored inline is its number.
    if (value.getImpl()->getKind() != mlir::detail::ValueImpl::Kind{0}) [[unlikely]] {
      return value.getDefiningOp();
    }
    return reinterpret_cast<Node>(static_cast<mlir::detail::InlineOpResult*>(value.getImpl()) + 1);
  }

  [[nodiscard]] std::size_t hash(const void* name) const {
    return (reinterpret_cast<std::uintptr_t>(name) * multiplier_) >> shift_;
  }

  bool try_to_index_names() {
    slots_.assign(std::size_t{1} << (64 - shift_), {});
    for (std::size_t id = 1; id < names_.size(); ++id) {
      const void* name = names_[id].getAsOpaquePointer();
      Slot& slot = slots_[hash(name)];
      if (slot.name != nullptr && slot.name != name) return false;
      slot = {name, id};
    }
    return true;
  }

  [[nodiscard]] mlir::OperationName name_of(const fusile::OpKey& key) const {
    for (std::size_t id = 1; id < schemas_.size(); ++id) {
      if (schemas_[id]->key == key) return names_[id];
    }
    throw fusile::Error(fusile::ErrorKind::unsupported,
                        "no MLIR operation means " + std::string(key.name));
  }

  mlir::Block* block_;
  mlir::OpBuilder builder_;
  mlir::OperationName constant_;
  // By id; 0 stands for every operation without a meaning.
  std::vector<mlir::OperationName> names_;
  std::vector<const fusile::OpSchema*> schemas_;
  std::vector<Slot> slots_;
  std::uint64_t multiplier_ = 0x9e3779b97f4a7c15U;
  unsigned shift_ = 58;
  unsigned tries_ = 0;
  mutable bool edited_ = false;
  mutable Converted converted_;
};

}  // namespace fusile_mlir

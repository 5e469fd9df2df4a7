#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OwningOpRef.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include <string>
#include <vector>

#include "fusile/graph/graph.hpp"
#include "operators.hpp"

// The benchmark's operators as a registered MLIR dialect, and its graph in that dialect.
namespace fusile::bench {

namespace op {
/// Not `ConstantLike`, which would make MLIR's driver spend time on uniquing them.
struct Weights : Model<"Weights", 0> {};
}  // namespace op

template <class Model>
class MlirOp : public mlir::Op<MlirOp<Model>, mlir::OpTrait::ZeroRegions, mlir::OpTrait::OneResult,
                               mlir::OpTrait::ZeroSuccessors, mlir::OpTrait::VariadicOperands,
                               mlir::MemoryEffectOpInterface::Trait> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(MlirOp)
  using MlirOp::Op::Op;

  static llvm::StringRef getOperationName() {
    static const std::string name = "bench." + std::string(Model::name);
    return name;
  }
  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }
  static void build(mlir::OpBuilder& /*builder*/, mlir::OperationState& state, mlir::Type type,
                    mlir::ValueRange operands) {
    state.addOperands(operands);
    state.addTypes(type);
  }
  /// None, so that MLIR may erase it when it is dead.
  void getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& /*effects*/) {}
};

mlir::MLIRContext& mlir_context();

struct MlirGraph {
  /// To spare MLIR's driver the visits, all weights are a few shared operations.
  explicit MlirGraph(const Graph& graph);

  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::Block* block;
  std::vector<mlir::Operation*> nodes;  ///< Those of `graph`, in its order.
};

/// One copy, for all who only match.
const MlirGraph& shared_mlir_graph(const Graph& graph);

}  // namespace fusile::bench

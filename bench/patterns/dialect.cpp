#include "dialect.hpp"

#include <mlir/Dialect/PDL/IR/PDL.h>
#include <mlir/Dialect/PDLInterp/IR/PDLInterp.h>

#include "mlir_ir/conversions.hpp"

namespace fusile::bench {

mlir::MLIRContext& mlir_context() {
  // Never destroyed, since registered benchmarks hold on to patterns until the very end.
  static mlir::MLIRContext* const context = [] {
    auto* made = new mlir::MLIRContext(mlir::MLIRContext::Threading::DISABLED);
    made->loadDialect<mlir::pdl::PDLDialect, mlir::pdl_interp::PDLInterpDialect>();
    return made;
  }();
  return *context;
}

MlirGraph::MlirGraph(const Graph& graph, const mlir::Dialect& dialect, Constants constants)
    : module(mlir::ModuleOp::create(mlir::UnknownLoc::get(&mlir_context()))),
      block(module->getBody()) {
  using fusile_mlir::to_mlir;
  auto builder = mlir::OpBuilder::atBlockEnd(block);
  const auto create = [&](llvm::StringRef name, mlir::ValueRange operands, mlir::TypeRange types) {
    return builder.create(builder.getUnknownLoc(),
                          builder.getStringAttr(dialect.getNamespace() + "." + name), operands,
                          types);
  };
  const auto type_of = [&](ValueId value) -> mlir::Type {
    return to_mlir(builder, graph.type(value));
  };
  std::vector<mlir::Value> values(graph.value_limit());
  for (const ValueId input : graph.inputs()) {
    values[index_of(input)] = create("Input", {}, type_of(input))->getResult(0);
  }
  std::array<mlir::Value, 64> shared;
  const auto value_of = [&](ValueId value) {
    const Constant* constant = graph.constant(value);
    const bool shares = constant != nullptr && constants == Constants::shared;
    mlir::Value& known = shares ? shared[index_of(value) % shared.size()] : values[index_of(value)];
    if (known) return known;
    const auto type = mlir::cast<mlir::RankedTensorType>(type_of(value));
    mlir::Operation* literal = create(Literal::name, {}, type);
    if (!shares) {
      literal->setAttr("value", constant->tensor() != nullptr
                                    ? to_mlir(builder, *constant->tensor())
                                    : mlir::DenseElementsAttr::get(
                                          type, builder.getFloatAttr(type.getElementType(), 0.5)));
    }
    return known = literal->getResult(0);
  };
  llvm::SmallVector<mlir::Value> operands;
  for (const NodeId node : graph.sorted_nodes()) {
    operands.clear();
    for (const ValueId value : graph.operands(node)) operands.push_back(value_of(value));
    nodes.push_back(create(graph.op(node).key.name, operands, type_of(graph.result(node))));
    for (const auto& [name, attribute] : graph.attributes(node)) {
      nodes.back()->setAttr(name, to_mlir(builder, attribute));
    }
    values[index_of(graph.result(node))] = nodes.back()->getResult(0);
  }
  operands.clear();
  for (std::size_t at = 0; at < graph.output_count(); ++at) {
    operands.push_back(value_of(graph.output(at)));
  }
  create("Output", operands, {});
}

}  // namespace fusile::bench

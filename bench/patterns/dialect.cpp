#include "dialect.hpp"

#include <mlir/Dialect/PDL/IR/PDL.h>
#include <mlir/Dialect/PDLInterp/IR/PDLInterp.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/Dialect.h>

namespace fusile::bench {
namespace {

class BenchDialect : public mlir::Dialect {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BenchDialect)

  explicit BenchDialect(mlir::MLIRContext* owner)
      : Dialect(getDialectNamespace(), owner, mlir::TypeID::get<BenchDialect>()) {
#define FUSILE_BENCH_REGISTER(NAME, ...) MlirOp<op::NAME>,
    addOperations<FUSILE_BENCH_OPERATORS(FUSILE_BENCH_REGISTER) MlirOp<op::Weights>>();
#undef FUSILE_BENCH_REGISTER
    // For the inputs and the output.
    allowUnknownOperations();
  }

  static llvm::StringRef getDialectNamespace() { return "bench"; }
};

}  // namespace

mlir::MLIRContext& mlir_context() {
  // Never destroyed, since registered benchmarks hold on to patterns until the very end.
  static mlir::MLIRContext& context =
      *new mlir::MLIRContext(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<BenchDialect, mlir::pdl::PDLDialect, mlir::pdl_interp::PDLInterpDialect>();
  return context;
}

MlirGraph::MlirGraph(const Graph& graph)
    : module(mlir::ModuleOp::create(mlir::UnknownLoc::get(&mlir_context()))),
      block(module->getBody()) {
  auto builder = mlir::OpBuilder::atBlockEnd(block);
  const mlir::Type type = mlir::RankedTensorType::get({8}, builder.getF32Type());
  const auto create = [&](std::string_view name, mlir::ValueRange operands, mlir::TypeRange types) {
    return builder.create(builder.getUnknownLoc(),
                          builder.getStringAttr("bench." + std::string(name)), operands, types);
  };
  std::vector<mlir::Value> values(graph.value_limit());
  for (const ValueId input : graph.inputs()) {
    values[index_of(input)] = create("Input", {}, type)->getResult(0);
  }
  std::array<mlir::Value, 64> weights;
  for (mlir::Value& weight : weights) weight = create(op::Weights::name, {}, type)->getResult(0);
  for (const NodeId node : graph.sorted_nodes()) {
    llvm::SmallVector<mlir::Value> operands;
    for (const ValueId value : graph.operands(node)) {
      operands.push_back(graph.constant(value) == nullptr
                             ? values[index_of(value)]
                             : weights[index_of(value) % weights.size()]);
    }
    nodes.push_back(create(graph.op(node).key.name, operands, type));
    values[index_of(graph.result(node))] = nodes.back()->getResult(0);
  }
  create("Output", values[index_of(graph.output(0))], {});
}

const MlirGraph& shared_mlir_graph(const Graph& graph) {
  static const MlirGraph shared(graph);
  return shared;
}

}  // namespace fusile::bench

// Plans an IR of your own for a chip, and finds its instructions again in the tasks.
#include <iostream>

#include "fusile/backend/simulator/simulator.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/compile/import.hpp"
#include "fusile/hardware/ascend.hpp"
#include "pointer_ir/adapter.hpp"

namespace {

using fusile::ValueId;

std::vector<ValueId> translate(fusile::NodeBuilder& b, const tiny::Instruction* instruction,
                               const std::vector<ValueId>& operands) {
  const auto op = [&](std::string_view name, const std::vector<ValueId>& of) {
    return b.add(*fusile::builtin_ops().find("", name), of);
  };
  switch (instruction->opcode) {
    case tiny::Opcode::add: return op("Add", operands);
    case tiny::Opcode::mul: return op("Mul", operands);
    case tiny::Opcode::neg: return op("Neg", operands);
    case tiny::Opcode::fma:
      return op("Add", {op("Mul", {operands[0], operands[1]})[0], operands[2]});
    default: return {};
  }
}

}  // namespace

int main() {
  using enum tiny::Opcode;
  // -(x * y + x)
  tiny::Function function;
  auto* x = function.add(argument);
  auto* y = function.add(argument);
  auto* sum = function.add(fma, {x, y, x});
  auto* result = function.add(neg, {sum});
  function.add(ret, {result});

  const fusile::TensorType pair{fusile::DType::float32, {2}};
  const fusile::ImportedGraph<tiny::Adapter> imported({&function},
                                                      {.inputs = {{"x", x, pair}, {"y", y, pair}},
                                                       .outputs = {{"z", result}},
                                                       .translate = translate});
  const fusile::Program program = fusile::compile<fusile::hardware::Ascend310>(imported.graph());
  for (const fusile::Task& task : program.tasks()) {
    std::cout << task.kernel->signature << " does the work of " << imported.nodes_of(task).size()
              << " instructions\n";
  }

  const fusile::Tensor values(fusile::DType::float32, {2}, std::vector{2.0, 3.0});
  const auto outputs = fusile::Simulator(program).run({{"x", values}, {"y", values}});
  const bool right = outputs[0].tensor.values<double>() == std::vector{-6.0, -12.0};
  return right && imported.nodes_of(program.tasks()[0]) == std::vector{sum, result} ? 0 : 1;
}

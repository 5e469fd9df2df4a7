#include "manual/model.hpp"

#include "manual/manual.hpp"

namespace manual {

void write_model() {
  namespace op = fusile::op;
  fusile::GraphBuilder b;
  auto x = b.input("x", {fusile::Dim::symbol("batch"), 3, 32, 32});
  x = b.add<op::Relu>({b.add<op::Conv>({x, b.weights({8, 3, 3, 3})}, {{"strides", {2, 2}}})});
  x = b.add<op::Flatten>({b.add<op::MaxPool>({x}, {{"kernel_shape", {12, 12}}})});
  b.output("y", b.add<op::Add>({b.add<op::MatMul>({x, b.weights({128, 4})}), b.weights({4})}));
  fusile::onnx::save("model.onnx", b.finish());
}

fusile::Graph static_model() {
  return fusile::onnx::Model("model.onnx").graph({.dims = {{"batch", 1}}});
}

std::vector<fusile::NamedTensor> model_inputs(std::int64_t batch) {
  fusile::Random random(1);
  return {{"x", random_tensor(random, fusile::DType::float32, {batch, 3, 32, 32})}};
}

bool are_right(std::span<const fusile::NamedTensor> outputs) {
  const fusile::Graph graph = fusile::onnx::load("model.onnx");
  const auto inputs = model_inputs(outputs[0].tensor.extents()[0]);
  const auto expected = fusile::reference::run(graph, inputs);
  const auto comparison = fusile::reference::compare(outputs[0].tensor, expected[0].tensor);
  if (!comparison) std::puts(comparison.description.c_str());
  return comparison.matches;
}

bool simulates(const fusile::Program& program) {
  return are_right(fusile::Simulator(program).run(model_inputs()));
}

}  // namespace manual

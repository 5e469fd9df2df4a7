#include "fusile/compile/cache.hpp"
#include "fusile/compile/generic_session.hpp"
#include "fusile/compile/operator_compiler.hpp"
#include "fusile/compile/plugin.hpp"
#include "fusile/onnx/load.hpp"
#include "fusile/onnx/save.hpp"
#include "manual/manual.hpp"
#include "manual/model.hpp"

namespace manual {
namespace {

void save_fused() {
  const fusile::Graph graph = fusile::onnx::load("model.onnx");
  fusile::onnx::save("fused.onnx", fusile::optimize(graph, fusile::builtin_rules()).graph);
}

fusile::CacheOutcome run_cached(const fusile::Graph& graph) {
  const auto cached = fusile::compile_cached("cpu", graph, {.cache_dir = "cache"});
  fusile::Session session(cached.program, {.weights = cached.weights});
  expect(are_right(session.run(model_inputs())));
  return cached.outcome;
}

void use_plugin(const char* path) {
  fusile::Extensions extensions;
  fusile::load_plugin(path, extensions);
  const fusile::Graph graph = fusile::onnx::load("cube.onnx", extensions.ops);
  const fusile::Program program = fusile::compile("cpu", graph, {.tilers = extensions.tilers});

  const fusile::Tensor x(fusile::DType::float32, {2}, std::vector{2.0, 3.0});
  const auto outputs = fusile::Session(program).run({{"x", x}});
  expect(outputs[0].tensor.values<double>() == std::vector{8.0, 27.0});
  expect(program.tasks()[0].kernel->tiling_key == 3);
}

void write_cube_model(const char* plugin) {
  fusile::Extensions extensions;
  fusile::load_plugin(plugin, extensions);
  fusile::GraphBuilder b;
  b.output("y", b.add(*extensions.ops.find("example", "Cube"), {b.input("x", {2})})[0]);
  fusile::onnx::save("cube.onnx", b.finish());
}

}  // namespace

void files_page() {
  save_fused();
  expect(are_right(fusile::reference::run(fusile::onnx::load("fused.onnx"), model_inputs())));

  const fusile::onnx::Model model("model.onnx");
  const fusile::Graph graph = model.graph({.shapes = {{"x", {1, 3, 32, 32}}}});
  expect(to_string(graph.type(graph.inputs()[0])) == "float32[1, 3, 32, 32]");
}

void cpu_page() {
  const fusile::Graph graph = static_model();
  const auto inputs = model_inputs();
  const fusile::Tensor& x = inputs[0].tensor;
  fusile::Tensor y(fusile::DType::float32, {1, 4});

  fusile::cpu::Executor executor(fusile::compile("cpu", graph));
  const auto outputs = executor.run(inputs);  // named tensors in, new tensors out
  executor.run_into(std::array{x.view()}, std::array{y.mutable_view()});  // or your own buffers
  expect(are_right(outputs) && y == outputs[0].tensor);
}

void shapes_page() {
  const auto inputs = model_inputs(3);

  const fusile::Graph graph = fusile::onnx::load("model.onnx");
  const fusile::GenericProgram generic =
      fusile::compile_generic("cpu", graph, {.dims = {{"batch", 1, 8}}});

  fusile::GenericSession session(generic);
  const auto outputs = session.run(inputs);  // of any shape in range

  // Or take one shape's tasks to your own backend.
  const fusile::Program program = generic.specialize({.dims = {{"batch", 2}}});
  expect(are_right(outputs) && program.outputs()[0].extents == fusile::Extents{2, 4});
}

void deploying_page() {
  const fusile::Graph graph = static_model();
  const auto inputs = model_inputs();

  fusile::save_program("model.fusile", fusile::compile("cpu", graph));

  // Elsewhere:
  fusile::Session session(fusile::load_program("model.fusile"));
  const auto outputs = session.run(inputs);
  expect(are_right(outputs));

  expect(run_cached(graph) == fusile::CacheOutcome::miss);
  expect(run_cached(graph) == fusile::CacheOutcome::hit);
}

void operator_compiler_page(const char* plugin) {
  const fusile::Tensor x(fusile::DType::float32, {1, 2}, std::vector{-4.0, 3.0});
  const fusile::Tensor weights(fusile::DType::float32, {2, 1}, std::vector{1.0, 10.0});
  fusile::Tensor y(fusile::DType::float32, {1, 2});
  fusile::Tensor z(fusile::DType::float32, {1, 1});

  const fusile::OperatorCompiler compiler("cpu");  // or OperatorCompiler::for_chip<MyNpu>()
  fusile::Stream stream;

  // Compile and execute, for these exact tensors.
  compiler.execute(stream, "LeakyRelu", {{as_input(x)}}, {{as_output(y)}}, {{"alpha", 0.25}});

  // Compile once, for a range of shapes, with a constant that is packed once.
  const fusile::CompiledOperator product = compiler.compile({
      .name = "MatMul",
      .operands = {{fusile::DType::float32, {fusile::Dim::symbol("rows"), 2}}, weights},
      .ranges = {.dims = {{"rows", 1, 512}}},
  });
  product.launch(stream, {{as_input(y)}}, {{as_output(z)}});
  stream.wait();
  expect(z.values<double>() == std::vector{29.0});

  write_cube_model(plugin);
  use_plugin(plugin);
}

}  // namespace manual

// Uses each archive of the library: it saves a model, reads it back, and plans and runs it.
#include <fusile/compile/compile.hpp>
#include <fusile/graph/builder.hpp>
#include <fusile/onnx/load.hpp>
#include <fusile/onnx/save.hpp>
#include <fusile/runtime/session.hpp>

int main() {
  fusile::GraphBuilder b;
  b.output("y", b.add(*fusile::builtin_ops().find("", "Relu"), {b.input("x", {2})}).front());
  fusile::onnx::save("relu.onnx", b.finish());
  fusile::Session session(fusile::compile("cpu", fusile::onnx::load("relu.onnx")));
  const fusile::Tensor x(fusile::DType::float32, {2}, std::vector{-1.0, 2.0});
  return session.run({{{"x", x}}})[0].tensor.values<double>() == std::vector{0.0, 2.0} ? 0 : 1;
}

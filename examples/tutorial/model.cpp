// model.cpp
#include <fusile/fusile.hpp>

int main() {
  namespace op = fusile::op;
  fusile::GraphBuilder b;
  const auto layer = [&](fusile::ValueId x, fusile::ValueId slope) {
    const auto y = b.add<op::Conv>({x, b.weights({8, 8, 3, 3})}, {{"pads", {1, 1, 1, 1}}});
    return b.add<op::Max>({y, b.add<op::Mul>({y, slope})});
  };
  const auto x = b.input("x", {1, 8, 64, 64});
  const auto hidden = layer(x, b.scalar(0.25));
  b.output("y", layer(hidden, b.named("slope", b.weights({1}, 0.1, 0.2))));
  fusile::onnx::save("model.onnx", b.finish());
}

// plan.cpp
#include "chip.hpp"

int main() {
  const fusile::Graph graph = fusile::onnx::load("model.onnx");
  print_tasks(fusile::compile<MyNpu>(graph));
}

// fuse.cpp
#include "chip.hpp"

fusile::pattern::PatternList<fusile::Graph> my_patterns();

int main() {
  const fusile::Graph graph = fusile::onnx::load("model.onnx");
  print_tasks(fusile::compile<MyNpu>(graph, my_patterns()));

  for (const fusile::NodeId node : graph.sorted_nodes()) {
    if (!graph.is<fusile::op::Max>(node)) continue;
    const auto why = explain(graph, my_patterns(), "leaky_relu", node);
    std::cout << graph.label(node) << ": " << (why.matched ? "matches" : why.reason) << '\n';
  }
}

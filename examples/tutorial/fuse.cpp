// fuse.cpp
#include "chip.hpp"
#include "patterns.hpp"

int main() {
  const fusile::Graph graph = fusile::onnx::load("model.onnx");
  const auto patterns = fusile::builtin_patterns() + MyPatterns{};
  print_tasks(fusile::compile<MyNpu>(graph, patterns));

  for (const fusile::NodeId node : graph.sorted_nodes()) {
    if (!graph.is<fusile::op::Max>(node)) continue;
    const auto why = explain(graph, patterns, "leaky_relu", node);
    std::cout << graph.label(node) << ": " << (why.matched ? "matches" : why.reason) << '\n';
  }
}

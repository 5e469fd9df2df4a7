// check.cpp
#include "chip.hpp"

fusile::pattern::PatternList<fusile::Graph> my_patterns();

int main() {
  const fusile::Graph graph = fusile::onnx::load("model.onnx");
  const fusile::Report report = fusile::make_report<MyNpu>(graph, my_patterns());
  const fusile::Program& program = report.program();
  fusile::save_html("plan.html", report, {.title = "Two layers"});
  std::cout << to_string(program.tasks()[0].kernel->program);

  fusile::Random random(1);
  const std::vector<fusile::NamedTensor> inputs{
      {"x", random_tensor(random, fusile::DType::float32, {1, 8, 64, 64})}};
  fusile::Simulator simulator(program);
  const auto outputs = simulator.run(inputs);
  const auto expected = fusile::reference::run(graph, inputs);
  const auto same = fusile::reference::compare(outputs[0].tensor, expected[0].tensor);
  std::cout << "moved " << simulator.counted_dram_bytes() / 1024 << " KiB; "
            << (same ? "the output is right" : same.description) << '\n';
  return same ? 0 : 1;
}

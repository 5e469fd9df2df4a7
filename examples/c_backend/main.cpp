// A whole backend: turns a case in ONNX's test layout into C, builds it, and checks its outputs.
#include <iostream>

#include "c_backend/chip.hpp"
#include "fusile/backend/reference/compare.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/onnx/load.hpp"
#include "fusile/onnx/tensor_file.hpp"

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("it takes CASE_DIR and OUT_DIR");
  const std::filesystem::path folder = argv[1];
  const fusile::onnx::Model model(folder / "model.onnx");
  const fusile::Bindings bindings{
      .inputs = model.name_inputs(fusile::onnx::load_tensors(folder / "test_data_set_0", "input"))};
  const fusile::Program program =
      fusile::compile<mica::Chip>(model.graph(bindings), {.bindings = bindings});
  std::cout << program.tasks().size() << " tasks, " << program.summary().host_kernels
            << " on the host\n";

  const auto outputs = mica::build_and_run(program, bindings.inputs, argv[2]);
  const auto expected = fusile::onnx::load_tensors(folder / "test_data_set_0", "output");
  bool right = true;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const auto comparison = fusile::reference::compare(outputs[index], expected.at(index).tensor);
    std::cout << "output " << index << ": largest difference " << comparison.error << ' '
              << comparison.description << '\n';
    right = right && comparison.matches;
  }
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "c_backend: " << error.what() << '\n';
  return 2;
}

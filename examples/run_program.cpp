// Runs a program file on inputs of ones. It links the runtime alone: no compiler, patterns or ONNX.
#include <cmath>
#include <cstdio>
#include <vector>

#include "fusile/runtime/program_file.hpp"
#include "fusile/runtime/session.hpp"

int main(int count, char** arguments) try {
  if (count != 2) throw fusile::Error(fusile::ErrorKind::bad_argument, "give a program file");
  fusile::Session session(fusile::load_program(arguments[1]));

  std::vector<fusile::NamedTensor> inputs;
  for (const fusile::Port& port : session.program().inputs()) {
    const std::vector<double> ones(fusile::element_count(port.extents), 1);
    inputs.push_back({port.name, fusile::Tensor(port.dtype, port.extents, ones)});
  }
  for (const auto& [name, tensor] : session.run(inputs)) {
    double sum = 0;
    for (const double value : tensor.values<double>()) sum += value;
    std::printf("%s: %s, whose sum is %g\n", name.c_str(), to_string(tensor.type()).c_str(), sum);
    if (!std::isfinite(sum)) return 1;
  }
  return 0;
} catch (const fusile::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}

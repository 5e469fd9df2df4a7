#include "c_backend/build.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>

#include "c_backend/generate.hpp"

namespace mica {
namespace {

std::string shell_word(const std::filesystem::path& path) {
  std::string word = "'";
  for (const char letter : std::filesystem::absolute(path).string())
    word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return word + '\'';
}

void run_in(const std::filesystem::path& folder, const std::string& command) {
  if (std::system(fmt::format("cd {} && {}", shell_word(folder), command).c_str()) != 0)
    throw fusile::Error(fusile::ErrorKind::fault, "this failed: " + command);
}

}  // namespace

void compile_c(const std::filesystem::path& folder, std::string_view flags) {
  run_in(folder, fmt::format("${{CC:-cc}} -std=c11 -I{} {} model.c -lm",
                             shell_word(MICA_SOURCE_DIR), flags));
}

std::vector<fusile::Tensor> build_and_run(const fusile::Program& program,
                                          std::span<const fusile::NamedTensor> inputs,
                                          const std::filesystem::path& folder) {
  write_project(program, folder);
  for (const fusile::Port& port : program.inputs()) {
    const fusile::Tensor* given = find_tensor(inputs, port.name);
    if (given == nullptr)
      throw fusile::Error(fusile::ErrorKind::bad_argument, "input " + port.name + " is not given");
    write_file(folder / fmt::format("input_{}.bin", port.address.index), given->bytes());
  }
  compile_c(folder, "-O1 -fsanitize=address -o model");
  run_in(folder, "./model");
  std::vector<fusile::Tensor> outputs;
  for (const fusile::Port& port : program.outputs()) {
    std::ifstream(folder / fmt::format("output_{}.bin", port.address.index), std::ios::binary)
        .read(reinterpret_cast<char*>(
                  outputs.emplace_back(port.dtype, port.extents).mutable_view().data),
              port.size());
  }
  return outputs;
}

}  // namespace mica

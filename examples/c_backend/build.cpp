#include <cstdlib>
#include <fstream>

#include "c_backend/chip.hpp"
#include "fusile/program/weights.hpp"

namespace mica {
namespace {

using fusile::Error, fusile::ErrorKind, fusile::Port, fusile::Program, fusile::Tensor;

std::string shell_word(const std::filesystem::path& path) {
  std::string word = "'";
  for (const char letter : std::filesystem::absolute(path).string())
    word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return word + '\'';
}

void run_in(const std::filesystem::path& folder, const std::string& command) {
  if (std::system(format("cd {} && {}", shell_word(folder), command).c_str()) != 0)
    throw Error(ErrorKind::fault, "this failed: " + command);
}

void write_file(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  if (!file.flush()) throw Error(ErrorKind::bad_file, "cannot write " + path.string());
}

std::string generate_c(const Program& program) {
  CBackend backend;
  fusile::emit<Chip>(program, backend);
  std::string start =
      format("  char* data = region(NULL, {});\n  char* weight = region(\"weights.bin\", {});\n",
             program.data_size(), program.weight_size());
  std::string end;
  for (const Port& port : program.inputs())
    start += format("  char* input{0} = region(\"input_{0}.bin\", {1});\n", port.address.index,
                    port.size());
  for (const Port& port : program.outputs()) {
    start += format("  char* output{} = region(NULL, {});\n", port.address.index, port.size());
    end += format("  save(\"output_{0}.bin\", output{0}, {1});\n", port.address.index, port.size());
  }
  return format(R"(#include "steps.h"
static _Alignas(32) char ub[{}], l0c[{}];
{}
static const struct {{ void (*kernel)(char* const*, long); long blocks; }} tasks[] = {{
{}  {{0}}}};
// One core takes the blocks in turn. On a real chip, each would go to the next free one.
void run_task(long index, char* const* addresses) {{
  FOR(block, tasks[index].blocks) tasks[index].kernel(addresses, block);
}}
int main(void) {{
{}{}{}}}
)",
                program.target().ub_size, program.target().l0c_size, backend.functions,
                backend.table, start, backend.calls, end);
}

}  // namespace

void build(const Program& program, const std::filesystem::path& folder, std::string_view flags) {
  const std::string source = generate_c(program);
  std::filesystem::create_directories(folder);
  write_file(folder / "model.c", std::as_bytes(std::span(source)));
  write_file(folder / "weights.bin", weight_region(program).bytes());
  run_in(folder,
         format("${{CC:-cc}} -std=c11 -I{} {} model.c -lm", shell_word(MICA_SOURCE_DIR), flags));
}

std::vector<Tensor> build_and_run(const Program& program,
                                  std::span<const fusile::NamedTensor> inputs,
                                  const std::filesystem::path& folder) {
  build(program, folder, "-O1 -fsanitize=address -o model");
  for (const Port& port : program.inputs()) {
    const Tensor* given = find_tensor(inputs, port.name);
    if (given == nullptr)
      throw Error(ErrorKind::bad_argument, "input " + port.name + " is not given");
    write_file(folder / format("input_{}.bin", port.address.index), given->bytes());
  }
  run_in(folder, "ASAN_OPTIONS=detect_leaks=0 ./model");  // Its regions last until it ends.
  std::vector<Tensor> outputs;
  for (const Port& port : program.outputs()) {
    std::byte* data = outputs.emplace_back(port.dtype, port.extents).mutable_view().data;
    std::ifstream(folder / format("output_{}.bin", port.address.index), std::ios::binary)
        .read(reinterpret_cast<char*>(data), port.size());
  }
  return outputs;
}

}  // namespace mica

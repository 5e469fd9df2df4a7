// The example backend's C, built with AddressSanitizer, against the reference.
#include <dlfcn.h>

#include "c_backend/chip.hpp"
#include "onnx/files.hpp"
#include "support/targets.hpp"

namespace fusile::test {
namespace {

void check_generated_c(const Example& example, const CompileOptions& options) {
  const Folder folder;
  const Program program = plan<mica::Chip>(example, options);
  CHECK(program.summary().host_kernels == 0);
  std::vector<NamedTensor> outputs;
  for (Tensor& tensor : mica::build_and_run(program, example.inputs, folder / "it's here"))
    outputs.push_back({program.outputs()[outputs.size()].name, std::move(tensor)});
  CHECK(mismatch(example, outputs) == "");
}

}  // namespace

TEST_CASE("the generated C is right, in tiles with tails and split sums") {
  check_generated_c(small_cnn(), {.ub_size = 2_KiB});
  check_generated_c(transformer_layer(), {.cores = 3, .ub_size = 512});
}

TEST_CASE("names stay text in the generated C") {
  ExampleBuilder b;
  const ValueId y = b.named("\"}; */ ?\?/\n#error \\", b.op("Relu", {b.data({4})}));
  check_generated_c(b.finish("names", {y}), {});
}

TEST_CASE("the generated C agrees with the simulator task by task") {
  const Folder folder;
  const Example example = small_cnn();
  const Program program = plan<mica::Chip>(example);
  mica::build(program, folder / "c", "-shared -fPIC -o model.so");
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen((folder / "c/model.so").c_str(), RTLD_NOW), dlclose);
  REQUIRE(library != nullptr);
  const auto run_task =
      reinterpret_cast<void (*)(long, std::byte* const*)>(dlsym(library.get(), "run_task"));
  std::size_t skipped = program.tasks().size();
  const OwnKernels kernels{.tasks = [&](const TaskCall& call) {
    if (call.index != skipped) run_task(static_cast<long>(call.index), call.addresses.data());
  }};
  CHECK(first_departure(program, example.inputs, kernels).value_or(Departure()).description == "");
  skipped = 3;
  CHECK(first_departure(program, example.inputs, kernels).value().task == 3);
}

TEST_CASE("the example backend refuses a host task, with its reason") {
  ExampleBuilder b;
  const Program program = plan<mica::Chip>(b.finish("sine", {b.op("Sin", {b.data({4})})}));
  CHECK(failure(ErrorKind::unsupported, [&] { mica::build(program, Folder() / "c", ""); }) ==
        "node Sin_0: mica has no Sin, and the backend has no run_whole");
}

}  // namespace fusile::test

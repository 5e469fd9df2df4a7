#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <memory>

#include "c_backend/chip.hpp"
#include "fusile/backend/simulator/simulator.hpp"

namespace mica {

/// Builds a program's C as a shared library, and calls it for each task.
class Runner {
 public:
  explicit Runner(const fusile::Program& program)
      : library_(load(program), dlclose), memory_(program, kernels_of(library_.get())) {}

  std::vector<fusile::NamedTensor> run(fusile::NamedTensors inputs) { return memory_.run(inputs); }

 private:
  static void* load(const fusile::Program& program) {
    std::string folder = std::filesystem::temp_directory_path() / "mica-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr)
      throw fusile::Error(fusile::ErrorKind::bad_file, "cannot make " + folder);
    const std::shared_ptr<void> remover(nullptr,
                                        [&](void*) { std::filesystem::remove_all(folder); });
    build(program, folder, "-O1 -shared -fPIC -o model.so");
    void* library = dlopen((folder + "/model.so").c_str(), RTLD_NOW);
    if (library == nullptr) throw fusile::Error(fusile::ErrorKind::fault, dlerror());
    return library;
  }

  static fusile::OwnKernels kernels_of(void* library) {
    const auto run =
        reinterpret_cast<void (*)(long, std::byte* const*)>(dlsym(library, "run_task"));
    return {.tasks = [run](const fusile::TaskCall& call) {
      run(static_cast<long>(call.index), call.addresses.data());
    }};
  }

  std::unique_ptr<void, int (*)(void*)> library_;
  fusile::Simulator memory_;  ///< It places the regions and loads the weights.
};

}  // namespace mica

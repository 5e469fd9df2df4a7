#include "fusile/onnx/tensor_file.hpp"
#include "readers.hpp"

namespace fusile::fuzz {

void read_npy(std::string_view bytes) {
  const NamedTensor first = onnx::load_tensor(as_file(bytes));
  expect(std::ssize(first.tensor.values<double>()) == first.tensor.size());
  const std::filesystem::path path = scratch_folder() / "written.pb";
  const NamedTensor again = surely([&] {
    onnx::save_tensor(path, first);
    return onnx::load_tensor(path);
  });
  std::filesystem::remove(path);
  expect(again.name == first.name && again.tensor == first.tensor);
}

}  // namespace fusile::fuzz

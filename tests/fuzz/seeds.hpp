#pragma once

#include <string>
#include <vector>

namespace fusile::fuzz {

/// Valid models: each operator's samples, and what only files have, such as functions.
[[nodiscard]] std::vector<std::string> onnx_seeds();
[[nodiscard]] std::vector<std::string> tflite_seeds();
/// Valid NumPy arrays and `TensorProto`s.
[[nodiscard]] std::vector<std::string> npy_seeds();

}  // namespace fusile::fuzz

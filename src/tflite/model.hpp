#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "../support/file.hpp"
#include "fusile/graph/bind.hpp"

// What the rest of the library sees of a TensorFlow Lite file.
namespace fusile::detail::tflite {

[[nodiscard]] bool is_model(const OpenFile& file);

/// Each of these reads the file's tables anew, so threads may share it.
[[nodiscard]] std::vector<std::pair<std::string, DType>> inputs_of(const InputFile& file);
void require_supported(const InputFile& file);
/// Without `bindings`, an extent that the file leaves open is a symbol: `x_0` for axis 0 of `x`.
[[nodiscard]] Graph graph_of(const InputFile& file, const Bindings* bindings);

}  // namespace fusile::detail::tflite

#pragma once

#include <filesystem>

#include "fusile/graph/bind.hpp"

namespace fusile::tflite {

/// Reads a TensorFlow Lite model, float or quantised. Its inputs and outputs keep their names and
/// their channels last. An extent that the file leaves open is the one that `bindings` gives, or
/// else the file's own.
///
/// Throws `bad_file` or `bad_graph`, or `unsupported` with a list of all that is lacking.
[[nodiscard]] Graph load(const std::filesystem::path& path, const Bindings& bindings = {});

}  // namespace fusile::tflite

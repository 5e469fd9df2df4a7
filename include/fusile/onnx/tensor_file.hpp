#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>
#include <vector>

#include "fusile/graph/bind.hpp"

namespace fusile::detail {

struct NumberedFile {
  std::int64_t number;
  std::filesystem::path path;
};

/// The folder's `STEM_0.pb`, `STEM_1.pb` and so on, in no order; after an `error`, those so far.
[[nodiscard]] std::vector<NumberedFile> numbered_tensor_files(const std::filesystem::path& folder,
                                                              std::string_view stem,
                                                              std::error_code& error);

}  // namespace fusile::detail

namespace fusile::onnx {

/// Reads a serialised `TensorProto` or a NumPy array, whichever the file holds. The name is empty
/// if the file gives none.
[[nodiscard]] NamedTensor load_tensor(const std::filesystem::path& path);

/// Writes a `TensorProto`. A failure leaves what was at `path`.
void save_tensor(const std::filesystem::path& path, const NamedTensor& tensor);

/// Reads `STEM_0.pb`, `STEM_1.pb` and so on, as ONNX's test cases have them. A number that the
/// folder skips gives an absent tensor.
[[nodiscard]] std::vector<NamedTensor> load_tensors(const std::filesystem::path& folder,
                                                    std::string_view stem);

/// Writes `STEM_0.pb`, `STEM_1.pb` and so on, making the folder if need be. No file is replaced
/// until all are written.
void save_tensors(const std::filesystem::path& folder, std::string_view stem,
                  std::span<const NamedTensor> tensors);

}  // namespace fusile::onnx

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "../support/file.hpp"
#include "fusile/graph/constant.hpp"
#include "fusile/graph/tensor.hpp"
#include "messages.hpp"

namespace fusile::detail {

/// The most axes that a tensor in a file may have.
inline constexpr std::size_t most_axes = 64;

/// Makes tensors of one file's messages, opening each file of external data once.
class TensorReader {
 public:
  /// With `held_data`, that is all the external data, and no file is opened.
  explicit TensorReader(InputFile file, const std::optional<std::vector<OpenFile>>& held_data = {});

  Tensor read(const TensorMessage& message) { return read_weight(message).evaluate(); }
  /// A large weight becomes a recipe that reads it from its file. A backend that packs weights
  /// then holds each only once.
  Constant read_weight(const TensorMessage& message);

 private:
  /// Where a tensor's elements lie in a file.
  struct Place {
    const OpenFile* file;
    Bytes offset;
  };

  const OpenFile& external_file(const TensorMessage& message, std::string_view location);
  Place external_place(const TensorMessage& message, DType dtype, Bytes size);
  [[nodiscard]] bool lies_beside_model(const std::filesystem::path& path) const;

  InputFile file_;
  bool opens_files_;
  std::unordered_map<std::string_view, OpenFile> external_;
};

/// The files of external data that the model names, each once, whether or not they exist.
std::vector<std::filesystem::path> external_files(const ModelMessage& model,
                                                  const std::filesystem::path& folder);

/// A NumPy `.npy` array, of either byte order and either axis order.
Tensor read_npy(const InputFile& file);

/// The size of a tensor that `path` declares. Throws `bad_file` if it can have none.
Bytes declared_size(const std::filesystem::path& path, std::string_view subject, DType dtype,
                    const Extents& extents);

/// The tensor whose elements are `bytes`, which stay where they are.
Tensor tensor_in_place(DType dtype, const Extents& extents,
                       const std::shared_ptr<const std::byte>& bytes);

/// The start of a `TensorProto`, which the tensor's bytes complete.
std::string tensor_header(std::string_view name, const Tensor& tensor);

/// A whole `TensorProto` whose elements lie at `offset` in the file `location`.
std::string external_tensor(std::string_view name, const Tensor& tensor, std::string_view location,
                            std::size_t offset);

}  // namespace fusile::detail

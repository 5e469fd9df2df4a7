#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "../files/file.hpp"
#include "fusile/graph/constant.hpp"
#include "fusile/graph/tensor.hpp"
#include "messages.hpp"

namespace fusile::detail {

/// The most axes that a tensor in a file may have.
inline constexpr std::size_t most_axes = 64;

/// Makes tensors of one file's messages, mapping each file of external data once.
class TensorReader {
 public:
  explicit TensorReader(InputFile file) : file_(std::move(file)) {}

  Tensor read(const TensorMessage& message);
  /// A large weight in a mapped file becomes a recipe, whose result gives its pages back to the
  /// system when it is dropped. A backend that packs weights then holds each only once.
  Constant read_weight(const TensorMessage& message);

 private:
  const InputFile& external_file(const TensorMessage& message, std::string_view location);
  Tensor read_external(const TensorMessage& message, DType dtype, Bytes size);

  InputFile file_;
  std::unordered_map<std::string_view, InputFile> external_;
};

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

#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "../support/file.hpp"
#include "fusile/graph/constant.hpp"
#include "fusile/ops/detail/packing.hpp"
#include "tensors.hpp"

namespace fusile::detail {

inline std::string whole_tensor(std::string_view name, const Tensor& tensor) {
  return tensor_header(name, tensor).append(as_text(packed(tensor).bytes()));
}

/// Encodes initializers. Large ones go straight to a data file, so only one is in memory at a time.
class WeightWriter {
 public:
  /// With an empty path, all stay in the model.
  WeightWriter(std::filesystem::path data_path, std::filesystem::path model_path)
      : path_(std::move(data_path)), model_path_(std::move(model_path)) {}

  static bool is_large(const Constant& constant) { return constant.size() > Constant::small_size; }

  std::string encode(std::string_view name, const Constant& constant) {
    const Tensor tensor = constant.evaluate();
    if (path_.empty() || !is_large(constant)) return whole_tensor(name, tensor);
    if (!file_) file_.emplace(path_).keep_as_private_as(model_path_);
    // So that a reader can use the weights where they lie.
    static constexpr std::array<char, 64> padding{};
    file_->write({padding.data(), (padding.size() - file_->size()) % padding.size()});
    const std::size_t offset = file_->size();
    file_->write(as_text(packed(tensor).bytes()));
    return external_tensor(name, tensor, path_.filename().native(), offset);
  }

  void close() {
    if (file_) file_->close();
  }

  /// Returns the data file's path, if there is one.
  std::filesystem::path commit() {
    if (!file_) return {};
    file_->commit();
    return path_;
  }

 private:
  std::filesystem::path path_;
  std::filesystem::path model_path_;
  std::optional<OutputFile> file_;
};

}  // namespace fusile::detail

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "messages.hpp"

namespace fusile::detail {

struct ModelFile {
  InputFile file;
  ModelMessage model;
  std::vector<std::filesystem::path> paths;
  bool is_tflite = false;  ///< Then `model` is empty.
  /// For a model in memory, all the external data that it has.
  std::optional<std::vector<OpenFile>> held_data;
  std::vector<std::string> made_names;  ///< What `model` views that is not in the file.
};

}  // namespace fusile::detail

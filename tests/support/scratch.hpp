#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "failure.hpp"
#include "fusile/runtime/session.hpp"
#include "onnx/files.hpp"
#include "support/chips.hpp"

namespace fusile::test {

struct ScratchFolder : Folder {
  [[nodiscard]] std::filesystem::path operator/(std::string_view name) const {
    return Folder::operator/(name);
  }
  [[nodiscard]] std::filesystem::path path() const { return *this / ""; }
  [[nodiscard]] std::vector<std::filesystem::path> files() const {
    return {std::filesystem::directory_iterator(path()), std::filesystem::directory_iterator()};
  }
};

inline std::string contents_of(const std::filesystem::path& path) {
  std::string bytes(file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

inline void replace_file(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

inline bool same_bits(const std::vector<NamedTensor>& a, const std::vector<NamedTensor>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const auto& left, const auto& right) {
                      return left.name == right.name && left.tensor == right.tensor;
                    });
}

inline std::vector<NamedTensor> outputs_of(const Program& program, const Example& example,
                                           std::shared_ptr<cpu::WeightStore> weights = nullptr) {
  return Session(program, {.threads = 1, .weights = std::move(weights)}).run(example.inputs);
}

}  // namespace fusile::test

// write_seeds FOLDER: fills FOLDER/onnx, FOLDER/tflite and FOLDER/npy.
#include <filesystem>
#include <fstream>
#include <string>

#include "seeds.hpp"

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): the cause is printed.
  if (count != 2) return 2;
  const auto write = [&](const char* reader, const std::vector<std::string>& seeds) {
    const std::filesystem::path folder = std::filesystem::path(words[1]) / reader;
    create_directories(folder);
    for (std::size_t index = 0; index < seeds.size(); ++index) {
      std::ofstream(folder / ("seed-" + std::to_string(index)), std::ios::binary) << seeds[index];
    }
  };
  write("onnx", fusile::fuzz::onnx_seeds());
  write("tflite", fusile::fuzz::tflite_seeds());
  write("npy", fusile::fuzz::npy_seeds());
}

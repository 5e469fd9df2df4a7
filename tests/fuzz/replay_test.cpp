// The seeds and the finds, through the same functions that the fuzzers call.
#include <doctest/doctest.h>

#include <fstream>
#include <iterator>
#include <map>

#include "readers.hpp"
#include "seeds.hpp"

namespace fusile::fuzz {
namespace {

const std::filesystem::path kept = FUSILE_FUZZ;

std::string refusal_of(const std::filesystem::path& path, const std::string& reader) {
  const std::map<std::string, void (*)(std::string_view)> readers{
      {"csv", read_csv},         {"npy", read_npy},       {"onnx", read_onnx},
      {"program", read_program}, {"switch", read_switch}, {"tflite", read_tflite}};
  std::ifstream file(path, std::ios::binary);
  return refusal_by(readers.at(reader), std::string(std::istreambuf_iterator<char>(file), {}));
}

TEST_CASE("every seed is taken") {
  for (const std::string& seed : onnx_seeds()) CHECK(refusal_by(read_onnx, seed) == "");
  for (const std::string& seed : tflite_seeds()) CHECK(refusal_by(read_tflite, seed) == "");
  for (const std::string& seed : npy_seeds()) CHECK(refusal_by(read_npy, seed) == "");
  for (const auto& file : std::filesystem::directory_iterator(kept / "../runtime/fixtures")) {
    CHECK(refusal_of(file, "program") == "");
  }
  for (const auto& file : std::filesystem::recursive_directory_iterator(kept / "seeds")) {
    if (file.is_directory()) continue;
    INFO(file.path().native());
    CHECK(refusal_of(file, file.path().parent_path().filename()) == "");
  }
}

TEST_CASE("every find is refused with its cause, or is now taken") {
  // Each line of the list is a file, and then the end of its message, or "taken".
  std::ifstream list(kept / "finds/expected.txt");
  std::ptrdiff_t listed = 0;
  for (std::string name, expected; list >> name && std::getline(list >> std::ws, expected);
       ++listed) {
    REQUIRE(is_regular_file(kept / "finds" / name));
    const std::string message = refusal_of(kept / "finds" / name, name.substr(0, name.find('/')));
    INFO(name, ": ", message);
    CHECK((expected == "taken" ? message.empty() : message.ends_with(expected)));
  }
  for (const auto& file : std::filesystem::recursive_directory_iterator(kept / "finds")) {
    if (file.is_regular_file() && file.path().filename() != "expected.txt") --listed;
  }
  CHECK(listed == 0);
}

}  // namespace
}  // namespace fusile::fuzz

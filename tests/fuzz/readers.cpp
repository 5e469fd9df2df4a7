#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <string>

#include "readers.hpp"

namespace fusile::fuzz {
namespace {

struct Scratch {
  Scratch() {
    std::string name = std::filesystem::temp_directory_path() / "fusile-fuzz-XXXXXX";
    expect(mkdtemp(name.data()) != nullptr && descriptor >= 0);
    folder = name;
    std::filesystem::create_symlink(detail::join_text("/dev/fd/", descriptor), folder / "input");
    std::ofstream(folder / "weights.bin") << std::string(256, '\1');
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  std::filesystem::path folder;
  int descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);  ///< Each pipe takes its place.
};

const Scratch& scratch() {
  static const Scratch only;
  return only;
}

}  // namespace

std::string refusal_by(void (*reader)(std::string_view), std::string_view bytes) {
  try {
    reader(bytes);
    return {};
  } catch (const Error& error) {
    // It is one line, and what it quotes from the file cannot steer a terminal.
    std::string message = error.what();
    if (message.empty() || detail::printable(message) != message) throw std::logic_error(message);
    return message;
  }
}

const std::filesystem::path& scratch_folder() { return scratch().folder; }

std::filesystem::path as_file(std::string_view bytes) {
  std::array<int, 2> ends{};
  expect(pipe2(ends.data(), O_NONBLOCK) == 0);
  expect(bytes.empty() || ::write(ends[1], bytes.data(), bytes.size()) == std::ssize(bytes));
  expect(dup2(ends[0], scratch().descriptor) >= 0);
  for (const int end : ends) close(end);
  return scratch_folder() / "input";
}

}  // namespace fusile::fuzz

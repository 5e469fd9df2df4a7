#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>
#include <utility>

#include "file.hpp"
#include "fusile/support/allocation.hpp"
#include "pages.hpp"

namespace fusile::detail {
namespace {

[[noreturn]] void fail_to_read(const std::filesystem::path& path) {
  const int cause = errno;
  if (std::error_code error; cause == ENOENT || cause == ENOTDIR)
    fail_file(path, is_symlink(path, error) ? "is a link to nothing" : "no such file");
  fail_file(path, "cannot be read: ", std::generic_category().message(cause));
}

std::chrono::nanoseconds since_epoch(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// Files' times move in ticks, so a write in the same tick as the last one could not be noticed.
void outwait_tick(const struct stat& status) {
  constexpr std::chrono::milliseconds longest_tick(11);
  const auto age =
      std::chrono::system_clock::now().time_since_epoch() - since_epoch(status.st_mtim);
  if (age > -longest_tick && age < longest_tick) std::this_thread::sleep_for(longest_tick - age);
}

/// A model may have more files than a process can hold open.
bool are_descriptors_scarce(int latest) {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && static_cast<rlim_t>(latest) > limit.rlim_cur / 2;
}

}  // namespace

struct OpenFile::State {
  State(std::filesystem::path name, Bytes length) : path(std::move(name)), size(length) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (descriptor >= 0) close(descriptor);
  }

  [[nodiscard]] bool is_unchanged() const {
    struct stat now{};
    if (fstat(descriptor, &now) != 0 || now.st_size != size ||
        since_epoch(now.st_mtim) != since_epoch(opened.st_mtim))
      return false;
    if (since_epoch(now.st_ctim) == since_epoch(opened.st_ctim)) return true;
    // A copy that restores the time leaves only this trace, which has harmless causes too.
    struct stat named{};
    return now.st_nlink != opened.st_nlink || now.st_mode != opened.st_mode ||
           stat(path.c_str(), &named) != 0 || named.st_ino != opened.st_ino;
  }

  [[nodiscard]] std::string read_pipe() const {
    std::string contents;
    std::array<char, 1 << 16> block{};
    while (const ssize_t count = ::read(descriptor, block.data(), block.size())) {
      if (count < 0 && errno != EINTR) fail_to_read(path);
      if (count > 0) contents.append(block.data(), count);
    }
    return contents;
  }

  std::filesystem::path path;
  Bytes size;
  int descriptor = -1;
  struct stat opened{};
  std::shared_ptr<ReusedPages> pages;
};

OpenFile::OpenFile(std::filesystem::path path) {
  const auto state = std::make_shared<State>(std::move(path), 0);
  const std::filesystem::path& name = state->path;
  struct stat& status = state->opened;
  state_ = state;
  if (stat(name.c_str(), &status) != 0) fail_to_read(name);
  if (S_ISDIR(status.st_mode)) fail_file(name, "is a folder, not a file");
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode))
    fail_file(name, "is not an ordinary file");
  state->descriptor = open(name.c_str(), O_RDONLY | O_CLOEXEC);
  if (state->descriptor < 0 || fstat(state->descriptor, &status) != 0) fail_to_read(name);
  note_input(name);
  if (S_ISFIFO(status.st_mode)) {
    const auto text = std::make_shared<const std::string>(state->read_pipe());
    state->size = std::ssize(*text);
    held_ = {text, reinterpret_cast<const std::byte*>(text->data())};
  } else {
    state->size = status.st_size;
    if (size() >= large_size) state->pages = ReusedPages::shared();
  }
  if (is_held() || size() < large_size || are_descriptors_scarce(state->descriptor)) {
    hold();
  } else {
    outwait_tick(status);
  }
}

OpenFile::OpenFile(std::filesystem::path name, std::shared_ptr<const std::byte> bytes, Bytes size)
    : state_(std::make_shared<const State>(std::move(name), size)),
      held_(size == 0 ? allocate_bytes(0) : std::move(bytes)) {
  if (size < 0 || held_ == nullptr)
    fail(ErrorKind::bad_argument, printable(path().native()), ": its bytes are not given");
}

const std::filesystem::path& OpenFile::path() const { return state_->path; }
Bytes OpenFile::size() const { return state_->size; }

void OpenFile::hold() {
  held_ = read(0, size());
  state_ = std::make_shared<const State>(path(), size());
}

std::shared_ptr<const std::byte> OpenFile::read(Bytes offset, Bytes size) const {
  if (is_held()) return {held_, held_.get() + offset};
  const std::shared_ptr<std::byte> bytes =
      size < large_size ? allocate_bytes(size) : state_->pages->take(size);
  read_into(offset, {bytes.get(), static_cast<std::size_t>(size)});
  return bytes;
}

void OpenFile::read_into(Bytes offset, std::span<std::byte> bytes) const {
  if (is_held()) {
    std::copy_n(held_.get() + offset, bytes.size(), bytes.data());
    return;
  }
  while (!bytes.empty()) {
    const ssize_t count = pread(state_->descriptor, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_read(path());
    if (count == 0) break;
    bytes = bytes.subspan(count);
    offset += count;
  }
  if (!bytes.empty() || !state_->is_unchanged())
    fail_file(path(), "has changed since it was opened; load it again");
}

std::string OpenFile::part(Bytes offset, Bytes size) const {
  std::string text(size, '\0');
  read_into(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

std::string_view OpenFile::foreign_format() const {
  struct Magic {
    std::size_t offset;
    std::string_view bytes;
    std::string_view format;
  };
  static constexpr std::array<Magic, 13> known{{
      {0, "version https://git-lfs", "a Git LFS pointer (fetch the file with `git lfs pull`)"},
      {0, "\x80\x02\x8a\x0a", "a PyTorch checkpoint (export it with torch.onnx.export)"},
      {0, "\x80\x02", "a Python pickle"},
      {0, "\x80\x04", "a Python pickle"},
      {0, "\x93NUMPY", "a NumPy array"},
      {0, "\x89HDF", "an HDF5 file"},
      {0, "\x1f\x8b", "a gzip archive (unpack it first)"},
      {0, "GGUF", "a GGUF file"},
      {0, "<!DOCTYPE", "a web page"},
      {0, "<!doctype", "a web page"},
      {4, "TFL3", "a TensorFlow Lite model"},
      {4, "ORTM", "a model in ONNX Runtime's own format"},
      {5, std::string_view("\0\0\0{\"", 5), "a safetensors file, which holds only weights"},
  }};
  const std::string start = part(0, std::min<Bytes>(size(), 512));
  if (start.empty()) return "an empty file";
  if (start.starts_with("PK\x03\x04")) {
    if (start.find("data.pkl") != std::string::npos) return known[1].format;
    return start.find(".npy") != std::string::npos
               ? "a zip archive of NumPy's (write each array with numpy.save, not savez)"
               : "a zip archive";
  }
  for (const auto& [offset, bytes, format] : known) {
    if (start.size() > offset && std::string_view(start).substr(offset).starts_with(bytes))
      return format;
  }
  return {};
}

InputFile::InputFile(std::filesystem::path path) : OpenFile(std::move(path)) {
  hold();
  image_ = held_;
}

InputFile::InputFile(OpenFile file, std::shared_ptr<const std::byte> image)
    : OpenFile(std::move(file)), image_(std::move(image)) {}

}  // namespace fusile::detail

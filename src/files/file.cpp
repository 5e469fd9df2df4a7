#include "file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <utility>

namespace fusile::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view sweepable_prefix = ".fusile-unfinished-";

std::string last_system_error() { return std::generic_category().message(errno); }

std::string read_pipe(const fs::path& path) {
  std::FILE* stream = std::fopen(path.c_str(), "rb");
  if (stream == nullptr) fail_file(path, "cannot be read: ", last_system_error());
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> closer(stream);
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (std::feof(stream) == 0) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), stream));
    if (std::ferror(stream) != 0) fail_file(path, "cannot be read: ", last_system_error());
  }
  return contents;
}

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  namespace ipc = boost::interprocess;
  std::error_code error;
  const fs::file_status status = fs::status(path_, error);
  if (status.type() == fs::file_type::not_found) {
    fail_file(path_, fs::is_symlink(path_, error) ? "is a link to nothing" : "no such file");
  }
  if (error) fail_file(path_, "cannot be read: ", error.message());
  if (fs::is_directory(status)) fail_file(path_, "is a folder, not a file");
  if (fs::is_fifo(status)) {
    const auto text = std::make_shared<const std::string>(read_pipe(path_));
    owner_ = text;
    contents_ = *text;
    return;
  }
  if (!fs::is_regular_file(status)) fail_file(path_, "is not an ordinary file");
  if (fs::file_size(path_, error) == 0) return;
  try {
    const ipc::file_mapping mapping(path_.c_str(), ipc::read_only);
    const auto region = std::make_shared<const ipc::mapped_region>(mapping, ipc::read_only);
    owner_ = region;
    mapped_ = true;
    contents_ = {static_cast<const char*>(region->get_address()), region->get_size()};
  } catch (const ipc::interprocess_exception& failure) {
    fail_file(path_, "cannot be read: ", failure.what());
  }
}

bool InputFile::maps(std::string_view part) const {
  return mapped_ && std::less_equal<>()(contents_.data(), part.data()) &&
         std::less<>()(part.data(), contents_.data() + contents_.size());
}

std::shared_ptr<const std::byte> InputFile::lend(std::string_view part) const {
  return {reinterpret_cast<const std::byte*>(part.data()),
          [owner = owner_, part](const std::byte*) {
            const std::size_t page = boost::interprocess::mapped_region::get_page_size();
            void* first = const_cast<char*>(part.data());
            std::size_t size = part.size();
            if (std::align(page, page, first, size) != nullptr)
              madvise(first, size / page * page, MADV_DONTNEED);
          }};
}

std::string_view InputFile::foreign_format() const {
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
  if (contents_.empty()) return "an empty file";
  if (contents_.starts_with("PK\x03\x04")) {
    const bool pickled = contents_.substr(0, 512).find("data.pkl") != std::string_view::npos;
    return pickled ? known[1].format : "a zip archive";
  }
  for (const auto& [offset, bytes, format] : known) {
    if (contents_.size() > offset && contents_.substr(offset).starts_with(bytes)) return format;
  }
  return {};
}

OutputFile::OutputFile(fs::path path, Kind kind) : path_(std::move(path)) {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0) size_limit_ = limit.rlim_cur;
  if (kind == Kind::sweepable) {
    open_sweepable();
    return;
  }
  std::error_code error;
  const fs::file_status status = fs::status(path_, error);
  if (fs::is_directory(status)) fail_file(path_, "is a folder, not a file");
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    stream_ = std::fopen(path_.c_str(), "wb");
    if (stream_ == nullptr) fail_to_write();
    return;
  }
  for (int attempt = 0; stream_ == nullptr; ++attempt) {
    temporary_ = path_.parent_path() / join_text(".fusile-", attempt, ".part");
    stream_ = std::fopen(temporary_.c_str(), "wbx");
    if (stream_ == nullptr && errno != EEXIST) fail_to_write();
  }
  if (fs::exists(status)) fs::permissions(temporary_, status.permissions(), error);
}

void OutputFile::open_sweepable() {
  while (stream_ == nullptr) {
    // A name is never used twice, so a sweep cannot remove another file than the one it locked.
    const auto now = std::chrono::system_clock::now().time_since_epoch().count();
    temporary_ = path_.parent_path() / join_text(sweepable_prefix, getpid(), '-', now);
    lock_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (lock_ < 0 && errno == EEXIST) continue;
    if (lock_ < 0) fail_to_write();
    // Where there are no locks, a sweep cannot take one either, and leaves the file alone.
    while (flock(lock_, LOCK_EX) != 0 && errno == EINTR) {
    }
    if (struct stat status{}; fstat(lock_, &status) == 0 && status.st_nlink == 0) {
      ::close(lock_);  // A sweep came between the creation and the lock.
      continue;
    }
    stream_ = std::fopen(temporary_.c_str(), "r+be");
    if (stream_ != nullptr) break;
    const int cause = errno;
    std::remove(temporary_.c_str());
    ::close(lock_);
    errno = cause;
    fail_to_write();
  }
}

void OutputFile::sweep(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (!entry->path().filename().native().starts_with(sweepable_prefix)) continue;
    const int file = open(entry->path().c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) continue;
    if (flock(file, LOCK_EX | LOCK_NB) == 0) std::remove(entry->path().c_str());
    ::close(file);
  }
}

OutputFile::~OutputFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
  if (lock_ >= 0) ::close(lock_);
}

void OutputFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  // Writing past the process's limit would raise a signal that ends it.
  if (!is_stream() && bytes.size() > size_limit_ - size_) {
    errno = EFBIG;
    fail_to_write();
  }
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size()) fail_to_write();
  size_ += bytes.size();
}

void OutputFile::close() {
  if (stream_ != nullptr && std::fclose(std::exchange(stream_, nullptr)) != 0) fail_to_write();
}

void OutputFile::commit() {
  close();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_to_write();
  temporary_.clear();
}

void OutputFile::fail_to_write() const {
  fail_file(path_, "cannot be written: ", last_system_error());
}

}  // namespace fusile::detail

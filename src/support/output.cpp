#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "file.hpp"

namespace fusile::detail {

/// A signal waits until no file is unfinished. Writers see it, and give up.
struct DeferredSignal {
  static inline std::atomic<int> number = 0;
  static inline std::atomic<int> waits_for = 0;

  static void take(int signal) {
    number = signal;
    deliver_if_due();
  }

  static void deliver_if_due() {
    if (number == 0 || waits_for != 0) return;
    std::signal(number, SIG_DFL);
    std::raise(number);
  }

  DeferredSignal() { ++waits_for; }
  DeferredSignal(const DeferredSignal&) = delete;
  DeferredSignal& operator=(const DeferredSignal&) = delete;
  ~DeferredSignal() {
    --waits_for;
    deliver_if_due();
  }
};

namespace {

namespace fs = std::filesystem;

constexpr std::string_view staging_prefix = ".fusile-unfinished-";

/// All the permissions of those who may not read the file.
mode_t withheld_by(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return 0;
  return ((status.st_mode & S_IRGRP) == 0 ? S_IRWXG : 0) |
         ((status.st_mode & S_IROTH) == 0 ? S_IRWXO : 0);
}

/// The descriptor that a link such as /dev/stdout stands for, or -1.
int standard_stream_behind(const fs::path& path, const struct stat& target) {
  if (std::error_code error; !is_symlink(path, error)) return -1;
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat status{};
    if (fstat(descriptor, &status) == 0 && status.st_dev == target.st_dev &&
        status.st_ino == target.st_ino)
      return descriptor;
  }
  return -1;
}

}  // namespace

/// A private subfolder for the files that one thread is writing to a folder. Its lock tells `sweep`
/// that the writer lives, so that any number of files need only one descriptor.
class OutputFile::Staging {
 public:
  /// Null, with `errno` set, if the folder cannot be written.
  static std::shared_ptr<Staging> in(const fs::path& folder) {
    thread_local std::weak_ptr<Staging> latest;
    std::shared_ptr<Staging> staging = latest.lock();
    if (staging != nullptr && staging->folder_ == folder) return staging;
    sweep(folder);
    latest = staging = std::make_shared<Staging>(folder);
    return staging->make() ? staging : nullptr;
  }

  explicit Staging(fs::path folder) : folder_(std::move(folder)) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    if (lock_ < 0) return;
    rmdir(path_.c_str());
    ::close(lock_);
    // This makes the renames last. Not every system can, and they have happened either way.
    if (const int folder = open(folder_.c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
      fsync(folder);
      ::close(folder);
    }
  }

  fs::path new_file() { return fs::path(path_) / join_text(files_++); }

 private:
  bool make() {
    while (true) {
      path_ = folder_ / join_text(staging_prefix, "XXXXXX");
      if (mkdtemp(path_.data()) == nullptr) return false;
      lock_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
      if (lock_ < 0 && errno == ENOENT) continue;
      if (lock_ < 0) return false;
      // Where there are no locks, a sweep cannot take one either, and leaves the folder alone.
      while (flock(lock_, LOCK_EX) != 0 && errno == EINTR) {
      }
      if (access(path_.c_str(), F_OK) == 0) return true;
      ::close(std::exchange(lock_, -1));  // A sweep came before the lock.
    }
  }

  DeferredSignal deferred_;
  fs::path folder_;
  std::string path_;
  int lock_ = -1;
  std::size_t files_ = 0;
};

void OutputFile::sweep(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (!entry->path().filename().native().starts_with(staging_prefix)) continue;
    const int lock = open(entry->path().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (lock < 0) continue;
    if (std::error_code kept; flock(lock, LOCK_EX | LOCK_NB) == 0) remove_all(entry->path(), kept);
    ::close(lock);
  }
}

OutputFile::OutputFile(fs::path path, Kind kind) : path_(std::move(path)) {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0) size_limit_ = limit.rlim_cur;
  struct stat old{};
  const bool replaces = kind == Kind::ordinary && stat(path_.c_str(), &old) == 0;
  if (replaces) {
    if (S_ISDIR(old.st_mode)) fail_file(path_, "is a folder, not a file");
    require_no_input(path_);
    const int standard = standard_stream_behind(path_, old);
    if (standard >= 0 || !S_ISREG(old.st_mode)) {
      stop_if_signalled();  // Opening a pipe may wait for ever.
      open_stream(standard >= 0 ? dup(standard) : open(path_.c_str(), O_WRONLY | O_CLOEXEC));
      return;
    }
  }
  staging_ = Staging::in(path_.has_parent_path() ? path_.parent_path() : ".");
  if (staging_ == nullptr) fail_to_write();
  temporary_ = staging_->new_file();
  open_stream(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                   kind == Kind::cached ? 0600 : 0666));
  if (!replaces) return;
  // What the old group could do is not for another group.
  const int file = fileno(stream_);
  const bool same_group = fchown(file, old.st_uid, old.st_gid) == 0 ||
                          fchown(file, static_cast<uid_t>(-1), old.st_gid) == 0;
  fchmod(file, old.st_mode & (same_group ? 0777U : 0707U));
}

void OutputFile::open_stream(int descriptor) {
  if (descriptor >= 0) stream_ = fdopen(descriptor, "wb");
  if (stream_ == nullptr) fail_to_write();
}

OutputFile::~OutputFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void OutputFile::keep_as_private_as(const fs::path& source) {
  if (struct stat status{}; stat(temporary_.c_str(), &status) == 0)
    chmod(temporary_.c_str(), status.st_mode & 0777U & ~withheld_by(source));
}

void OutputFile::write(std::string_view bytes) {
  // Writing past the process's limit would raise a signal that ends it.
  if (!is_stream() && bytes.size() > size_limit_ - size_) {
    errno = EFBIG;
    fail_to_write();
  }
  while (!bytes.empty()) {
    stop_if_signalled();
    const std::string_view part = bytes.substr(0, 16_MiB);
    if (std::fwrite(part.data(), 1, part.size(), stream_) != part.size()) fail_to_write();
    size_ += part.size();
    bytes.remove_prefix(part.size());
  }
}

void OutputFile::close() {
  if (stream_ == nullptr) return;
  if (std::fflush(stream_) != 0) fail_to_write();
  // Some file systems have nothing to sync with.
  if (!is_stream() && fsync(fileno(stream_)) != 0 && errno != EINVAL) fail_to_write();
  if (std::fclose(std::exchange(stream_, nullptr)) != 0) fail_to_write();
  stop_if_signalled();
}

void OutputFile::commit() {
  close();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_to_write();
  temporary_.clear();
}

void OutputFile::stop_if_signalled() const {
  if (DeferredSignal::number != 0) fail_file(path_, "is not written, because of a signal");
}

void OutputFile::fail_to_write() const {
  const int cause = errno;
  fail_file(path_, "cannot be written: ", std::generic_category().message(cause));
}

void clean_up_on_signals() {
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGALRM, SIGTERM, SIGXCPU}) {
    struct sigaction action{};
    // One that is ignored, as under nohup, stays so.
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = DeferredSignal::take;
    sigaction(signal, &action, nullptr);
  }
}

void keep_outputs_as_private_as(const fs::path& source) {
  umask(umask(0777) | withheld_by(source));
}

}  // namespace fusile::detail

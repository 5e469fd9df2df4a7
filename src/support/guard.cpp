// Keeps a process from writing over what it reads, by any spelling or link.
#include <sys/stat.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <system_error>
#include <utility>

#include "file.hpp"

namespace fusile::detail {
namespace {

using FileIdentity = std::pair<dev_t, ino_t>;

struct OpenedFiles {
  std::atomic<bool> guarded = false;
  std::mutex mutex;
  std::map<FileIdentity, std::filesystem::path> paths;
};

OpenedFiles& opened_files() {
  static OpenedFiles files;
  return files;
}

/// Nothing for a pipe or a device, which may well be both read and written.
std::optional<FileIdentity> identity_if_guarded(const std::filesystem::path& path) {
  struct stat status{};
  if (!opened_files().guarded || stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino};
}

}  // namespace

void guard_inputs() { opened_files().guarded = true; }

void note_input(const std::filesystem::path& path) {
  const std::optional<FileIdentity> identity = identity_if_guarded(path);
  if (!identity) return;
  const std::scoped_lock lock(opened_files().mutex);
  opened_files().paths[*identity] = path;
}

void require_no_input(const std::filesystem::path& path) {
  const std::optional<FileIdentity> identity = identity_if_guarded(path);
  if (!identity) return;
  const std::scoped_lock lock(opened_files().mutex);
  const auto input = opened_files().paths.find(*identity);
  // A file that has been deleted may have passed its number on.
  if (input == opened_files().paths.end() || identity_if_guarded(input->second) != identity) return;
  fail(ErrorKind::bad_argument, "writing ", printable(path.native()), " would replace ",
       printable(input->second.native()), " itself, which is read; choose another name");
}

}  // namespace fusile::detail

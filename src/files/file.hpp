#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "fusile/support/error.hpp"

namespace fusile::detail {

static_assert(
    std::endian::native == std::endian::little,
    "fusile: weights are used where they lie in a file, so the host must be little-endian");

template <class... Parts>
[[noreturn]] void fail_file(const std::filesystem::path& path, const Parts&... parts) {
  fail(ErrorKind::bad_file, printable(path.native()), ": ", parts...);
}

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A file's contents: mapped, or read if it is a pipe. Copies share them.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::string_view contents() const { return contents_; }
  /// A pointer to `part` of the contents, which keeps them alive.
  [[nodiscard]] std::shared_ptr<const std::byte> share(std::string_view part) const {
    return {owner_, reinterpret_cast<const std::byte*>(part.data())};
  }
  /// Whether `part` lies in the contents, and those are mapped.
  [[nodiscard]] bool maps(std::string_view part) const;
  /// As `share`, but the pages leave this process's memory with the pointer, until they are next
  /// read. @pre maps(part)
  [[nodiscard]] std::shared_ptr<const std::byte> lend(std::string_view part) const;
  /// What the file is, if it is one that people mistake for ours; else empty.
  [[nodiscard]] std::string_view foreign_format() const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<const void> owner_;
  std::string_view contents_;
  bool mapped_ = false;
};

/// Writes beside `path`, and takes its place only on `commit`.
class OutputFile {
 public:
  /// What a killed writer leaves of a `sweepable` file is removed by `sweep`. Such a file is never
  /// a device or a pipe, and holds a descriptor until it is destroyed.
  enum class Kind : std::uint8_t { ordinary, sweepable };

  explicit OutputFile(std::filesystem::path path, Kind kind = Kind::ordinary);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  [[nodiscard]] std::size_t size() const { return size_; }
  /// Whether the path is a device or a pipe, which is written directly.
  [[nodiscard]] bool is_stream() const { return temporary_.empty(); }
  /// Reports a full disk, so that several files can all be complete before any is committed.
  void close();
  void commit();

  /// Removes the unfinished sweepable files in `folder` whose writers are gone.
  static void sweep(const std::filesystem::path& folder);

 private:
  void open_sweepable();
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;  ///< Empty once committed, and for a device or a pipe.
  std::FILE* stream_ = nullptr;
  int lock_ = -1;  ///< Tells `sweep` that the writer lives.
  std::size_t size_ = 0;
  std::size_t size_limit_ = SIZE_MAX;
};

}  // namespace fusile::detail

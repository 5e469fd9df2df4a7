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

#include "fusile/support/bytes.hpp"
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

/// A file as it was when it was opened. It is never mapped, so what has been read stays as it is.
/// Renaming or deleting the file changes nothing; once it is written into, reads throw `bad_file`.
/// Copies share it, and may read from several threads.
class OpenFile {
 public:
  /// Less than this is read at once, and needs no descriptor.
  static constexpr Bytes large_size = 1_MiB;

  explicit OpenFile(std::filesystem::path path);
  /// Bytes in memory, which messages call `name`.
  OpenFile(std::filesystem::path name, std::shared_ptr<const std::byte> bytes, Bytes size);

  [[nodiscard]] const std::filesystem::path& path() const;
  [[nodiscard]] Bytes size() const;
  /// Whether all of it is in memory, so that `read` costs nothing.
  [[nodiscard]] bool is_held() const { return held_ != nullptr; }

  /// @pre for these three, the bytes lie within the file
  [[nodiscard]] std::shared_ptr<const std::byte> read(Bytes offset, Bytes size) const;
  void read_into(Bytes offset, std::span<std::byte> bytes) const;
  [[nodiscard]] std::string part(Bytes offset, Bytes size) const;

  /// What the file is, if it is one that people mistake for ours; else empty.
  [[nodiscard]] std::string_view foreign_format() const;

 private:
  friend class InputFile;
  struct State;

  void hold();

  std::shared_ptr<const State> state_;
  std::shared_ptr<const std::byte> held_;
};

/// A file with its contents in memory. Copies share them.
class InputFile : public OpenFile {
 public:
  explicit InputFile(std::filesystem::path path);
  /// With an `image` of the file's size, of which the caller has read the parts that it needs.
  InputFile(OpenFile file, std::shared_ptr<const std::byte> image);

  [[nodiscard]] std::string_view contents() const {
    return as_text({image_.get(), static_cast<std::size_t>(size())});
  }
  /// A pointer to `part` of the contents, which keeps them alive.
  [[nodiscard]] std::shared_ptr<const std::byte> share(std::string_view part) const {
    return {image_, reinterpret_cast<const std::byte*>(part.data())};
  }

 private:
  std::shared_ptr<const std::byte> image_;
};

/// The one way to write a file: beside `path`, synced, and renamed only on `commit`. It keeps the
/// permissions of a file that it replaces. What a killed writer leaves is removed by the next one
/// in that folder. A device or a pipe is written directly.
class OutputFile {
 public:
  /// A `cached` file is for its owner's eyes alone, and may replace one that was read.
  enum class Kind : std::uint8_t { ordinary, cached };

  explicit OutputFile(std::filesystem::path path, Kind kind = Kind::ordinary);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Shuts out the group, and others, if they may not read `source`.
  void keep_as_private_as(const std::filesystem::path& source);
  void write(std::string_view bytes);
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool is_stream() const { return staging_ == nullptr; }
  /// Reports a full disk, so that several files can all be complete before any is committed.
  void close();
  void commit();

  /// Removes what writers that are gone have left unfinished in `folder`.
  static void sweep(const std::filesystem::path& folder);

 private:
  class Staging;

  void open_stream(int descriptor);
  void stop_if_signalled() const;
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::shared_ptr<Staging> staging_;
  std::filesystem::path temporary_;  ///< Empty once committed, and for a stream.
  std::FILE* stream_ = nullptr;
  std::size_t size_ = 0;
  std::size_t size_limit_ = SIZE_MAX;
};

// These act on the whole process, so only a program's `main` may ask for them.

/// From now on, no `OutputFile` replaces a file that the process has opened.
void guard_inputs();
/// From now on, a signal that would end the process first lets unfinished files be removed.
void clean_up_on_signals();
/// From now on, new files shut out the group, and others, if they may not read `source`.
void keep_outputs_as_private_as(const std::filesystem::path& source);

/// Has `guard_inputs` count a file as opened.
void note_input(const std::filesystem::path& path);
/// Throws `bad_argument` if `guard_inputs` forbids replacing the file.
void require_no_input(const std::filesystem::path& path);

}  // namespace fusile::detail

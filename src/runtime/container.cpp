#include "container.hpp"

#include <array>

#include "fusile/backend/run_memory.hpp"

namespace fusile::detail {
namespace {

using Magic = std::array<char, 8>;

constexpr Magic magic{'\x89', 'f', 'u', 's', 'i', 'l', 'e', '\n'};
constexpr std::uint64_t format_version = 1;

struct Header {
  Magic start = magic;
  std::uint64_t version = format_version;
};

struct Trailer {
  std::uint64_t description_offset = 0;
  std::uint64_t file_size = 0;
  Magic end = magic;
};

/// The trailer, and then the checksum of all before it.
constexpr std::size_t tail_size = sizeof(Trailer) + sizeof(std::uint64_t);

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
T value_at(const OpenFile& file, std::size_t offset) {
  T value;
  file.read_into(static_cast<Bytes>(offset), std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

bool has_magic(const OpenFile& file) {
  const auto size = static_cast<std::size_t>(file.size());
  return (size >= sizeof magic && value_at<Magic>(file, 0) == magic) ||
         (size >= tail_size && value_at<Trailer>(file, size - tail_size).end == magic);
}

}  // namespace

ContainerWriter::ContainerWriter(const std::filesystem::path& path, OutputFile::Kind kind)
    : file_(path, kind) {
  write(bytes_of(Header()));
}

Bytes ContainerWriter::add_block(std::string_view bytes) {
  static constexpr std::array<char, block_alignment> padding{};
  write({padding.data(), (padding.size() - file_.size()) % padding.size()});
  const auto offset = static_cast<Bytes>(file_.size());
  write(bytes);
  return offset;
}

void ContainerWriter::commit(std::string_view description) {
  const auto offset = static_cast<std::uint64_t>(add_block(description));
  write(bytes_of(Trailer{offset, file_.size() + tail_size}));
  file_.write(bytes_of(checksum_.finish()));
  file_.commit();
}

void ContainerWriter::write(std::string_view bytes) {
  checksum_.add(bytes);
  file_.write(bytes);
}

Container::Container(const std::filesystem::path& path) {
  const OpenFile file(path);
  if (!has_magic(file)) {
    const std::string_view other = file.foreign_format();
    fail_file(path, "is not a fusile program", other.empty() ? "" : " but ", other);
  }
  const auto size = static_cast<std::size_t>(file.size());
  if (size < block_alignment + tail_size) fail_file(path, "is damaged: it is cut short");
  const std::size_t end = size - tail_size;
  const auto header = value_at<Header>(file, 0);
  const auto trailer = value_at<Trailer>(file, end);
  if (trailer.file_size != size)
    fail_file(path, "is damaged: it is cut short, or has been added to");
  bytes_ = allocate_pages(file.size());
  const std::string_view contents = as_text({bytes_.get(), end + sizeof trailer});
  const auto fetch = [&](std::string_view chunk) {
    const Bytes offset = chunk.data() - contents.data();
    file.read_into(offset, {bytes_.get() + offset, chunk.size()});
  };
  if (Checksum::of(contents, fetch) != value_at<std::uint64_t>(file, contents.size()))
    fail_file(path, "is damaged: its checksum is wrong");
  if (header.start != magic || trailer.end != magic || header.version == 0 ||
      trailer.description_offset < block_alignment || trailer.description_offset > end)
    fail_file(path, "is damaged: its header or trailer is wrong");
  if (header.version > format_version) {
    fail(ErrorKind::unsupported, printable(path.native()), ": has format version ", header.version,
         ", and this release of fusile reads up to version ", format_version);
  }
  description_ = contents.substr(0, end).substr(trailer.description_offset);
}

bool Container::is_meant_as_one(const std::filesystem::path& path) {
  if (path.extension() == ".fusile") return true;
  // Looking into a pipe would use it up.
  if (std::error_code error; !is_regular_file(path, error)) return false;
  try {
    return has_magic(OpenFile(path));
  } catch (const Error&) {
    return false;
  }
}

std::shared_ptr<const std::byte> Container::block(Bytes offset, Bytes size) const {
  const Bytes end = reinterpret_cast<const std::byte*>(description_.data()) - bytes_.get();
  if (offset < block_alignment || offset % block_alignment != 0 || offset > end || size < 0 ||
      size > end - offset)
    fail(ErrorKind::bad_file, size, " bytes at offset ", offset, " are not a block of its data");
  return {bytes_, bytes_.get() + offset};
}

}  // namespace fusile::detail

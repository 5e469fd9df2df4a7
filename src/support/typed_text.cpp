#include "typed_text.hpp"

#include <iconv.h>

#include <algorithm>

#include "file.hpp"

namespace fusile::detail {

std::string without_utf16(std::string_view contents) {
  const bool big_endian = contents.starts_with("\xFE\xFF");
  std::string given(contents);
  if (!big_endian && !contents.starts_with("\xFF\xFE")) return given;
  std::string text(2 * given.size(), '\0');
  char* from = given.data();
  char* to = text.data();
  std::size_t unread = given.size();
  std::size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", big_endian ? "UTF-16BE" : "UTF-16LE");
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread != 0) fail(ErrorKind::bad_file, "the UTF-16 text is cut short, or damaged");
  text.resize(text.size() - room);
  return text;
}

std::string read_settings(const std::filesystem::path& path, std::string_view kind) {
  const InputFile input(path);
  if (!input.contents().empty() && !input.foreign_format().empty())
    fail_file(path, "not ", kind, " but ", input.foreign_format());
  std::string text;
  try {
    text = without_utf16(input.contents());
  } catch (const Error& error) {
    fail_file(path, error.what());
  }
  if (text.find('\0') != std::string::npos) fail_file(path, "is not text; save it in UTF-8");
  // No-break and zero-width spaces, and byte-order marks.
  for (const std::string_view blank : {"\xC2\xA0", "\xE2\x80\x8B", "\xEF\xBB\xBF"}) {
    for (std::size_t at = text.find(blank); at != std::string::npos; at = text.find(blank, at))
      text.replace(at, blank.size(), blank.size(), ' ');
  }
  return text;
}

std::string quoted_value(std::string_view value) {
  std::size_t length = std::min<std::size_t>(value.size(), 60);
  const auto continues = [](char letter) { return static_cast<unsigned char>(letter) >> 6U == 2; };
  while (length > 0 && length < value.size() && continues(value[length])) --length;
  return join_text('\'', printable(value.substr(0, length)), length < value.size() ? "...'" : "'");
}

}  // namespace fusile::detail

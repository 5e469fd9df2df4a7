#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "../support/typed_text.hpp"
#include "fusile/support/error.hpp"

namespace fusile::detail {

struct CsvField {
  std::string value;  ///< Without its quotes, or the blanks around it.
  std::size_t begin = 0;
  std::size_t end = 0;
};

struct CsvRow {
  std::size_t line = 0;
  std::vector<CsvField> fields;
  bool unclosed_quote = false;

  /// Empty for a column that the row is too short to have.
  [[nodiscard]] std::string_view operator[](std::size_t column) const {
    return column < fields.size() ? std::string_view(fields[column].value) : std::string_view();
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorKind::bad_file, "line ", line, ": ", parts...);
  }
};

/// Splits text into rows, and remembers where each field lies, so that it can be edited in place.
class CsvReader {
 public:
  CsvReader(std::string_view text, char delimiter);

  /// False at the end.
  bool read(CsvRow& row);
  [[nodiscard]] char delimiter() const { return delimiter_; }

 private:
  CsvField read_field(CsvRow& row);

  std::string_view text_;
  char delimiter_;
  std::size_t position_ = 0;
  std::size_t line_ = 1;
};

/// Reads "4096", "4096.0", "4 096" and "4.096e3", and refuses what is ambiguous or may have been
/// rounded.
[[nodiscard]] std::int64_t whole_number(const CsvRow& row, std::size_t column,
                                        std::string_view heading, char delimiter);

}  // namespace fusile::detail

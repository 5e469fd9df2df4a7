#include "fusile/memory/buffer_csv.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <optional>
#include <unordered_map>

#include "csv.hpp"

namespace fusile {
namespace {

using detail::CsvReader;
using detail::CsvRow;
using detail::quoted_value;

constexpr std::size_t no_column = -1;
constexpr std::array<std::string_view, 3> needed_headings{"lower", "upper", "size"};

bool is_heading(std::string_view value, std::string_view heading) {
  // NumPy and gnuplot users write the header as a comment.
  value.remove_prefix(std::min(value.find_first_not_of("# "), value.size()));
  return std::ranges::equal(value, heading, [](char letter, char small) {
    return ('A' <= letter && letter <= 'Z' ? letter - 'A' + 'a' : letter) == small;
  });
}

bool has_heading(const CsvRow& row, std::string_view heading) {
  return std::ranges::any_of(row.fields,
                             [&](const auto& field) { return is_heading(field.value, heading); });
}

std::size_t count_needed_headings(const CsvRow& row) {
  return std::ranges::count_if(needed_headings,
                               [&](auto heading) { return has_heading(row, heading); });
}

/// The header, and a reader of the rows after it.
struct Table {
  CsvReader reader;
  CsvRow header;

  [[nodiscard]] std::size_t column(std::string_view heading) const {
    std::size_t found = no_column;
    for (std::size_t index = 0; index < header.fields.size(); ++index) {
      if (!is_heading(header[index], heading)) continue;
      if (found != no_column) header.refuse("two columns are named ", heading, "; rename one");
      found = index;
    }
    return found;
  }
};

/// The delimiter is whichever makes a header of one of the first rows. Those above it are a title.
Table find_table(std::string_view text) {
  if (text.starts_with("PK\x03\x04") || text.find('\0') != std::string_view::npos) {
    detail::fail(ErrorKind::bad_file, "is not text; save it as CSV, in UTF-8");
  }
  if (text.starts_with("version https://git-lfs")) {
    detail::fail(ErrorKind::bad_file, "is a Git LFS pointer; fetch the file with `git lfs pull`");
  }
  constexpr int most_title_rows = 100;
  std::optional<Table> best;
  std::size_t most = 0;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    CsvReader reader(text, delimiter);
    CsvRow row;
    for (int seen = 0; seen <= most_title_rows && reader.read(row); ++seen) {
      const std::size_t count = count_needed_headings(row);
      // A comment that describes the columns yields to a header below it.
      if (count > most || (count == most && best && best->header[0].starts_with('#'))) {
        best = {reader, row};
        most = count;
      }
    }
  }
  if (!best) {
    detail::fail(ErrorKind::bad_file, "has no header; start it with the line id,lower,upper,size");
  }
  for (const std::string_view heading : needed_headings) {
    if (!has_heading(best->header, heading)) {
      best->header.refuse("no column is named ", heading, "; the header needs id,lower,upper,size");
    }
  }
  return *best;
}

struct Columns {
  explicit Columns(const Table& table)
      : id(table.column("id")),
        lower(table.column("lower")),
        upper(table.column("upper")),
        size(table.column("size")),
        alignment(table.column("alignment")),
        offset(table.column("offset")),
        gaps(table.column("gaps")),
        count(table.header.fields.size()) {}

  std::size_t id, lower, upper, size, alignment, offset, gaps, count;
};

/// An id may start with '#', so a comment is a row that has no numbers either.
bool is_blank_or_comment(const CsvRow& row, const Columns& columns) {
  const auto numeric = [&](std::size_t column) {
    return row[column].find_first_of("+-0123456789") == 0;
  };
  if (row[0].starts_with('#')) {
    return !numeric(columns.lower) || !numeric(columns.upper) || !numeric(columns.size);
  }
  return std::ranges::all_of(row.fields, [](const auto& field) { return field.value.empty(); });
}

Allocation read_allocation(const CsvRow& row, const Columns& columns, char delimiter) {
  if (row.unclosed_quote) row.refuse("a quote is opened and never closed");
  for (std::size_t column = columns.count; column < row.fields.size(); ++column) {
    if (row[column].empty()) continue;
    row.refuse(quoted_value(row[column]), " lies beyond the header's ", columns.count,
               " columns; name its column, or quote the value that contains a delimiter");
  }
  const Allocation buffer{whole_number(row, columns.lower, "lower", delimiter),
                          whole_number(row, columns.upper, "upper", delimiter),
                          whole_number(row, columns.size, "size", delimiter)};
  if (buffer.size < 0) row.refuse("size ", buffer.size, " is negative; give it in bytes, from 0");
  if (buffer.upper < buffer.lower) {
    row.refuse("upper ", buffer.upper, " is below lower ", buffer.lower,
               "; a buffer is live from lower until upper");
  }
  return buffer;
}

/// As MiniMalloc writes them: `3-7 8-9`.
void read_gaps(const CsvRow& row, const Columns& columns, std::span<const Allocation> so_far,
               std::vector<LifetimeGap>& gaps) {
  const std::string_view text = row[columns.gaps];
  std::size_t at = 0;
  const auto skip_blanks = [&] { at = std::min(text.find_first_not_of(' ', at), text.size()); };
  const auto number = [&](std::int64_t& value) {
    const auto [end, error] = std::from_chars(text.data() + at, text.data() + text.size(), value);
    at = end - text.data();
    skip_blanks();
    return error == std::errc();
  };
  const auto dash = [&] {
    if (!text.substr(at).starts_with('-')) return false;
    ++at;
    skip_blanks();
    return true;
  };
  while (at < text.size()) {
    LifetimeGap& gap = gaps.emplace_back(LifetimeGap{so_far.size() - 1});
    if (!number(gap.lower) || !dash() || !number(gap.upper)) {
      row.refuse("gaps ", quoted_value(text),
                 " must be times such as 3-7, with blanks between them");
    }
    if (gap.lower < so_far.back().lower || gap.upper < gap.lower || gap.upper > so_far.back().upper)
      row.refuse("gaps ", quoted_value(text), " must each run forwards, within lower and upper");
  }
}

/// A spreadsheet's row of sums would otherwise pass for one more buffer.
bool is_total(std::string_view id, Bytes size, std::span<const Allocation> above) {
  if (id.ends_with(':')) id.remove_suffix(1);
  constexpr std::array labels{"total", "totals", "grand total", "sum"};
  if (std::ranges::none_of(labels, [&](auto label) { return is_heading(id, label); })) return false;
  for (const Allocation& buffer : above) {
    if (buffer.size > size) return false;
    size -= buffer.size;
  }
  return size == 0 && above.size() > 1;
}

/// MiniMalloc's files may ask for alignments. Those that divide every size and pin hold by
/// themselves.
class AlignmentCheck {
 public:
  void add(const CsvRow& row, const Columns& columns, Bytes size, Bytes pin, char delimiter) {
    granule_ = std::gcd(granule_, std::gcd(size, pin));
    if (row[columns.alignment].empty()) return;
    const Bytes alignment = whole_number(row, columns.alignment, "alignment", delimiter);
    if (alignment < 0) row.refuse("alignment ", alignment, " is negative; give 1 for none");
    if (alignment > 1) asked_.emplace_back(row.line, alignment);
  }

  void finish() const {
    for (const auto& [line, alignment] : asked_) {
      if (granule_ % alignment == 0) continue;
      CsvRow{line}.refuse("alignment ", alignment, " holds only if it divides every buffer's size",
                          " and offset; round the sizes up, or remove the column");
    }
  }

 private:
  Bytes granule_ = 0;
  std::vector<std::pair<std::size_t, Bytes>> asked_;
};

}  // namespace

BufferCsv::BufferCsv(std::string_view contents) : text_(detail::without_utf16(contents)) {
  Table table = find_table(text_);
  const Columns columns(table);
  delimiter_ = table.reader.delimiter();
  const auto add_slot = [&](const CsvRow& row, bool heading) {
    const bool refill = columns.offset != no_column;
    const std::size_t column = refill ? columns.offset : columns.count;
    if (refill && heading) return;
    if (column < row.fields.size()) {
      const auto& field = row.fields[column];
      slots_.push_back({field.begin, field.end - field.begin, 0, heading});
    } else {
      slots_.push_back({row.fields.back().end, 0, column + 1 - row.fields.size(), heading});
    }
  };
  add_slot(table.header, true);

  std::unordered_map<std::string, std::size_t> lines_by_id;
  AlignmentCheck alignments;
  for (CsvRow row; table.reader.read(row);) {
    if (is_blank_or_comment(row, columns)) continue;
    // Files that were joined repeat their header.
    const bool heading = is_heading(row[columns.lower], "lower") &&
                         is_heading(row[columns.upper], "upper") &&
                         is_heading(row[columns.size], "size");
    add_slot(row, heading);
    if (heading) continue;
    const Allocation buffer = read_allocation(row, columns, delimiter_);
    const std::string_view id = row[columns.id];
    if (is_total(id, buffer.size, allocations_)) {
      row.refuse(quoted_value(id),
                 " sums the rows above; remove it, or rename it if it is a buffer");
    }
    allocations_.push_back(buffer);
    read_gaps(row, columns, allocations_, gaps_);
    Bytes pin = 0;
    if (!row[columns.offset].empty()) {
      pin = whole_number(row, columns.offset, "offset", delimiter_);
      if (pin < 0) row.refuse("offset ", pin, " is negative; leave it empty to have one chosen");
      pins_.push_back({allocations_.size() - 1, pin});
    }
    alignments.add(row, columns, buffer.size, pin, delimiter_);
    names_.push_back(id.empty() ? detail::join_text("line ", row.line) : std::string(id));
    if (id.empty()) continue;
    if (const auto [known, fresh] = lines_by_id.emplace(id, row.line); !fresh) {
      row.refuse("id ", quoted_value(id), " is also on line ", known->second,
                 "; give each buffer its own");
    }
  }
  alignments.finish();
}

std::string BufferCsv::with_offsets(std::span<const Bytes> offsets) const {
  if (offsets.size() != allocations_.size()) {
    detail::fail(ErrorKind::bad_argument, "got ", offsets.size(), " offsets for ",
                 allocations_.size(), " buffers");
  }
  for (const auto& [buffer, pinned] : pins_) {
    if (offsets[buffer] == pinned) continue;
    detail::fail(ErrorKind::bad_argument, detail::printable(names_[buffer]), " has the offset ",
                 pinned, " already; pack with the table's pins");
  }
  std::string result;
  std::size_t copied = 0;
  auto offset = offsets.begin();
  for (const Slot& slot : slots_) {
    result.append(text_, copied, slot.position - copied);
    result.append(slot.delimiters, delimiter_);
    result += slot.heading ? "offset" : detail::join_text(*offset++);
    copied = slot.position + slot.length;
  }
  return result.append(text_, copied);
}

}  // namespace fusile

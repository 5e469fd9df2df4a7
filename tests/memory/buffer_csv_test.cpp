#include "fusile/memory/buffer_csv.hpp"

#include <doctest/doctest.h>

#include <numeric>

#include "failure.hpp"

namespace fusile {
namespace {

/// "name lower upper size" for each row.
std::string rows_of(std::string_view text) {
  const BufferCsv table(text);
  std::string rows;
  std::size_t row = 0;
  for (const auto& [lower, upper, size] : table.allocations()) {
    rows += detail::join_text(table.name(row++), ' ', lower, ' ', upper, ' ', size, ';');
  }
  return rows;
}

/// With the offsets 70, 71 and so on.
std::string rewritten(std::string_view text) {
  const BufferCsv table(text);
  std::vector<Bytes> offsets(table.allocations().size());
  std::iota(offsets.begin(), offsets.end(), 70);
  return table.with_offsets(offsets);
}

std::string refusal_of(const std::string& text) {
  return test::failure(ErrorKind::bad_file, [&] { return BufferCsv(text); });
}

TEST_CASE("a table reads the same however it was saved") {
  for (const std::string_view text : {
           "id,lower,upper,size\n007,-1,3,4096\nb,3,9,8\n",
           "\xEF\xBB\xBFid,lower,upper,size\r\n007,-1,3,4096\r\nb,3,9,8",
           "id,lower,upper,size\r007,-1,3,4096\rb,3,9,8\r",
           "sep=;\nid;lower;upper;size\n007;-1,0;3,00;4 096\nb;3;9;8\n;;;\n",
           "id,lower,upper,size\n007,-1.00e+00,3E0,4.096000e+03\nb,3,9,8\n",
           "Size\tID\tUPPER\tLower\n4096\t007\t3\t-1\n8\tb\t9\t3\n",
           "My buffers, by size\n\nid, lower, upper, size\n007, -1, +3, 4096.0\n\nb, 3, 9, 8\n",
           "# id,lower,upper,size\n007,-1,3,4096\n# a remark\nb,3,9,8,,\n",
           "# id,size,lower,upper\nid,lower,upper,size\n007,-1,3,4096\nb,3,9,8\n",
           "\"id\",note,lower,upper,size\n\"007\",\"x,\"\"\ny\",-1,3,\"4,096\"\nb,,3,9,8\xC2\xA0\n",
           "id,lower,upper,size\n007,-1,3,4096\nid,lower,upper,size\nb,3,9,8\n",
           "id,lower,upper,size,alignment\n007,-1,3,4096,8\nb,3,9,8,1\n",
       }) {
    CAPTURE(text);
    CHECK(rows_of(text) == "007 -1 3 4096;b 3 9 8;");
  }
  CHECK(rows_of("lower;upper;size\n0;1;1.048.576\n") == "line 2 0 1 1048576;");
  CHECK(rows_of("id,lower,upper,size\n#1,0,1,2\n") == "#1 0 1 2;");
  CHECK(rows_of("id,lower,upper,size\na,0,1,2\nb,0,1,2\nsum,0,1,2").ends_with("sum 0 1 2;"));
}

TEST_CASE("UTF-16 is read in either byte order") {
  for (const bool big_endian : {false, true}) {
    std::string bytes;
    for (const char16_t unit : std::u16string(u"\uFEFFid,lower,upper,size\né\U0001F600,0,1,2")) {
      bytes += static_cast<char>(big_endian ? unit / 256 : unit % 256);
      bytes += static_cast<char>(big_endian ? unit % 256 : unit / 256);
    }
    CHECK(rewritten(bytes) == "\uFEFFid,lower,upper,size,offset\né\U0001F600,0,1,2,70");
  }
}

TEST_CASE("adding offsets changes nothing else") {
  CHECK(rewritten("Title\r\nid;lower;upper;size;note\r\n\"0;7\";0;1;2;x\r\n\r\n1e3;0;1;2\r\n") ==
        "Title\r\nid;lower;upper;size;note;offset\r\n\"0;7\";0;1;2;x;70\r\n\r\n1e3;0;1;2;;71\r\n");
  CHECK(rewritten("id,Offset,lower,upper,size\na,\"70\",0,1,2\nb,,0,1,2\n") ==
        "id,Offset,lower,upper,size\na,70,0,1,2\nb,71,0,1,2\n");
  CHECK(rewritten("id,lower,upper,size\n") == "id,lower,upper,size,offset\n");
  CHECK(test::failure(ErrorKind::bad_argument, [] {
          return BufferCsv("lower,upper,size\n0,1,2").with_offsets({});
        }) == "got 0 offsets for 1 buffers");
}

TEST_CASE("offsets pin their buffers, and gaps are read") {
  const BufferCsv table("id;lower;upper;size;gaps;offset\na;-5;9;8;-3--1  4 - 7;\nb;0;1;8;;16\n");
  REQUIRE(table.pins().size() == 1);
  CHECK((table.pins()[0].buffer == 1 && table.pins()[0].offset == 16));
  std::string gaps;
  for (const auto& [buffer, lower, upper] : table.gaps())
    gaps += detail::join_text(buffer, ' ', lower, ' ', upper, ';');
  CHECK(gaps == "0 -3 -1;0 4 7;");
  CHECK(test::failure(ErrorKind::bad_argument, [&] {
          return table.with_offsets(std::vector<Bytes>{0, 8});
        }).starts_with("b has the offset 16 already"));
  for (const char* gap : {"3", "3-", "3-7@0:4", "7-3", "3-11", "Mar-07"})
    CHECK(refusal_of(std::string("lower,upper,size,gaps\n0,10,8,") + gap)
              .starts_with("line 2: gaps"));
  CHECK(refusal_of("lower,upper,size,offset\n0,1,8,-1").starts_with("line 2: offset -1"));
  CHECK(
      refusal_of("lower,upper,size,offset,alignment\n0,1,8,4,8").starts_with("line 2: alignment"));
}

TEST_CASE("a bad table is refused with its line, its value and the fix") {
  CHECK(refusal_of("") == "has no header; start it with the line id,lower,upper,size");
  CHECK(refusal_of("PK\x03\x04") == "is not text; save it as CSV, in UTF-8");
  CHECK(refusal_of("version https://git-lfs.github.com/spec/v1\n").starts_with("is a Git LFS"));
  CHECK(refusal_of("id;lower;end;size") ==
        "line 1: no column is named upper; the header needs id,lower,upper,size");
  CHECK(refusal_of("lower,upper,size,Size") == "line 1: two columns are named size; rename one");
  CHECK(refusal_of("lower;upper;size\n0;1;4,096") ==
        "line 2: size '4,096' may be thousands or a fraction; write it with digits only");
  CHECK(refusal_of("lower,upper,size,alignment\n0,1,8,8\n0,1,4,1")
            .starts_with("line 2: alignment 8 holds only if it divides every buffer's size"));

  CHECK(refusal_of("id,lower,upper,size\na,0,1,2\nb,1,2,3\nTotal,1,3,5") ==
        "line 4: 'Total' sums the rows above; remove it, or rename it if it is a buffer");

  const auto of_row = [](const char* row) {
    return refusal_of(std::string("id,lower,upper,size\n\"a\nb\",0,1,2\n") + row);
  };
  CHECK(of_row("c,0,1") == "line 4: size is missing; give a whole number, or remove the row");
  CHECK(of_row("c,0,1,1.05E+06") ==
        "line 4: size '1.05E+06' may have been rounded; write it in full, with digits only");
  CHECK(of_row("c,0.5,1,2").starts_with("line 4: lower '0.5' is not a whole number"));
  CHECK(of_row("c,0,1,1.25e1").starts_with("line 4: size '1.25e1' is not a whole number"));
  CHECK(of_row("c,0,1,1.000").starts_with("line 4: size '1.000' may be thousands or a fraction"));
  CHECK(
      of_row("c,0,1,9223372036854775808").ends_with("needs more than 64 bits; use a larger unit"));
  CHECK(of_row("c,0,1,-2").starts_with("line 4: size -2 is negative"));
  CHECK(of_row("c,5,1,2").starts_with("line 4: upper 1 is below lower 5"));
  CHECK(of_row("c,0,1,4,096").starts_with("line 4: '096' lies beyond the header's 4 columns"));
  CHECK(of_row("\"c,0,1,2") == "line 4: a quote is opened and never closed");
  CHECK(of_row("\"a\nb\",0,1,2") ==
        "line 4: id 'a\\x0ab' is also on line 2; give each buffer its own");
}

}  // namespace
}  // namespace fusile

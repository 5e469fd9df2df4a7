#include "switch_file.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "../memory/csv.hpp"
#include "../support/file.hpp"
#include "fusile/compile/detail/spelling.hpp"

namespace fusile::detail {
namespace {

FusionSwitch read_switch(std::string_view name, std::string_view state, SwitchSection section,
                         std::string place) {
  const std::string word = folded_name(state);
  const bool on = word == "on" || word == "true";
  if (!on && word != "off" && word != "false") {
    fail(ErrorKind::bad_file, place, ": ", quoted_value(stripped(name)), " must be on or off, not ",
         quoted_value(stripped(state)));
  }
  return {std::string(stripped(name)), on, section, std::move(place)};
}

std::string_view unquoted(std::string_view text) {
  text = stripped(text);
  const bool quoted = text.size() > 2 && text.front() == text.back() &&
                      (text.front() == '"' || text.front() == '\'');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

std::vector<FusionSwitch> read_switch_lines(std::string_view text, const std::string& file) {
  std::vector<FusionSwitch> switches;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = stripped(text.substr(0, text.find_first_of("#\r\n")));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
    if (line.empty()) continue;
    std::string place = join_text(file, ", line ", number);
    const std::size_t colon = line.find_first_of(":=");
    if (colon == 0 || colon == std::string_view::npos)
      fail(ErrorKind::bad_file, place, ": expected NAME:on or NAME:off, not ", quoted_value(line));
    switches.push_back(read_switch(unquoted(line.substr(0, colon)),
                                   unquoted(line.substr(colon + 1)), SwitchSection::any,
                                   std::move(place)));
  }
  return switches;
}

/// Takes the entries as they are parsed, since a document would keep only the last of two that
/// contradict each other.
class JsonSwitches final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit JsonSwitches(std::string file) : file_(std::move(file)) {}

  std::vector<FusionSwitch> take() { return std::move(switches_); }

  bool start_object(std::size_t /*size*/) override {
    if (keys_.size() == depth) return entry("{");
    keys_.emplace_back();
    return true;
  }
  bool end_object() override {
    keys_.pop_back();
    return true;
  }
  bool key(string_t& name) override {
    keys_.back() = name;
    if (keys_.size() == 1) require_one_of(std::array<std::string_view, 1>{"Switch"});
    if (keys_.size() == 2) require_one_of(sections);
    return true;
  }
  bool string(string_t& text) override { return entry(text); }
  bool boolean(bool on) override { return entry(on ? "true" : "false"); }
  bool null() override { return entry("null"); }
  bool number_integer(number_integer_t number) override { return entry(join_text(number)); }
  bool number_unsigned(number_unsigned_t number) override { return entry(join_text(number)); }
  bool number_float(number_float_t /*number*/, const string_t& text) override {
    return entry(text);
  }
  bool binary(binary_t& /*bytes*/) override { return entry("bytes"); }
  bool start_array(std::size_t /*size*/) override { return entry("["); }
  bool end_array() override { return true; }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();
    fail(ErrorKind::bad_file, file_, ": JSON", printable(message.substr(message.find(']') + 1)));
  }

 private:
  static constexpr std::size_t depth = 3;
  static constexpr std::array<std::string_view, 2> sections{"GraphFusion", "UBFusion"};

  void require_one_of(std::span<const std::string_view> known) const {
    const std::string_view nearest = nearest_name(keys_.back(), known);
    if (folded_name(nearest) == folded_name(keys_.back())) return;
    fail(ErrorKind::bad_file, file_, ": there is no section ", quoted_value(keys_.back()),
         " there; the nearest is ", nearest);
  }

  bool entry(std::string_view state) {
    if (keys_.empty()) fail(ErrorKind::bad_file, file_, ": the JSON must be an object");
    if (keys_.size() != depth)
      fail(ErrorKind::bad_file, file_, ": ", quoted_value(keys_.back()), " must hold an object");
    const bool in_graph = folded_name(keys_[1]) == folded_name(sections[0]);
    switches_.push_back(read_switch(keys_.back(), state,
                                    in_graph ? SwitchSection::graph : SwitchSection::buffer,
                                    join_text(file_, ", in ", sections[in_graph ? 0 : 1])));
    return true;
  }

  std::string file_;
  std::vector<std::string> keys_;
  std::vector<FusionSwitch> switches_;
};

}  // namespace

std::vector<FusionSwitch> read_switch_file(const std::filesystem::path& path) {
  const InputFile input(path);
  if (!input.contents().empty() && !input.foreign_format().empty()) {
    fail_file(path, "not a fusion switch file but ", input.foreign_format());
  }
  std::string text;
  try {
    text = without_utf16(input.contents());
  } catch (const Error& error) {
    fail_file(path, error.what());
  }
  if (text.find('\0') != std::string::npos) fail_file(path, "is not text; save it in UTF-8");
  // These come with pasted or joined text: no-break and zero-width spaces, and byte-order marks.
  for (const std::string_view blank : {"\xC2\xA0", "\xE2\x80\x8B", "\xEF\xBB\xBF"}) {
    for (std::size_t at = text.find(blank); at != std::string::npos; at = text.find(blank, at))
      text.replace(at, blank.size(), blank.size(), ' ');
  }
  const std::string file = printable(path.native());
  // A slash starts one of JSON's comments.
  if (stripped(text).find_first_of("{/") != 0) return read_switch_lines(text, file);
  JsonSwitches reader(file);
  const bool strict = true;
  const bool ignore_comments = true;
  nlohmann::json::sax_parse(text, &reader, nlohmann::json::input_format_t::json, strict,
                            ignore_comments);
  return reader.take();
}

}  // namespace fusile::detail

#include "switch_file.hpp"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "../support/file.hpp"
#include "../support/json.hpp"
#include "../support/typed_text.hpp"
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

const Json::Object& switch_section(const Json::Object::value_type& section,
                                   std::span<const std::string_view> known) {
  const auto& [name, value] = section;
  const std::string_view nearest = nearest_name(name, known);
  if (folded_name(nearest) != folded_name(name)) {
    fail(ErrorKind::bad_file, "there is no section ", quoted_value(name), " there; the nearest is ",
         nearest);
  }
  const auto* members = std::get_if<Json::Object>(&value.value);
  if (members == nullptr) fail(ErrorKind::bad_file, quoted_value(name), " must hold an object");
  return *members;
}

std::vector<FusionSwitch> read_switch_json(std::string_view text, const std::string& file) {
  constexpr std::array<std::string_view, 2> kinds{"GraphFusion", "UBFusion"};
  const auto in_file = [&](const auto& work) -> decltype(auto) {
    return restating(
        [&](const Error& error) { return Error(error.kind(), file + ": " + error.what()); }, work);
  };
  const Json json = in_file([&] { return parse_json(text); });
  const auto* root = std::get_if<Json::Object>(&json.value);
  if (root == nullptr) fail(ErrorKind::bad_file, file, ": the JSON must be an object");
  std::vector<FusionSwitch> switches;
  for (const auto& all : *root) {
    for (const auto& kind :
         in_file([&] { return switch_section(all, std::array<std::string_view, 1>{"Switch"}); })) {
      const bool in_graph = folded_name(kind.first) == folded_name(kinds[0]);
      for (const auto& [name, state] : in_file([&] { return switch_section(kind, kinds); })) {
        const auto* word = std::get_if<std::string>(&state.value);
        switches.push_back(read_switch(name, word != nullptr ? *word : to_text(state),
                                       in_graph ? SwitchSection::graph : SwitchSection::buffer,
                                       join_text(file, ", in ", kinds[in_graph ? 0 : 1])));
      }
    }
  }
  return switches;
}

}  // namespace

std::vector<FusionSwitch> read_switch_file(const std::filesystem::path& path) {
  const std::string text = read_settings(path, "a fusion switch file");
  const std::string file = printable(path.native());
  // A slash starts one of JSON's comments.
  return stripped(text).find_first_of("{/") == 0 ? read_switch_json(text, file)
                                                 : read_switch_lines(text, file);
}

}  // namespace fusile::detail

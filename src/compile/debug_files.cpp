#include "debug_files.hpp"

#include <array>
#include <cctype>

#include "../support/file.hpp"
#include "fusile/graph/dump.hpp"

namespace fusile::detail {
namespace {

std::string json_string(std::string_view name) {
  std::string text = "\"";
  for (const char letter : printable(name)) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
  }
  return text + '"';
}

/// As Ascend's fusion engine writes it: only what matched, and numbers as strings.
std::string fusion_result(const Summary& summary, const pattern::PatternList<Graph>& patterns) {
  std::string rules;
  std::string scopes;
  for (const auto& [name, matched, applied] : summary.patterns) {
    const pattern::PatternInfo* info = patterns.find(name);
    const auto kind = info != nullptr ? info->kind : pattern::PatternKind::rule;
    if (matched == 0 || kind == pattern::PatternKind::stride) continue;
    const bool is_scope = kind == pattern::PatternKind::scope;
    std::string& section = is_scope ? scopes : rules;
    section += join_text(section.empty() ? "" : ",", "\n      ", json_string(name),
                         R"(: {"match_times": ")", matched, R"(", "effect_times": ")", applied,
                         is_scope ? R"(", "repository_hit_times": "0"})" : R"("})");
  }
  return join_text("{\n  \"session_and_graph_id_0_0\": {\n    \"graph_fusion\": {", rules,
                   "\n    },\n    \"ub_fusion\": {", scopes, "\n    }\n  }\n}\n");
}

std::string pattern_counts(const Summary& summary) {
  std::string text;
  for (const auto& [name, matched, applied] : summary.patterns)
    text += join_text(printable(name), ": matched ", matched, ", applied ", applied, '\n');
  return text;
}

std::string tilings(const Program& program) {
  std::string text;
  for (const Task& task : program.tasks()) {
    const Kernel& kernel = *task.kernel;
    std::array<Extents, 3> sizes;
    for (const TileLoop& loop : kernel.program.loops) {
      sizes[0].push_back(loop.extent);
      sizes[1].push_back(loop.block);
      sizes[2].push_back(loop.tile);
    }
    text += join_text(printable(task.name), ": ", kernel.signature, ", key ", kernel.tiling_key,
                      ", extents ", sizes[0], ", block ", sizes[1], ", tile ", sizes[2], ", ",
                      size_text(kernel.program.bytes_used(Memory::ub)), " of UB, ",
                      static_cast<std::int64_t>(task.estimated_cycles), " cycles\n");
  }
  return text;
}

}  // namespace

DebugFiles::DebugFiles(const Compilation& compilation, std::string_view subfolder)
    : compilation_(&compilation), folder_(compilation.options.debug_dir) {
  constexpr std::size_t longest = 200;
  std::string name(subfolder.substr(0, longest));
  for (char& letter : name) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && letter != '=' && letter != ',')
      letter = '_';
  }
  if (!name.empty()) folder_ /= name;
}

void DebugFiles::write_graph(std::string_view stage, const Graph& graph) const {
  if (compilation_->options.debug_level >= 3)
    write(join_text("graph_", stage, ".txt"), to_string(graph));
}

void DebugFiles::write_order(const Timetable& timetable) const {
  if (compilation_->options.debug_level >= 3) write("graph_4_grouped.txt", to_string(timetable));
}

void DebugFiles::write_plan(const Program& program) const {
  const int level = compilation_->options.debug_level;
  if (level >= 1) {
    write("fusion_result.json", fusion_result(program.summary(), compilation_->patterns));
    write("patterns.txt", pattern_counts(program.summary()));
    write("tasks.txt", to_string(program));
  }
  if (level >= 2) write("tilings.txt", tilings(program));
}

void DebugFiles::write(std::string_view name, const std::string& text) const {
  std::error_code error;
  if (!folder_.empty()) create_directories(folder_, error);
  if (error) fail_file(folder_, "the debug folder cannot be made: ", error.message());
  OutputFile file(folder_ / name);
  file.write(text);
  file.commit();
}

}  // namespace fusile::detail

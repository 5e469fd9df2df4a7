#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "fusile/compile/stages.hpp"

namespace fusile::detail {

/// Writes what the debug level asks for. A file that cannot be written is an error.
class DebugFiles {
 public:
  /// `subfolder` may be any text; it is made fit for a name.
  explicit DebugFiles(const Compilation& compilation, std::string_view subfolder = {});

  void write_graph(std::string_view stage, const Graph& graph) const;
  void write_order(const Timetable& timetable) const;
  void write_plan(const Program& program) const;

 private:
  void write(std::string_view name, const std::string& text) const;

  const Compilation* compilation_;
  std::filesystem::path folder_;
};

}  // namespace fusile::detail

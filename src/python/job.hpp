#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "../driver/model.hpp"
#include "fusile/compile/sweep.hpp"

namespace fusile::python {

/// Names and values for `driver::set`.
using Words = std::vector<std::pair<std::string, std::string>>;

/// A model or a program, and what Python's keywords ask of it. No member needs the GIL.
struct Job {
  Job(const Words& words, Bindings given, const driver::WarningHandler& on_warning);

  void open(const std::filesystem::path& path);
  void open(const onnx::MemoryFile& file);

  /// Throws if it is a program.
  [[nodiscard]] const onnx::Model& model() const;
  [[nodiscard]] driver::LoadedModel loaded() const;
  /// Throws unless its shapes are static.
  [[nodiscard]] driver::LoadedModel sized() const;
  [[nodiscard]] CachedProgram compile() const;

  // These give JSON.
  [[nodiscard]] std::string targets() const;
  [[nodiscard]] std::string placements() const;
  [[nodiscard]] std::string explain(const std::optional<std::string>& pattern,
                                    const std::optional<std::string>& node) const;
  /// The points, and the page.
  [[nodiscard]] std::pair<std::string, std::string> sweep(
      const std::vector<std::pair<std::string, std::vector<std::string>>>& varied) const;

  driver::Request request;
  driver::Settings settings;
  Bindings bindings;
  std::string title = "model";
  std::optional<onnx::Model> opened;
  std::optional<Program> program;
};

}  // namespace fusile::python

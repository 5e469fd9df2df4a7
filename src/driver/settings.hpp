#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/backend/cpu/executor.hpp"
#include "fusile/compile/cache.hpp"
#include "fusile/compile/generic.hpp"
#include "fusile/compile/plugin.hpp"
#include "request.hpp"

namespace fusile::driver {

inline constexpr std::string_view reference_target = "reference";

using WarningHandler = decltype(CompileOptions::on_warning);

/// The shipped chips, and those of plug-ins.
[[nodiscard]] std::vector<Target> chips_with(const Extensions& extensions);

/// One of `chips` by its name, or else the chip in a file or a text of JSON.
[[nodiscard]] Target find_target(const std::string& name, std::span<const Target> chips);

/// Null unless a plug-in has a backend for the target.
[[nodiscard]] BackendFactory backend_for(const Target& target,
                                         const decltype(Extensions::backends)& backends);

/// Opens a program's file. One for one of `chips` gets that chip's runner.
[[nodiscard]] Program open_program(const std::filesystem::path& path, const OpSet& ops,
                                   std::span<const Target> chips);

/// Tells the cache that a plug-in's code may decide the plan, if it has chips.
[[nodiscard]] detail::ChipCode chip_code_of(const Extensions& extensions);

/// What a request asks of the library, checked before any model is read.
struct Settings {
  /// The request's plug-ins add to the `extensions`.
  Settings(const Request& request, WarningHandler on_warning, Extensions extensions = {});

  /// The target, patterns and options. Throws on `reference`, which has none.
  [[nodiscard]] const Compilation& compilation() const;
  [[nodiscard]] ShapeRanges shapes() const { return {.dims = ranges, .carry = carry}; }
  [[nodiscard]] bool is_generic() const { return !ranges.empty() || !carry.empty(); }
  [[nodiscard]] bool is_cached() const {
    return options.cache_mode != CacheMode::off && !options.cache_dir.empty();
  }
  /// `executor`, with a plug-in's backend if the chip has one.
  [[nodiscard]] RunOptions executor_for(const Target& chip) const;
  [[nodiscard]] bool plans() const { return target != reference_target; }

  /// The same, or on `reference`, those of `cpu`.
  [[nodiscard]] const Compilation& nearest_compilation() const { return *chosen_; }

  std::string target;         ///< As it was given.
  std::vector<Target> chips;  ///< The shipped ones, and those of plug-ins.
  detail::ChipCode chip_code = nullptr;
  pattern::PatternList<Graph> own_patterns;
  decltype(Extensions::backends) backends;
  CompileOptions options;
  OpSet ops;
  std::vector<DimRange> ranges;
  std::vector<std::pair<std::string, std::string>> carry;
  cpu::ExecutorOptions executor;

 private:
  std::optional<Compilation> chosen_;
};

}  // namespace fusile::driver

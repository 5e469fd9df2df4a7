#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arguments.hpp"
#include "fusile/backend/cpu/executor.hpp"
#include "fusile/compile/cache.hpp"
#include "fusile/compile/generic.hpp"
#include "fusile/compile/plugin.hpp"

namespace fusile::cli {

inline constexpr std::string_view reference_target = "reference";

/// What the flags ask of the library, checked before any model is read.
struct Settings {
  explicit Settings(const Arguments& arguments);

  /// The target, patterns and options. Throws on `reference`, which has none.
  [[nodiscard]] const Compilation& compilation() const;
  [[nodiscard]] ShapeRanges shapes() const { return {.dims = ranges, .carry = carry}; }
  [[nodiscard]] bool plans() const { return target != reference_target; }

  /// The same, or on `reference`, those of `cpu`.
  [[nodiscard]] const Compilation& nearest_compilation() const { return *chosen_; }

  std::string target;         ///< As it was given.
  std::vector<Target> chips;  ///< The shipped ones, and those of plug-ins.
  /// Tells the cache that a plug-in's code may decide the plan.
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

}  // namespace fusile::cli

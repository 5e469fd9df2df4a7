#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arguments.hpp"
#include "fusile/backend/cpu/executor.hpp"
#include "fusile/compile/generic.hpp"
#include "fusile/graph/op_set.hpp"

namespace fusile::cli {

inline constexpr std::string_view reference_target = "reference";

/// What the flags ask of the library, checked before any model is read.
struct Settings {
  explicit Settings(const Arguments& arguments);

  /// The target, patterns and options. Throws on `reference`, which has none.
  [[nodiscard]] const detail::Compilation& compilation() const;
  [[nodiscard]] bool plans() const { return target != reference_target; }

  std::string target;
  CompileOptions options;
  OpSet ops;
  std::vector<DimRange> ranges;
  cpu::ExecutorOptions executor;

 private:
  std::optional<detail::Compilation> chosen_;
};

}  // namespace fusile::cli

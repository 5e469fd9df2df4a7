#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fusile/graph/bind.hpp"
#include "fusile/pattern/pattern_set.hpp"
#include "fusile/tiling/tiler.hpp"

namespace fusile {

struct CompileOptions {
  /// Must make every shape static.
  Bindings bindings;
  bool fusion = true;  ///< `Rule` and `Scope` patterns.
  bool l2 = true;      ///< Keeping tensors in L2, and the `Stride` patterns that serve it.
  /// Adds the training rules to the built-in ones, and makes each input `X` that has an output
  /// `new_X` a variable, updated in place.
  bool training = false;
  /// Names of patterns to leave out. An unknown one is an error.
  std::vector<std::string> disabled;
  /// What-if overrides of the traits.
  std::optional<int> cores;
  std::optional<Bytes> ub_size;
  std::optional<Bytes> l2_size;
  /// These come before the chip's specialisations of `Tiler`.
  TilerRegistry tilers;
};

/// The built-in rules, scopes and strides, compiled once. Extend them with `+`.
[[nodiscard]] pattern::PatternList<Graph> builtin_patterns(bool training = false);

}  // namespace fusile

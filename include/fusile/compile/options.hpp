#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/compile/option_table.hpp"
#include "fusile/graph/bind.hpp"
#include "fusile/pattern/pattern_set.hpp"
#include "fusile/tiling/tiler.hpp"

namespace fusile {

/// Which float32 values become 16 bits wide. The graph's inputs and outputs keep their types, and
/// sums accumulate in float32, in every mode.
enum class Precision : std::uint8_t {
  keep,
  force_fp16,          ///< All of them.
  allow_fp32_to_fp16,  ///< Those of matrix operators, and of any that the target has only narrow.
  allow_fp32_to_bf16,
  mixed_fp16,  ///< Those of matrix operators, and of what follows, up to a sensitive operator.
  mixed_bf16,
};

enum class Implementation : std::uint8_t { high_performance, high_precision };

enum class Planning : std::uint8_t {
  thorough,
  quick,  ///< Slices no kernels for L2, and takes the first packing of the arena.
};

enum class CacheMode : std::uint8_t {
  off,
  on,
  force,  ///< Ignores what is there, and replaces it.
};

class TuningRecords;
struct Draft;
struct Grouping;
struct Timetable;

/// Your own work between two stages. Each may be empty; "fusile/compile/stages.hpp" has the types.
struct Passes {
  std::function<void(Draft&)> after_rewrite;
  std::function<void(Draft&)> after_legalize;
  std::function<void(Grouping&)> after_group;
  std::function<void(Timetable&)> after_order;
  std::function<void(const Timetable&)> after_tile;
  /// Told of each rule as it applies, and of its root's name.
  std::function<void(std::string_view rule, std::string_view root)> on_rule;

  [[nodiscard]] bool empty() const {
    return !after_rewrite && !after_legalize && !after_group && !after_order && !after_tile &&
           !on_rule;
  }
};

struct CompileOptions {
  /// Must make every shape static, unless the program is shape-generic.
  Bindings bindings;
  bool fusion = true;  ///< `Rule` and `Scope` patterns.
  bool l2 = true;      ///< Keeping tensors in L2, and the `Stride` patterns that serve it.
  /// Adds the training rules to the built-in ones, and makes each input `X` that has an output
  /// `new_X` a variable, updated in place.
  bool training = false;
  /// Names of patterns to leave out. An unknown one is an error.
  std::vector<std::string> disabled;
  /// Switches patterns off too: `NAME:off` lines, or Ascend's JSON.
  std::filesystem::path fusion_switch_file;
  /// What-if overrides of the traits.
  std::optional<int> cores;
  std::optional<Bytes> ub_size;
  std::optional<Bytes> l2_size;
  /// These come before the chip's specialisations of `Tiler`.
  TilerRegistry tilers;

  Precision precision = Precision::keep;
  /// Operator types that stay float32 in any mode.
  std::vector<std::string> wide_operators;
  Implementation implementation = Implementation::high_performance;
  /// The operator types that `implementation` is for; if empty, all.
  std::vector<std::string> implementation_operators;

  Planning planning = Planning::thorough;
  /// Tries other tilings than the tiler's: by their time on the CPU, and by the cost model
  /// elsewhere.
  bool auto_tune = false;
  /// Keeps the winners from one compilation to the next. The cache folder does so too.
  std::shared_ptr<TuningRecords> tuning_records;

  /// 1 writes pattern counts and tasks to `debug_dir`, 2 tilings too, 3 the graph after each stage.
  int debug_level = 0;
  std::filesystem::path debug_dir = "fusile_debug";

  /// `compile_cached` keeps programs there, and auto-tuning its winners.
  CacheMode cache_mode = CacheMode::on;
  std::filesystem::path cache_dir;  ///< Without one, nothing is kept.
  Bytes cache_size = 4_GiB;
  /// Your name for whatever else plans depend on and the cache cannot see, such as `tilers`.
  std::string cache_tag;

  /// Told of trouble that does not stop the work, such as a cache that cannot be written.
  std::function<void(std::string_view message)> on_warning;

  Objective objective = Objective::traffic;

  Passes passes;
};

/// Sets an option of `option_table()` from text. Letter case, `_` and `-` do not matter in the name
/// or in a value that is a choice, and Ascend's spellings are taken too. A list is replaced whole.
/// Throws `bad_argument`, with the nearest name or value that is known, and then changes nothing.
void set_option(CompileOptions& options, std::string_view name, std::string_view value);

/// The text that would set the option to its present value.
[[nodiscard]] std::string get_option(const CompileOptions& options, std::string_view name);

/// The built-in rules, scopes and strides, compiled once. Extend them with `+`.
[[nodiscard]] pattern::PatternList<Graph> builtin_patterns();
/// Those, and the rules for backward passes and optimisers.
[[nodiscard]] pattern::PatternList<Graph> builtin_training_patterns();

}  // namespace fusile

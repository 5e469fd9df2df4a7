#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusile/compile/compile.hpp"
#include "fusile/program/flow.hpp"

namespace fusile {

/// Reads "sequence=1..512", "sequence=8.." or "sequence=128". Ascend's `~` may stand for `..`.
[[nodiscard]] DimRange parse_dim_range(std::string_view text);

struct ShapeRanges {
  /// A dimension that is neither here nor bound by the options takes any size.
  std::vector<DimRange> dims;
  /// How many shapes keep their plans. The one unused for longest makes way.
  std::size_t remembered = 32;
  /// Outputs, each with the input that it becomes in a session's next run. They are not returned.
  std::vector<std::pair<std::string, std::string>> carry;
};

/// A graph that is rewritten and grouped once, and then tiled and placed for each shape that comes.
/// Copies share their plans, and any threads may use them at once.
class GenericProgram {
 public:
  /// `compile_generic` is the way to make one.
  GenericProgram(const Graph& graph, const ShapeRanges& ranges, Compilation compilation);

  /// The program for these dimensions, shapes or inputs. Those of all shapes share their weights.
  /// Throws `bad_argument` if a dimension is unbound or outside its range.
  [[nodiscard]] Program specialize(const Bindings& bindings) const;

  /// One program for all the shapes, with a flow, which a `Session` runs and a file can hold.
  [[nodiscard]] Program program() const;
  /// Whether the graph has branches, loops, sizes that the data decides, or carried outputs. A
  /// `GenericSession` then runs `program()`.
  [[nodiscard]] bool needs_flow() const;

  [[nodiscard]] const Target& target() const;
  /// The rewritten graph, which has the symbolic types of the inputs and outputs.
  [[nodiscard]] const Graph& graph() const;
  /// With a range for every symbol of the inputs.
  [[nodiscard]] const ShapeRanges& ranges() const;
  /// How many plans are held now.
  [[nodiscard]] std::size_t remembered() const;

 private:
  friend class GenericSession;
  struct State;

  /// Checks `bindings`, and gives a text that is equal for those that share a program.
  [[nodiscard]] std::string key_of(const Bindings& bindings) const;

  std::shared_ptr<State> state_;
};

template <Hardware Chip>
[[nodiscard]] GenericProgram compile_generic(const Graph& graph,
                                             const pattern::PatternList<Graph>& patterns,
                                             const ShapeRanges& ranges,
                                             const CompileOptions& options = {}) {
  return {graph, ranges, compilation_for<Chip>(patterns, options)};
}

/// With the built-in patterns.
template <Hardware Chip>
[[nodiscard]] GenericProgram compile_generic(const Graph& graph, const ShapeRanges& ranges,
                                             const CompileOptions& options = {}) {
  return compile_generic<Chip>(graph, detail::default_patterns(options), ranges, options);
}

/// For a shipped target, by name.
[[nodiscard]] inline GenericProgram compile_generic(std::string_view target, const Graph& graph,
                                                    const ShapeRanges& ranges,
                                                    const CompileOptions& options = {}) {
  return {graph, ranges, detail::builtin_compilation(target, options)};
}

[[nodiscard]] inline GenericProgram compile_generic(std::string_view target, const Graph& graph,
                                                    const pattern::PatternList<Graph>& patterns,
                                                    const ShapeRanges& ranges,
                                                    const CompileOptions& options = {}) {
  return {graph, ranges, detail::builtin_compilation(target, patterns, options)};
}

/// A program from a file, able again to plan its open regions as their shapes come. Any other is
/// given back as it is.
[[nodiscard]] Program with_planner(const Program& program);
/// For a chip that has functions or tilers of your own, or for your own patterns.
[[nodiscard]] Program with_planner(const Program& program, const Target& target,
                                   const pattern::PatternList<Graph>& patterns);

/// A flow whose open regions are planned for these sizes, and for usual ones where none is given.
/// Its summary is for them, and a file keeps those plans. Any other program is given back as it is.
[[nodiscard]] Program planned_at(const Program& program, const DimValues& sizes);

namespace detail {

[[nodiscard]] Program with_planner(const Program& program, const Compilation& compilation);

/// What `GenericProgram::program` gives.
[[nodiscard]] Program plan_ranges(const Graph& graph, const ShapeRanges& ranges,
                                  const Compilation& compilation);

/// The graph at the first `usual_sizes` that make all its shapes static, if any do.
[[nodiscard]] std::optional<Graph> at_usual_sizes(const Graph& graph);

/// If the graph needs a flow: one without, that has its bodies and all that lies between its cuts
/// side by side. What passes between them is an output and an input.
[[nodiscard]] std::optional<Graph> side_by_side(const Graph& bound, const Compilation& compilation);

/// Sizes within `ranges` that models tend to be made for, the likeliest first.
[[nodiscard]] std::vector<DimValues> usual_sizes(const Graph& graph,
                                                 std::span<const DimRange> ranges = {});

}  // namespace detail
}  // namespace fusile

#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/compile/compile.hpp"

namespace fusile {

/// The sizes that a symbolic dimension may take, both ends included.
struct DimRange {
  static constexpr std::int64_t unbounded = std::numeric_limits<std::int64_t>::max();

  std::string name;
  std::int64_t least = 1;
  std::int64_t most = unbounded;
};

/// Reads "sequence=1..512", "sequence=8.." or "sequence=128". Ascend's `~` may stand for `..`.
[[nodiscard]] DimRange parse_dim_range(std::string_view text);
[[nodiscard]] std::string to_string(const DimRange& range);

struct ShapeRanges {
  /// A dimension that is neither here nor bound by the options takes any size from 1.
  std::vector<DimRange> dims;
  /// How many shapes keep their plans. The one unused for longest makes way.
  std::size_t remembered = 32;
};

/// A graph that is rewritten and grouped once, and then tiled and placed for each shape that comes.
/// Copies share their plans, and any threads may use them at once.
class GenericProgram {
 public:
  /// `compile_generic` is the way to make one.
  GenericProgram(const Graph& graph, const ShapeRanges& ranges, detail::Compilation compilation);

  /// The program for these dimensions, shapes or inputs. Those of all shapes share their weights.
  /// Throws `bad_argument` if a dimension is unbound or outside its range.
  [[nodiscard]] Program specialize(const Bindings& bindings) const;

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
  return {graph, ranges, detail::compilation_for<Chip>(patterns, options)};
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

namespace detail {

/// Sizes within `ranges` that models tend to be made for, the likeliest first.
[[nodiscard]] std::vector<DimValues> usual_sizes(const Graph& graph,
                                                 std::span<const DimRange> ranges = {});

}  // namespace detail
}  // namespace fusile

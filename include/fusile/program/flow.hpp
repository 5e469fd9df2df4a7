#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fusile/graph/bind.hpp"
#include "fusile/program/program.hpp"

namespace fusile {

/// The sizes that a symbolic dimension may take, both ends included.
struct DimRange {
  static constexpr std::int64_t unbounded = std::numeric_limits<std::int64_t>::max();

  std::string name;
  std::int64_t least = 1;
  std::int64_t most = unbounded;
};

[[nodiscard]] std::string to_string(const DimRange& range);

/// What stays outside the tiles: branches, loops, sizes that only a run tells, and variables that
/// grow. Statements join regions through numbered values, which are dense tensors. The program's
/// inputs are the first values, and the statements' results follow in order.
struct Flow {
  struct Region {
    enum class Kind : std::uint8_t {
      planned,  ///< `program`, which for a branch or a body may have a flow of its own.
      open,     ///< `graph`, which `plan` tiles and places for each set of shapes that comes.
      host,     ///< `graph`, by its operators' reference arithmetic.
    };

    Kind kind = Kind::planned;
    /// Of an open region, its plan at usual sizes, which is only for figures and may be absent.
    std::optional<Program> program;
    std::shared_ptr<const Graph> graph;
    /// Empty in a program that is read from a file, until `with_planner` fills it in.
    std::function<Program(const Bindings&)> plan;
  };

  struct Statement {
    enum class Kind : std::uint8_t {
      run,     ///< Its region, on the operands.
      branch,  ///< Its first region if the first operand is true, or else its second, on the rest.
      loop,    ///< Its region again and again, with the operands and results of ONNX's Loop.
      /// Writes the second operand after the end of the first, which is a variable that grows.
      /// Gives all the room that the variable has, which is zeros after that.
      append,
    };

    Kind kind = Kind::run;
    std::string name;
    std::vector<std::size_t> regions;
    std::vector<std::size_t> operands;
    std::size_t result_count = 0;
    std::size_t carried = 0;  ///< How many of a loop's values pass from step to step.
  };

  /// An input that keeps a value from one run to the next.
  struct Variable {
    /// The room of a variable that grows is a multiple of this many rows.
    static constexpr std::int64_t granule = 64;

    std::size_t input = 0;
    std::size_t next = 0;             ///< The value that it takes.
    std::optional<std::size_t> axis;  ///< Along which it grows in place, if it does.
  };

  /// What open regions are planned with, as `set_option` takes it.
  struct Option {
    std::string name;
    std::string text;
  };

  /// With their symbols. One that no input has is a size that the data decides.
  std::vector<TensorType> input_types;
  std::vector<TensorType> output_types;
  std::vector<DimRange> ranges;
  std::vector<Region> regions;
  std::vector<Statement> statements;
  std::vector<std::size_t> outputs;
  std::vector<Variable> variables;
  std::vector<Option> options;
};

/// The programs of tasks that `program` is made of, in order: itself, if it has no flow. An open
/// region gives its plan at usual sizes.
[[nodiscard]] std::vector<Program> regions_of(const Program& program);

namespace detail {

/// Of a region's inputs, and of its outputs.
[[nodiscard]] std::pair<std::vector<TensorType>, std::vector<TensorType>> port_types(
    const Flow::Region& region);

/// The sizes that inputs of these shapes give a flow's symbols. Throws if they do not suit it.
[[nodiscard]] DimValues solve_flow_dims(const Program& program, const Bindings& bindings);

/// Throws unless `size` is within the range.
void require_within(const DimRange& range, std::int64_t size);
}  // namespace detail

}  // namespace fusile

#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusile/program/task.hpp"

// What a chip demands of a step. The planner meets these demands, and the simulator checks them.
namespace fusile::detail {

/// For each axis of an operand, the axis of the step's first result that it runs along, or -1.
[[nodiscard]] SmallVector<int, 6> result_axes(const Step& step, std::size_t operand,
                                              std::span<const Buffer> buffers);

/// The same by an index map, for `Step::alignment`.
[[nodiscard]] std::vector<Step::Alignment> alignment_of(const IndexMap& map);

/// The memory from which a product reads its first or its second factor.
[[nodiscard]] constexpr Memory factor_memory(const Target& target, bool second) {
  if (second && target.weight_buffer_size > 0) return Memory::weight_buffer;
  return target.l1_size > 0 ? Memory::l1 : Memory::ub;
}

/// The type in which the chip sums a product that gives `result`; none if it has no fit one.
[[nodiscard]] DType sum_dtype(DType result, const Target& target);

/// The types of a node's data: its results, its first operand and a product's second factor.
using DataTypes = SmallVector<DType, 4>;

[[nodiscard]] bool is_listed(std::span<const SupportedOperator> list, const OpKey& op,
                             const DataTypes& dtypes);

/// Why the chip's lists of operators and types rule a step out; empty if they do not.
[[nodiscard]] std::string missing_capability(const OpSchema& op, const DataTypes& dtypes,
                                             const Target& target);

/// Whether a buffer that is loaded holds just one number, or one for each channel. A chip that
/// streams keeps those in its units' registers and tables.
[[nodiscard]] inline bool is_parameter_table(const Buffer& buffer) {
  return std::count_if(buffer.whole.begin(), buffer.whole.end(),
                       [](std::int64_t extent) { return extent > 1; }) <= 1;
}

struct LayoutDemand {
  std::size_t buffer = 0;
  Layout layout;
  AxisBlocks blocks;
  /// These will do too. A depthwise filter has one input channel, and need not pad it to a block.
  AxisBlocks fewest_blocks;
};

/// For any tensor of this rank, if the chip names a layout for feature maps and it has their axes.
[[nodiscard]] std::optional<LayoutDemand> feature_map_demand(std::size_t rank,
                                                             const Layouts& layouts);

/// For the step's first result, and then for its factors.
[[nodiscard]] std::vector<LayoutDemand> layout_demands(const Step& step,
                                                       std::span<const Buffer> buffers,
                                                       const Layouts& layouts);

/// Whether an argument has that order and those blocks. It may be part of a larger tensor.
[[nodiscard]] bool lies_as(const Argument& argument, const Layout& layout,
                           const AxisBlocks& blocks);

}  // namespace fusile::detail

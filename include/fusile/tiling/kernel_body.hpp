#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusile/graph/graph.hpp"
#include "fusile/legalize/layout.hpp"
#include "fusile/program/task.hpp"
#include "fusile/tiling/problem.hpp"

namespace fusile::detail {

/// A kernel before it is tiled: its axes, and its steps on buffers that follow them. It names no
/// node or value, but only positions among a scope's members, so that like scopes can share it.
struct KernelBody {
  struct Transfer {
    std::size_t buffer = 0;
    bool written = false;
    std::size_t member = 0;
    std::size_t index = 0;  ///< Among that member's results if it is written, else its operands.

    /// @pre the body is not a copy
    [[nodiscard]] ValueId value(const Graph& graph, std::span<const NodeId> members) const {
      return written ? graph.result(members[member], index) : graph.operand(members[member], index);
    }
  };

  KernelKind kind = KernelKind::vector;
  /// The result's axes, then the reductions.
  std::vector<TilingProblem::Axis> axes;
  /// One has a layout if the chip demands it, of the buffer and of its argument alike.
  std::vector<Buffer> buffers;
  /// For each buffer, the one whose room it takes: itself, or one that is dead by then.
  std::vector<std::size_t> rooms;
  std::vector<Step> steps;
  /// One for each argument, those read first.
  std::vector<Transfer> transfers;
  /// Each follows whatever fills its source.
  std::vector<Move> moves;
  /// The step that decides the axes: the one that is not elementwise, if there is one.
  std::optional<std::size_t> anchor;
  std::size_t root = 0;  ///< The anchor, or else the step with the largest result.
  std::string fallback_reason;

  [[nodiscard]] Box all() const {
    Box box{Extents(axes.size(), 0), {}};
    for (const auto& axis : axes) box.extents.push_back(axis.extent);
    return box;
  }

  /// For each step, whether it reads the anchor's results, however indirectly.
  [[nodiscard]] std::vector<bool> follows_anchor() const;
};

using SharedBody = std::shared_ptr<const KernelBody>;

/// One kernel for `members`, given producers first, if their index maps line up.
[[nodiscard]] std::optional<KernelBody> fused_body(const Graph& graph,
                                                   std::span<const NodeId> members,
                                                   const Target& target);

/// A node run whole: by the backend's library, on the device's CPU or, failing those, on the host.
[[nodiscard]] KernelBody untiled_body(const Graph& graph, NodeId node, const Target& target);

[[nodiscard]] KernelBody copy_body(DType dtype, const Extents& extents);

/// Puts a product's factors and sums in their memories, gives buffers the layouts that the chip
/// demands, and stages each tile that no single transfer can move. False if one has no way to go.
bool fit_to_chip(KernelBody& body, const Target& target);

/// The tiling problem of running `extents` of the body's axes, on arguments laid out as `layouts`.
[[nodiscard]] TilingProblem problem_of(const KernelBody& body, const Extents& extents,
                                       std::span<const Layout> layouts, const Target& target);

/// All of the body, for questions that no layout changes: room and arithmetic.
[[nodiscard]] TilingProblem row_major_problem(const KernelBody& body, const Target& target);

/// How many of a problem's axes are the result's.
[[nodiscard]] inline std::size_t result_rank(const TilingProblem& problem) {
  return static_cast<std::size_t>(std::count_if(problem.axes.begin(), problem.axes.end(),
                                                [](const auto& axis) { return !axis.reduction; }));
}

/// Gives each buffer its room, and puts each load and step in the outermost loop that it can.
[[nodiscard]] TileProgram lower(const KernelBody& body, const TilingProblem& problem,
                                const Tiling& tiling, std::span<const Layout> layouts,
                                const Target& target);

[[nodiscard]] inline bool limits_descriptors(const DmaLimits& dma) {
  return dma != DmaLimits{.descriptor_cycles = dma.descriptor_cycles};
}

/// Cuts each transfer of a task into descriptors that the DMA engine can take.
void limit_descriptors(TileProgram& program, const Task& task, const DmaLimits& dma);

/// Orders the load, compute and store queues wherever they share a buffer.
void add_waits(TileProgram& program);

/// The bytes that a task's transfers move, for each of its arguments.
[[nodiscard]] std::vector<Bytes> transfer_bytes(const TileProgram& program, const Extents& origin);

}  // namespace fusile::detail

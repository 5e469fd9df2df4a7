#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "fusile/graph/graph.hpp"
#include "fusile/legalize/layout.hpp"
#include "fusile/program/task.hpp"
#include "fusile/tiling/problem.hpp"

namespace fusile::detail {

/// Whether an operator makes a matrix of scores on its way, as a rotary embedding does not.
[[nodiscard]] inline bool scores_keys(const OpSchema& op) {
  return op.op_class == OpClass::attention && op.find_attribute("scale") != nullptr;
}

[[nodiscard]] inline bool multiplies_matrices(const OpSchema& op) {
  return op.op_class == OpClass::contraction || scores_keys(op);
}

/// A kernel before it is tiled: its axes, and its steps on buffers that follow them.
struct KernelBody {
  struct Transfer {
    std::size_t buffer = 0;
    bool written = false;
    ValueId value = ValueId::none;  ///< None in a copy.
  };

  KernelKind kind = KernelKind::vector;
  /// The result's axes, then the reductions.
  std::vector<TilingProblem::Axis> axes;
  std::vector<Buffer> buffers;
  /// For each buffer, the one whose room it takes: itself, or one that is dead by then.
  std::vector<std::size_t> rooms;
  std::vector<Step> steps;
  /// One for each argument, those read first.
  std::vector<Transfer> transfers;
  /// The step that decides the axes: the one that is not elementwise, if there is one.
  std::optional<std::size_t> anchor;
  NodeId anchor_node = NodeId::none;

  [[nodiscard]] Box all() const {
    Box box{Extents(axes.size(), 0), {}};
    for (const auto& axis : axes) box.extents.push_back(axis.extent);
    return box;
  }

  /// For each step, whether it reads the anchor's results, however indirectly.
  [[nodiscard]] std::vector<bool> follows_anchor() const;
};

/// One kernel for `members`, given producers first, if their index maps line up.
[[nodiscard]] std::optional<KernelBody> fused_body(const Graph& graph,
                                                   std::span<const NodeId> members,
                                                   const Target& target);

/// A node run whole on the device's CPU or, failing that, on the host.
[[nodiscard]] KernelBody untiled_body(const Graph& graph, NodeId node, const Target& target);

[[nodiscard]] KernelBody copy_body(DType dtype, const Extents& extents);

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
                                const Tiling& tiling, const Target& target);

/// The bytes that a task's transfers move, for each of its arguments.
[[nodiscard]] std::vector<Bytes> transfer_bytes(const TileProgram& program, const Extents& origin);

}  // namespace fusile::detail

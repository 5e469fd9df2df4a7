#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <optional>
#include <utility>

#include "fusile/tiling/search.hpp"

// The built-in tilers. Each tells the search what its kind of kernel prefers; halos, tails and
// broadcasts are already in the problem. They serve static shapes at compile time too.
namespace fusile {
namespace detail {

constexpr void prefer_multiples(TilingProblem::Axis& axis, std::int64_t granule) {
  axis.granule = std::lcm(axis.granule, std::max<std::int64_t>(granule, 1));
}

constexpr void require_multiples(TilingProblem::Axis& axis, std::int64_t multiple) {
  axis.multiple = std::lcm(axis.multiple, multiple);
  prefer_multiples(axis, multiple);
}

}  // namespace detail

/// Elementwise, broadcast, pooling, normalisation, gather and data movement: rows of whole vectors.
constexpr std::optional<Tiling> tile_vectors(const TilingProblem& given, const Target& target) {
  TilingProblem problem = given;
  Bytes narrowest = 8;
  for (const auto& operand : problem.operands) {
    narrowest = std::min(narrowest, operand.element_size);
  }
  const std::int64_t vector = target.ub_alignment / narrowest;
  for (auto axis = problem.order.rbegin(); axis != problem.order.rend(); ++axis) {
    if (problem.axes[*axis].extent == 1) continue;
    detail::prefer_multiples(problem.axes[*axis], vector);
    if (!problem.axes[*axis].reduction) break;
  }
  if (!detail::core_policy(target).bounded &&
      !fits(problem, smallest_tiling(problem, target), target)) {
    // Whole vectors along several reduced axes can outgrow a cache. Only rows need them.
    problem = given;
    for (const auto& operand : problem.operands) {
      const auto row = std::find_if(operand.axes.rbegin(), operand.axes.rend(),
                                    [](const auto& axis) { return axis.extent > 1; });
      if (row != operand.axes.rend() && detail::is_window(row->access))
        detail::prefer_multiples(problem.axes[row->access.axis], vector);
    }
  }
  return search_tiling(problem, target);
}

/// A reduction that is a plain sum: where the chip can add atomically, cores may share it.
constexpr std::optional<Tiling> tile_sum(const TilingProblem& given, const Target& target) {
  TilingProblem problem = given;
  problem.summable = target.atomic_add;
  if (problem.summable) problem.team_axis.reset();
  return tile_vectors(problem, target);
}

/// Matrix products, convolutions and attention: whole blocks of the matrix unit, whose rows run
/// along the axis `rows` and whose columns along `columns`.
constexpr std::optional<Tiling> tile_matrices(const TilingProblem& given, std::size_t rows,
                                              std::size_t columns, const Target& target) {
  TilingProblem problem = given;
  detail::prefer_multiples(problem.axes[rows], target.matrix_block.m);
  detail::prefer_multiples(problem.axes[columns], target.matrix_block.n);
  for (auto& axis : problem.axes) {
    if (axis.reduction) detail::prefer_multiples(axis, target.matrix_block.k);
  }
  return search_tiling(problem, target);
}

}  // namespace fusile

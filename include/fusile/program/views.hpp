#pragma once

#include <concepts>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/iota.hpp>
#include <range/v3/view/transform.hpp>
#include <variant>

#include "fusile/program/task.hpp"

// Lazy ranges over what a program holds. Each refers to what it is made from.
namespace fusile {

template <class T>
concept InstructionKind = requires(const T& one) { Instruction(one); };

/// The instructions of one kind, such as `instructions<Load>(program)`, each once.
template <InstructionKind Kind>
[[nodiscard]] auto instructions(const TileProgram& program) {
  return program.body | ranges::views::filter([](const Instruction& one) {
           return std::holds_alternative<Kind>(one);
         }) |
         ranges::views::transform(
             [](const Instruction& one) -> const Kind& { return std::get<Kind>(one); });
}

/// A step for each operator of a kernel, in order: the phase that makes its results.
[[nodiscard]] inline auto steps(const Kernel& kernel) {
  return instructions<Step>(kernel.program) | ranges::views::filter(&Step::makes_results);
}

/// The positions of the loops that each block of a task takes.
[[nodiscard]] inline auto blocks(const Task& task) {
  return ranges::views::iota(std::int64_t{0}, task.block_count()) |
         ranges::views::transform([&task](std::int64_t index) {
           return task.kernel->program.block(task.origin, index);
         });
}

/// The positions of the loops at each tile of a block, the last loop moving fastest.
[[nodiscard]] inline auto tiles(const TileProgram& program, const Box& block) {
  Extents counts;
  for (const TileLoop& loop : program.loops)
    counts.push_back(detail::ceil_div(block.extents[counts.size()], loop.tile));
  return ranges::views::iota(std::int64_t{0}, element_count(counts)) |
         ranges::views::transform([&program, block, counts](std::int64_t index) {
           Box tile = block;
           for (std::size_t axis = counts.size(); axis-- > 0; index /= counts[axis]) {
             const std::int64_t done = index % counts[axis] * program.loops[axis].tile;
             tile.origin[axis] += done;
             tile.extents[axis] = std::min(program.loops[axis].tile, block.extents[axis] - done);
           }
           return tile;
         });
}

}  // namespace fusile

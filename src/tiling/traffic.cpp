// What a tile program moves, without walking through it.
#include <utility>

#include "fusile/tiling/kernel_body.hpp"

namespace fusile::detail {
namespace {

/// The elements of `buffer` along the axes that follow `index`, summed over that loop's tiles.
std::int64_t elements_along(const Buffer& buffer, std::size_t index, const TileLoop& loop,
                            std::int64_t origin) {
  SmallVector<std::pair<Reach, std::int64_t>, 2> axes;
  for (std::size_t axis = 0; axis < buffer.access.size(); ++axis) {
    if (is_window(buffer.access[axis]) && std::cmp_equal(buffer.access[axis].axis, index))
      axes.emplace_back(buffer.reach(axis), buffer.whole[axis]);
  }
  if (axes.size() == 1 && axes[0].first == Reach{AxisAccess::same(index)} &&
      origin + loop.extent <= axes[0].second)
    return loop.extent;
  std::int64_t total = 0;
  loop.for_each_tile([&](std::int64_t start, std::int64_t extent) {
    std::int64_t elements = 1;
    for (const auto& [reach, whole] : axes)
      elements *=
          reach.span<std::int64_t>(whole, origin + start, extent, start % loop.block != 0 ? 1 : 0)
              .second;
    total += elements;
  });
  return total;
}

/// The loops around an instruction, as bits.
struct Nest {
  std::uint64_t open = 0;
  std::uint64_t led = 0;  ///< Of all the blocks along these, just one runs it.
};

Bytes bytes_moved(const TileProgram& program, const Buffer& buffer, const Extents& origin,
                  const Nest& nest) {
  Bytes bytes = size_of(buffer.dtype);
  for (std::size_t axis = 0; axis < buffer.access.size(); ++axis) {
    if (!is_window(buffer.access[axis]))
      bytes *= buffer.reach(axis).span<std::int64_t>(buffer.whole[axis], 0, 0, 0).second;
  }
  const std::uint64_t followed = buffer.loops();
  for (std::size_t index = 0; index < program.loops.size(); ++index) {
    const TileLoop& loop = program.loops[index];
    const auto in = [&](std::uint64_t loops) { return ((loops >> index) & 1U) != 0; };
    bytes *= in(followed)    ? elements_along(buffer, index, loop, origin[index])
             : in(nest.open) ? loop.tiles()
             : in(nest.led)  ? 1
                             : loop.blocks();
  }
  return bytes;
}

}  // namespace

std::vector<Bytes> transfer_bytes(const TileProgram& program, const Extents& origin) {
  std::vector<Bytes> bytes;
  std::vector<std::size_t> arguments(program.buffers.size());
  std::vector<Nest> nests(1);
  const auto count = [&](std::size_t argument, std::size_t buffer) {
    if (argument >= bytes.size()) bytes.resize(argument + 1);
    if (program.buffers[buffer].memory != Memory::global || program.loops.empty())
      bytes[argument] = bytes_moved(program, program.buffers[buffer], origin, nests.back());
    arguments[buffer] = argument;
  };
  for (const Instruction& instruction : program.body) {
    const Nest nest = nests.back();
    if (const auto* loop = std::get_if<For>(&instruction))
      nests.push_back({nest.open | (std::uint64_t{1} << loop->loop), nest.led});
    if (const auto* lead = std::get_if<Lead>(&instruction))
      nests.push_back({nest.open, nest.led | (std::uint64_t{1} << lead->loop)});
    if (std::holds_alternative<End>(instruction)) nests.pop_back();
    if (const auto* load = std::get_if<Load>(&instruction)) count(load->argument, load->buffer);
    if (const auto* store = std::get_if<Store>(&instruction)) count(store->argument, store->buffer);
    const auto* step = std::get_if<Step>(&instruction);
    if (step == nullptr || program.buffers[step->outputs.front()].memory == Memory::global)
      continue;
    // A gather reads one element of its table for each that it makes.
    const Buffer& result = program.buffers[step->outputs.front()];
    for (const std::size_t input : step->inputs) {
      if (input == no_buffer || program.buffers[input].memory != Memory::global) continue;
      if (program.loops.empty()) bytes[arguments[input]] = 0;
      bytes[arguments[input]] += bytes_moved(program, result, origin, nest) /
                                 size_of(result.dtype) * size_of(program.buffers[input].dtype);
    }
  }
  return bytes;
}

}  // namespace fusile::detail

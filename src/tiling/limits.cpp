// What a chip's streams, DMA atoms and largest extents ask of a kernel's body.
#include <algorithm>
#include <bit>
#include <range/v3/algorithm/all_of.hpp>
#include <range/v3/algorithm/contains.hpp>
#include <range/v3/algorithm/count.hpp>
#include <range/v3/algorithm/count_if.hpp>

#include "fusile/tiling/kernel_body.hpp"
#include "fusile/tiling/tilers.hpp"

namespace fusile::detail {
namespace {

std::int64_t elements_in_atom(const Buffer& buffer, Bytes atom) {
  return ceil_div(atom, size_of(buffer.dtype));
}

std::ptrdiff_t long_axes(const Buffer& buffer) {
  return ranges::count_if(buffer.whole, [](std::int64_t extent) { return extent > 1; });
}

/// The axis along which neighbouring elements lie. @pre it has a layout, and a long axis
std::size_t row_axis(const Buffer& buffer) {
  if (!buffer.blocks.empty()) return buffer.blocks.back().axis;
  return *std::find_if(buffer.layout.rbegin(), buffer.layout.rend(),
                       [&](std::size_t axis) { return buffer.whole[axis] > 1; });
}

bool has_whole_atoms(const Buffer& buffer, Bytes atom) {
  const std::int64_t unit = elements_in_atom(buffer, atom);
  if (!buffer.blocks.empty()) return buffer.blocks.back().size % unit == 0;
  return long_axes(buffer) < 2 || buffer.whole[row_axis(buffer)] % unit == 0;
}

/// As feature maps lie, which spares its neighbours a conversion, or else with padded rows.
void lay_in_whole_atoms(Buffer& buffer, const Target& target) {
  if (const auto usual = feature_map_demand(buffer.whole.size(), target.layouts);
      usual && long_axes(buffer) > 1) {
    buffer.layout = usual->layout;
    buffer.blocks = usual->blocks;
    if (has_whole_atoms(buffer, target.dma.atom)) return;
  }
  buffer.blocks.clear();
  buffer.layout = row_major(buffer.whole.size());
  std::ranges::sort(buffer.layout, {},
                    [&](std::size_t axis) { return std::pair(buffer.whole[axis] > 1, axis); });
  if (!has_whole_atoms(buffer, target.dma.atom))
    buffer.blocks.push_back({row_axis(buffer), elements_in_atom(buffer, target.dma.atom)});
}

bool start_tiles_on_atoms(const Buffer& buffer, KernelBody& body, Bytes atom) {
  if (long_axes(buffer) == 0) return true;
  const std::size_t row = row_axis(buffer);
  const Reach reach = buffer.reach(row);
  if (!reach.moves() || buffer.whole[row] == 1) return true;
  TilingProblem::Axis& axis = body.axes[reach.access.axis];
  if (reach == Reach{AxisAccess::same(reach.access.axis)}) {
    require_multiples(
        axis, buffer.blocks.empty() ? elements_in_atom(buffer, atom) : buffer.blocks.back().size);
    return true;
  }
  // Other windows start anywhere, so there can be only one, from the tensor's edge.
  axis.divisible = false;
  return reach.span<std::int64_t>(buffer.whole[row], 0, axis.extent, 0).first == 0 &&
         !body.rolled_axis;
}

bool has_small_tiles(const Buffer& buffer, const KernelBody& body, std::int64_t most) {
  for (std::size_t place = 0; buffer.memory != Memory::global && place < buffer.whole.size();
       ++place) {
    const TilingProblem::OperandAxis along{buffer.whole[place], buffer.access[place]};
    std::int64_t least = along.extent;
    if (is_window(along.access)) {
      const TilingProblem::Axis& axis = body.axes[along.access.axis];
      least = reach(along, axis.divisible ? std::min(axis.multiple, axis.extent) : axis.extent);
    }
    if (least > most) return false;
  }
  return true;
}

/// Whether a buffer in UB can be a stream: one reader takes each tile once, as it is made.
bool passes_once(std::size_t index, const KernelBody& body) {
  const Buffer& buffer = body.buffers[index];
  std::ptrdiff_t readers = ranges::count(body.moves, index, &Move::from);
  for (const KernelBody::Transfer& transfer : body.transfers) {
    if (transfer.buffer != index) continue;
    if (!transfer.written && is_parameter_table(buffer)) return true;
    readers += transfer.written ? 1 : 0;
  }
  for (const KernelBody::Member& step : body.steps) {
    if (!ranges::contains(step.inputs, index)) continue;
    const bool in_phases =
        step.scratch != no_buffer && body.buffers[step.scratch].memory != Memory::ub;
    const std::uint64_t loops = body.buffers[step.outputs.front()].loops();
    if (in_phases || !step.parts.empty() || (buffer.loops() & ~step.reductions) != loops)
      return false;
    ++readers;
  }
  return readers <= 1;
}

}  // namespace

bool lay_in_atoms(KernelBody& body, const Target& target) {
  // A copy is laid out with its arguments in view.
  if (target.dma.atom == 1 || body.steps.empty()) return true;
  return ranges::all_of(body.transfers, [&](const KernelBody::Transfer& transfer) {
    Buffer& buffer = body.buffers[transfer.buffer];
    if (buffer.memory == Memory::global) return true;
    if (buffer.layout.empty()) lay_in_whole_atoms(buffer, target);
    return has_whole_atoms(buffer, target.dma.atom) &&
           start_tiles_on_atoms(buffer, body, target.dma.atom);
  });
}

bool meet_limits(KernelBody& body, const Target& target) {
  if (target.streaming) {
    for (const KernelBody::Member& step : body.steps) {
      if (step.fresh || step.workspace != no_buffer) return false;
      if (step.scratch == no_buffer || body.buffers[step.scratch].memory != Memory::ub) continue;
      // There is nowhere to keep partial results.
      for (std::uint64_t axes = step.reductions; axes != 0; axes &= axes - 1)
        body.axes[std::countr_zero(axes)].divisible = false;
    }
    for (std::size_t index = 0; index < body.buffers.size(); ++index) {
      if (body.buffers[index].memory == Memory::ub && !passes_once(index, body)) return false;
    }
  }
  return target.max_tile_extent == INT64_MAX ||
         ranges::all_of(body.buffers, [&](const Buffer& one) {
           return has_small_tiles(one, body, target.max_tile_extent);
         });
}

}  // namespace fusile::detail

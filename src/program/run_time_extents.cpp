#include "fusile/program/run_time_extents.hpp"

#include <algorithm>
#include <bit>
#include <range/v3/algorithm/all_of.hpp>
#include <range/v3/algorithm/any_of.hpp>
#include <range/v3/algorithm/equal.hpp>
#include <range/v3/algorithm/find.hpp>
#include <unordered_map>
#include <utility>

#include "fusile/program/views.hpp"

namespace fusile {
namespace {

std::int64_t length_of(std::int64_t extent, RunTimeExtents lengths) {
  const auto found = ranges::find(lengths, extent, &RunTimeExtent::room);
  return found != lengths.end() ? found->length : extent;
}

/// Spreads what is left over as many blocks, in whole tiles.
TileLoop shortened_loop(const TileLoop& loop, std::int64_t length) {
  const std::int64_t even = detail::round_up(detail::ceil_div(length, loop.blocks()), loop.tile);
  const std::int64_t block = std::min({loop.block, even, length});
  return {length, block, std::min(loop.tile, block)};
}

/// As the built-in tilers give it.
TilingData data_of(std::span<const TileLoop> loops) {
  TilingData data;
  for (const TileLoop& loop : loops) data.append(loop.extent).append(loop.block).append(loop.tile);
  return data;
}

/// By buffer. Such room has whatever extents its operator likes, so their numbers mean nothing.
std::vector<bool> scratch_buffers(const TileProgram& program) {
  std::vector<bool> is_scratch(program.buffers.size());
  for (const Step& step : instructions<Step>(program)) {
    for (const std::size_t buffer : {step.scratch, step.workspace}) {
      if (buffer != no_buffer) is_scratch[buffer] = true;
    }
  }
  return is_scratch;
}

bool is_plain_axis(const Task& task, const Buffer& buffer, std::size_t axis, std::int64_t room,
                   bool is_scratch) {
  const Reach reach = buffer.reach(axis);
  const std::int64_t whole = buffer.whole[axis];
  if (reach.moves() && task.kernel->program.loops[reach.access.axis].extent == room) {
    return whole == room && task.origin[reach.access.axis] == 0 &&
           reach == Reach{AxisAccess::same(reach.access.axis)};
  }
  return is_scratch || !detail::is_akin(whole, room) ||
         (whole == room && !reach.moves() && reach.trim == Trim());
}

bool has_plain_axes(const Task& task, std::int64_t room) {
  const TileProgram& program = task.kernel->program;
  const std::vector<bool> is_scratch = scratch_buffers(program);
  for (std::size_t index = 0; const Buffer& buffer : program.buffers) {
    for (std::size_t axis = 0; axis < buffer.whole.size(); ++axis) {
      if (!is_plain_axis(task, buffer, axis, room, is_scratch[index])) return false;
    }
    ++index;
  }
  // A tiler's own data may hold the extents that it was given, in a form that only it knows.
  const RunTimeExtent all{room, room};
  const std::span<const std::byte> data = task.kernel->tiling_data.bytes();
  return data.empty() || ranges::equal(data, data_of(program.loops).bytes()) ||
         !shortened(task, {&all, 1});
}

}  // namespace

Extents shortened(Extents extents, RunTimeExtents lengths) {
  for (std::int64_t& extent : extents) extent = length_of(extent, lengths);
  return extents;
}

std::optional<Task> shortened(const Task& task, RunTimeExtents lengths) {
  const auto has_room = [&](const Buffer& buffer) {
    return ranges::any_of(lengths, [&](const RunTimeExtent& extent) {
      return ranges::find(buffer.whole, extent.room) != buffer.whole.end();
    });
  };
  if (!ranges::any_of(task.kernel->program.buffers, has_room)) return std::nullopt;
  auto kernel = std::make_shared<Kernel>(*task.kernel);
  TileProgram& program = kernel->program;
  const std::vector<bool> is_scratch = scratch_buffers(program);
  for (std::size_t index = 0; Buffer & buffer : program.buffers) {
    for (std::size_t axis = 0; axis < buffer.whole.size(); ++axis) {
      const Reach reach = buffer.reach(axis);
      if (!is_scratch[index] ||
          (reach.moves() && program.loops[reach.access.axis].extent == buffer.whole[axis]))
        buffer.whole[axis] = length_of(buffer.whole[axis], lengths);
    }
    ++index;
  }
  for (TileLoop& loop : program.loops) {
    if (const std::int64_t length = length_of(loop.extent, lengths); length != loop.extent)
      loop = shortened_loop(loop, length);
  }
  if (!kernel->tiling_data.bytes().empty()) kernel->tiling_data = data_of(program.loops);
  for (const RunTimeExtent& extent : lengths)
    kernel->signature += 'x' + std::to_string(extent.length);
  Task cut = task;
  cut.kernel = std::move(kernel);
  for (Argument& argument : cut.arguments)
    argument.box.extents = shortened(std::move(argument.box.extents), lengths);
  return cut;
}

Program shortened(const Program& program, RunTimeExtents lengths) {
  detail::ProgramParts parts = program.parts();
  parts.lengths.assign(lengths.begin(), lengths.end());
  for (Task& task : parts.tasks) {
    if (std::optional<Task> cut = shortened(task, lengths)) task = std::move(*cut);
  }
  return Program(std::move(parts));
}

std::int64_t detail::room_above(std::int64_t length) {
  // Long rows start on cache lines. Small primes are factors of too much else.
  const std::int64_t unit = length < 256 ? 2 : 16;
  for (std::int64_t odd = std::max<std::int64_t>((length / unit) + 1, 17) | 1;; odd += 2) {
    std::int64_t factor = 3;
    while (factor * factor <= odd && odd % factor != 0) factor += 2;
    if (factor * factor > odd) return odd * unit;
  }
}

bool detail::is_akin(std::int64_t extent, std::int64_t room) {
  return extent != 0 && extent % (room >> std::countr_zero(static_cast<std::uint64_t>(room))) == 0;
}

bool detail::keeps_axis_apart(const Program& program, std::int64_t room) {
  // All who share a tensor must see the axis, or one would read what another has left out.
  std::unordered_map<std::size_t, std::vector<std::int64_t>> strides_by_tensor;
  const auto agrees = [&](const Argument& argument) {
    std::vector<std::int64_t> strides;
    for (std::size_t axis = 0; axis < argument.strides.size(); ++axis) {
      const std::int64_t extent = argument.box.extents[axis];
      if (!is_akin(extent, room)) continue;
      if (extent != room || argument.box.origin[axis] != 0 || argument.ring.positions != 0)
        return false;
      if (argument.strides[axis] != 0) strides.push_back(argument.strides[axis]);
    }
    std::sort(strides.begin(), strides.end());
    return strides_by_tensor.try_emplace(argument.tensor, strides).first->second == strides;
  };
  return ranges::all_of(program.tasks(), [&](const Task& task) {
    return has_plain_axes(task, room) && ranges::all_of(task.arguments, agrees);
  });
}

}  // namespace fusile

#pragma once

#include <algorithm>
#include <utility>
#include <variant>

#include "fusile/emit/detail/places.hpp"
#include "fusile/program/detail/demands.hpp"

namespace fusile::detail {

/// Runs loops there and then, for a `Cursor` of numbers.
struct Counting {
  using Index = std::int64_t;

  static void repeat(Index count, const auto& body) {
    for (Index index = 0; index < count; ++index) body(index);
  }
  static Index named(std::string_view /*stem*/, Index value) { return value; }
  static void name_axis(const Buffer& /*buffer*/, std::size_t /*axis*/, Index& /*origin*/,
                        Index& /*extent*/) {}
};

/// Goes through one block of a task, and knows where each tile lies meanwhile. `Loops` says whether
/// it does so in numbers, or writes code that will.
template <class Loops>
class Cursor {
 public:
  using Index = typename Loops::Index;
  using Tile = BasicPlacedTile<Index>;

  Cursor(const Task& task, Loops loops)
      : task_(task),
        program_(task.kernel->program),
        loops_(std::move(loops)),
        sources_(program_.buffers.size()),
        tiles_(program_.buffers.size()) {
    std::size_t depth = 0;
    const auto enter = [&]<class Head>(const Head& /*head*/, const auto& body) {
      const std::size_t outside = std::exchange(depth, depth + (std::same_as<Head, For> ? 1 : 0));
      body();
      depth = outside;
    };
    for_each_instruction(program_, enter, [&](std::size_t at) {
      std::visit([&](const auto& one) { note_source(one, depth); }, program_.body[at]);
    });
  }

  /// Calls `visit(instruction)` for all but `For`, `Lead` and `End`.
  void run(Index block, const auto& visit) {
    places_.resize(program_.loops.size());
    for (std::size_t axis = places_.size(); axis-- > 0;) {
      const TileLoop& loop = program_.loops[axis];
      const Index start = loops_.named("start", block % loop.blocks() * loop.block);
      const Index first = start + task_.origin[axis];
      places_[axis].block = block % loop.blocks();
      places_[axis].block_origin = first;
      places_[axis].block_extent =
          loop.extent % loop.block == 0
              ? loop.block
              : loops_.named("size", least(loop.block, loop.extent - start));
      move_to(axis, 0);
      block = floor_div(block, loop.blocks());
    }
    rounds_.assign(1, 0);
    forget_tiles_from(0);
    const auto repeat = [&](const auto& head, const auto& body) { this->enter(head, body); };
    for_each_instruction(program_, repeat, [&](std::size_t at) { visit(program_.body[at]); });
  }

  /// The tile that a buffer holds, or is about to. Off the core its place is within an argument.
  const Tile& tile(std::size_t index) {
    std::optional<Known>& known = tiles_[index];
    const std::size_t depth = rounds_.size() - 1;
    // A tile that is asked for before the loops that fill it is not the one that they will make.
    if (!known || (known->depth < sources_[index].depth && known->depth < depth))
      known = Known{placed(index), depth};
    return known->tile;
  }

  /// The buffer in whose room a tile lies.
  [[nodiscard]] std::size_t room_of(std::size_t index) const {
    return sources_[index].room != no_buffer ? sources_[index].room : index;
  }

  /// This block's place among those along a loop.
  [[nodiscard]] const Index& block_along(std::size_t loop) const { return places_[loop].block; }

  /// Calls `copy(from, to, size)`, with offsets in the buffer's memory, for each position that a
  /// `Roll` keeps, in an order that overwrites none too soon.
  void for_each_kept(const Roll& roll, const auto& copy) {
    const Tile held = tile(roll.buffer);
    const Buffer& buffer = *held.buffer;
    std::size_t axis = 0;
    while (buffer.reach(axis) == program_.buffers[roll.fresh].reach(axis)) ++axis;
    const LoopPlace& place = places_[buffer.access[axis].axis];
    const std::int64_t step = program_.loops[buffer.access[axis].axis].tile;
    const Index later = least(place.round, 1);
    const Index before =
        buffer.reach(axis)
            .template span<Index>(buffer.whole[axis], place.origin - (later * step), step,
                                  least(place.round - later, 1))
            .first;
    const Index size = held.strides[axis];
    const Index from = held.place.offset + ((held.origin[axis] - before) * size);
    loops_.repeat(tile(roll.fresh).origin[axis] - held.origin[axis], [&](const Index& kept) {
      copy(from + (kept * size), held.place.offset + (kept * size), size);
    });
  }

  /// Which of a buffer's copies that is.
  [[nodiscard]] Index copy(std::size_t index) const {
    return rounds_[std::min(sources_[index].depth, rounds_.size() - 1)] %
           program_.buffers[index].copies;
  }

  [[nodiscard]] Box position() const
    requires std::same_as<Index, std::int64_t>
  {
    Box box;
    for (const LoopPlace& place : places_) {
      box.origin.push_back(place.origin);
      box.extents.push_back(place.extent);
    }
    return box;
  }

 private:
  struct LoopPlace {
    Index block;
    Index round;
    Index block_origin;
    Index block_extent;
    Index origin;
    Index extent;
  };
  struct Source {
    std::size_t depth = 0;         ///< How many loops lie around the instruction that fills it.
    std::size_t argument = 0;      ///< Of a buffer off the core.
    std::size_t room = no_buffer;  ///< Of one that has none of its own.
    const Access* axes = nullptr;  ///< As in `Alias`; null if the two have the same.
  };
  struct Known {
    Tile tile;
    std::size_t depth;
  };

  static Index least(const Index& a, const Index& b) {
    using std::min;
    return min(a, b);
  }

  void enter(const For& head, const auto& body) {
    const LoopPlace outside = places_[head.loop];
    const std::int64_t tile = program_.loops[head.loop].tile;
    const Index count = floor_div(outside.block_extent + (tile - 1), tile);
    loops_.repeat(count, [&](const Index& round) {
      move_to(head.loop, round);
      rounds_.push_back((rounds_.back() * count) + round);
      body();
      rounds_.pop_back();
      forget_tiles_from(rounds_.size());
    });
    places_[head.loop] = outside;
  }

  void enter(const Lead& lead, const auto& body) {
    // Code may name values inside, which are unknown after it.
    const std::vector<std::optional<Known>> outside = tiles_;
    const std::int64_t team = program_.loops[lead.loop].blocks();
    loops_.repeat(floor_div(block_along(lead.loop) + 1, team),
                  [&](const Index& /*round*/) { body(); });
    tiles_ = outside;
  }

  void note_source(const Alias& alias, std::size_t /*depth*/) {
    sources_[alias.to] = {SIZE_MAX, 0, alias.from, &alias.axes};
  }
  void note_source(const Roll& roll, std::size_t depth) {
    sources_[roll.buffer].depth = depth;
    sources_[roll.fresh] = {depth, 0, roll.buffer};
  }
  void note_source(const auto& /*other*/, std::size_t /*depth*/) {}
  void note_source(const Load& load, std::size_t depth) {
    sources_[load.buffer] = {depth, load.argument};
  }
  void note_source(const Store& store, std::size_t /*depth*/) {
    if (program_.buffers[store.buffer].memory == Memory::global)
      sources_[store.buffer].argument = store.argument;
  }
  void note_source(const Move& move, std::size_t depth) { sources_[move.to].depth = depth; }
  void note_source(const Step& step, std::size_t depth) {
    for (const std::size_t output : step.outputs) {
      if (step.makes_results()) sources_[output].depth = depth;
    }
    const bool starts = step.phase == Step::Phase::whole || step.phase == Step::Phase::init;
    if (starts && step.scratch != no_buffer) sources_[step.scratch].depth = depth;
    if (step.phase == Step::Phase::update && step.workspace != no_buffer)
      sources_[step.workspace].depth = depth;
  }

  void move_to(std::size_t axis, const Index& round) {
    const TileLoop& loop = program_.loops[axis];
    LoopPlace& place = places_[axis];
    const bool even = loop.block % loop.tile == 0 && loop.extent % loop.tile == 0;
    place.round = round;
    place.origin = place.block_origin + (round * loop.tile);
    place.extent = even ? loop.tile : least(loop.tile, place.block_extent - (round * loop.tile));
  }

  /// Those that were worked out within this many loops, or more.
  void forget_tiles_from(std::size_t depth) {
    for (std::optional<Known>& known : tiles_) {
      if (known && known->depth >= depth) known.reset();
    }
  }

  std::pair<Index, Index> span(const Reach& reach, std::int64_t whole) const {
    if (!reach.moves()) return reach.span<Index>(whole, 0, 0, 0);
    const auto loop = static_cast<std::size_t>(reach.access.axis);
    const LoopPlace& place = places_[loop];
    if (reach == Reach{AxisAccess::same(loop)} &&
        task_.origin[loop] + program_.loops[loop].extent <= whole)
      return {place.origin, place.extent};
    return reach.span<Index>(whole, place.origin, place.extent, least(place.round, 1));
  }

  /// Gives `part` its place and strides within the tile of the buffer that has the room.
  void place_within(Tile& part, const Source& source) {
    const Tile held = tile(source.room);
    typename Tile::Indices at(held.origin.size());
    part.strides.resize(part.origin.size());
    for (std::size_t axis = 0; axis < at.size(); ++axis) {
      const AxisAccess along =
          source.axes != nullptr ? (*source.axes)[axis] : AxisAccess::same(axis);
      if (along.kind != AxisAccess::Kind::window) continue;
      at[axis] = part.origin[along.axis] + along.offset - held.origin[axis];
      part.strides[along.axis] = held.strides[axis];
    }
    part.place = held.place;
    part.place.offset =
        held.place.offset + byte_offset(at, held.strides, held.buffer->blocks, held.buffer->dtype);
  }

  Tile placed(std::size_t index) {
    const Buffer& buffer = program_.buffers[index];
    Tile tile{&buffer};
    for (std::size_t axis = 0; axis < buffer.whole.size(); ++axis) {
      auto [origin, extent] = span(buffer.reach(axis), buffer.whole[axis]);
      loops_.name_axis(buffer, axis, origin, extent);
      tile.origin.push_back(origin);
      tile.extents.push_back(extent);
    }
    if (sources_[index].room != no_buffer) {
      place_within(tile, sources_[index]);
    } else if (buffer.memory == Memory::global) {
      const Argument& argument = task_.arguments[sources_[index].argument];
      tile.place = {Space::argument, sources_[index].argument, offset_in(argument, tile.origin)};
      tile.strides = byte_strides<Index>(argument);
    } else {
      tile.place = {space_of(buffer.memory), 0, (copy(index) * buffer.pitch) + buffer.offset};
      tile.strides = dense_strides_of(tile);
    }
    for (std::size_t axis = 0; axis < buffer.whole.size(); ++axis) {
      if (buffer.whole[axis] == 1) tile.strides[axis] = 0;
    }
    return tile;
  }

  static typename Tile::Indices dense_strides_of(const Tile& tile) {
    const Buffer& buffer = *tile.buffer;
    Index stride = size_of(buffer.dtype);
    for (const AxisBlock& block : buffer.blocks) stride = stride * block.size;
    typename Tile::Indices strides(tile.extents.size());
    for (auto axis = buffer.layout.rbegin(); axis != buffer.layout.rend(); ++axis) {
      const std::int64_t block = block_size(buffer.blocks, *axis);
      strides[*axis] = stride;
      stride = stride * floor_div(tile.extents[*axis] + (block - 1), block);
    }
    return strides;
  }

  const Task& task_;
  const TileProgram& program_;
  Loops loops_;
  std::vector<Source> sources_;
  std::vector<std::optional<Known>> tiles_;
  std::vector<LoopPlace> places_;
  /// How many rounds the open loops have made in this block: none of them, the first, and so on.
  std::vector<Index> rounds_;
};

/// With numbers, a tile off the core is given its own address.
template <class Loops, class Index = typename Loops::Index>
BasicStepCall<Index> step_call(const Task& task, const Step& step, const Target& target,
                               Cursor<Loops>& cursor) {
  const auto tile = [&](std::size_t buffer) {
    BasicPlacedTile<Index> found =
        buffer != no_buffer ? cursor.tile(buffer) : BasicPlacedTile<Index>();
    if constexpr (std::same_as<Index, std::int64_t>) {
      if (const Place inner = found.place; inner.space == Space::argument) {
        found.place = place_of(task, inner.index, target);
        found.place.offset += inner.offset;
      }
    }
    return found;
  };
  BasicStepCall<Index> call{task, step, {}, {}, tile(step.scratch), tile(step.workspace)};
  for (const std::size_t input : step.inputs) call.inputs.push_back(tile(input));
  for (const std::size_t output : step.outputs) call.outputs.push_back(tile(output));
  for (std::size_t index = 0; index < step.inputs.size(); ++index) {
    if (call.has(index))
      call.inputs[index].result_axes = result_axes(step, index, task.kernel->program.buffers);
  }
  for (BasicPlacedTile<Index>* made : {call.outputs.data(), &call.scratch}) {
    while (made->result_axes.size() < made->extents.size())
      made->result_axes.push_back(static_cast<int>(made->result_axes.size()));
  }
  for (std::size_t index = 1; index < call.outputs.size(); ++index)
    call.outputs[index].result_axes = call.outputs.front().result_axes;
  if (step.phase == Step::Phase::merge) {
    const std::size_t loop = task.kernel->program.team_loop().value();
    call.member = cursor.block_along(loop);
    call.team = task.kernel->program.loops[loop].blocks();
  }
  return call;
}

/// In bytes, padding included.
template <EmittedIndex Index>
Index size_of_tile(const BasicPlacedTile<Index>& tile) {
  Index size = size_of(tile.buffer->dtype);
  for (std::size_t axis = 0; axis < tile.extents.size(); ++axis) {
    const std::int64_t block = block_size(tile.buffer->blocks, axis);
    size = size * (floor_div(tile.extents[axis] + (block - 1), block) * block);
  }
  return size;
}

}  // namespace fusile::detail

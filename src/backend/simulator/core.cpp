#include "core.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include "fusile/program/dma.hpp"
#include "fusile/program/views.hpp"

namespace fusile::detail {
namespace {

unsigned bit_of(Queue queue) { return 1U << static_cast<unsigned>(queue); }

/// A tile's place in its tensor, without elements.
template <class View>
BasicTile<View> outline(const PlacedTile& tile) {
  return {{nullptr, tile.buffer->dtype, tile.extents, Extents(tile.extents.size(), 0)},
          tile.origin,
          tile.buffer->whole};
}

/// Whether the buffer follows a split loop that `result` does not.
bool is_reduced(const Buffer& buffer, const Buffer& result, const TileProgram& program) {
  // A loop that has been shortened to one tile is still split.
  std::uint64_t split = 0;
  for (const For& head : instructions<For>(program)) split |= std::uint64_t{1} << head.loop;
  for (const Lead& head : instructions<Lead>(program)) split |= std::uint64_t{1} << head.loop;
  for (std::size_t axis = 0; const TileLoop& loop : program.loops)
    split |= std::uint64_t{loop.tile < loop.extent} << axis++;
  return (buffer.loops() & ~result.loops() & split) != 0;
}

}  // namespace

/// Strided views of one step's tiles. Reference arithmetic knows no blocks, so it works on a plain
/// copy of a tile that has some.
class Core::Operands {
 public:
  MutableTensorView view(const Tile& tile, const Buffer& buffer, bool read, bool written) {
    if (buffer.blocks.empty()) return tile.view;
    Copy& copy = copies_.emplace_back(Copy{Tensor::uninitialized(buffer.dtype, tile.view.extents),
                                           &buffer, written ? tile.view.data : nullptr});
    if (read) unpack_tile(tile.view.data, buffer, copy.elements.mutable_view());
    return copy.elements.mutable_view();
  }

  void write_back() const {
    for (const Copy& copy : copies_) {
      if (copy.home != nullptr) pack_tile(copy.elements.view(), *copy.buffer, copy.home);
    }
  }

 private:
  struct Copy {
    Tensor elements;
    const Buffer* buffer;
    std::byte* home;
  };

  std::deque<Copy> copies_;
};

Core::Core(const Task& task, const Target& target, CoreMemories& memories, OffCoreMemory& outside,
           StepRunner run_step)
    : task_(task),
      program_(task.kernel->program),
      target_(target),
      memories_(memories),
      outside_(outside),
      run_step_(std::move(run_step)),
      cursor_(task, {}),
      tiles_(program_.buffers.size()),
      aliases_(program_.buffers.size()) {}

void Core::run_block(std::int64_t block) {
  block_ = block;
  block_box_ = program_.block(task_.origin, block);
  for (std::size_t index = 0; Tile & tile : tiles_) {
    tile.box.reset();
    tile.readers.assign(program_.buffers[index++].copies, 0);
    tile.sure_of_reads = tile.readers;
  }
  cursor_.run(block, [&](const Instruction& instruction) {
    std::visit([&](const auto& one) { this->run(one); }, instruction);
  });
}

/// Takes the buffer's next copy for a new tile, at the cost of whatever else lies there.
Core::Tile& Core::fill(std::size_t index, Queue queue) {
  const Buffer& buffer = program_.buffers[index];
  if (buffer.memory == Memory::global)
    fail(ErrorKind::fault, "it fills buffer ", index, ", which is global");
  Tile& tile = tiles_[index];
  const PlacedTile& placed = cursor_.tile(index);
  tile.box = {placed.origin, placed.extents};
  tile.size = size_of_tile(placed);
  if (tile.size > buffer.size)
    fail(ErrorKind::fault, "a tile of ", tile.size, " bytes overflows buffer ", index, ", of ",
         buffer.size);
  const std::size_t copy = tile.copy = cursor_.copy(index);
  if (target_.double_buffering && (tile.readers[copy] & ~bit_of(queue)) != 0 &&
      (tile.sure_of_reads[copy] & bit_of(queue)) == 0) {
    fail(ErrorKind::fault, "a wait is missing: the ", queue, " queue fills buffer ", index,
         " while it may still be read");
  }
  tile.readers[copy] = 0;
  tile.sure_of_fill = bit_of(queue);
  tile.offset = placed.place.offset;
  tile.view = {memories_[static_cast<std::size_t>(buffer.memory)].data() + tile.offset,
               buffer.dtype, tile.box->extents, strides_of(tile.box->extents, buffer.layout)};
  for (std::size_t other = 0; other < tiles_.size(); ++other) {
    Tile& victim = tiles_[other];
    const bool overlaps = std::max(victim.offset, tile.offset) <
                          std::min(victim.offset + victim.size, tile.offset + tile.size);
    if (overlaps && program_.buffers[other].memory == buffer.memory) victim.overwritten = true;
  }
  tile.overwritten = false;
  return tile;
}

const Core::Tile& Core::held(std::size_t index, Queue queue) {
  const Buffer& buffer = program_.buffers[index];
  Tile& tile = tiles_[index];
  if (!tile.box) fail(ErrorKind::fault, "it reads unwritten bytes of buffer ", index);
  if (tile.overwritten || *tile.box != buffer.box(cursor_.position(), block_box_))
    fail(ErrorKind::fault, "it reads stale bytes of buffer ", index);
  if (buffer.memory == Memory::global) return tile;
  if (target_.double_buffering && (tile.sure_of_fill & bit_of(queue)) == 0) {
    fail(ErrorKind::fault, "a wait is missing: the ", queue, " queue reads buffer ", index,
         " while it may still be filled");
  }
  tile.readers[tile.copy] |= bit_of(queue);
  tile.sure_of_reads[tile.copy] = 0;
  return tile;
}

MutableTensorView Core::part_of(std::size_t index, MutableTensorView elements) {
  const std::size_t room = cursor_.room_of(index);
  if (room == index) return elements;
  const PlacedTile& part = cursor_.tile(index);
  const Box& box = *tiles_[room].box;
  MutableTensorView view{elements.data, elements.dtype, part.extents,
                         Extents(part.extents.size(), 0)};
  for (std::size_t axis = 0; view.size() > 0 && axis < box.origin.size(); ++axis) {
    const AxisAccess along =
        aliases_[index] != nullptr ? aliases_[index]->axes[axis] : AxisAccess::same(axis);
    if (along.kind != AxisAccess::Kind::window) continue;
    const std::int64_t skipped = part.origin[along.axis] + along.offset - box.origin[axis];
    if (skipped < 0 || skipped + part.extents[along.axis] > box.extents[axis])
      fail(ErrorKind::fault, "buffer ", index, " reaches outside the tile of buffer ", room);
    view.data += skipped * elements.strides[axis] * size_of(view.dtype);
    view.strides[along.axis] = elements.strides[axis];
  }
  return view;
}

void Core::run(const Alias& alias) { aliases_[alias.to] = &alias; }

void Core::run(const Roll& roll) {
  const Tile last = tiles_[roll.buffer];
  const Tile& next = fill(roll.buffer, Queue::compute);
  std::byte* memory = next.view.data - next.offset;
  cursor_.for_each_kept(roll, [&](Bytes from, Bytes to, Bytes size) {
    // Which position the bytes really hold, and which the new tile takes them for.
    bool kept = last.box && !last.overwritten && from >= last.offset &&
                from + size <= last.offset + last.size;
    for (std::size_t axis = 0; kept && axis < next.box->origin.size(); ++axis) {
      const bool rolls =
          program_.buffers[roll.buffer].reach(axis) != program_.buffers[roll.fresh].reach(axis);
      kept = rolls ? (next.box->origin[axis] - last.box->origin[axis]) * size == from - to
                   : next.box->origin[axis] == last.box->origin[axis] &&
                         next.box->extents[axis] == last.box->extents[axis];
    }
    if (!kept && size > 0) fail(ErrorKind::fault, "it rolls buffer ", roll.buffer, " out of order");
    std::memmove(memory + to, memory + from, size);
  });
}

void Core::run(const Load& load) {
  const Buffer& buffer = program_.buffers[load.buffer];
  const Argument& argument = task_.arguments[load.argument];
  if (buffer.memory == Memory::global) {
    Tile& tile = tiles_[load.buffer];
    if (block_ == 0 && !tile.box) outside_.in_place(argument);
    tile.box = buffer.box(cursor_.position(), block_box_);
    tile.view = outside_.regions().view(argument, *tile.box);
    return;
  }
  const Tile& tile = fill(load.buffer, Queue::load);
  outside_.transfer(task_, argument, {*tile.box, buffer, tile.view.data, &load.serial_axes},
                    OffCoreMemory::Transfer::load);
}

void Core::run(const Store& store) {
  const Tile& tile = held(store.buffer, Queue::store);
  outside_.transfer(
      task_, task_.arguments[store.argument],
      {*tile.box, program_.buffers[store.buffer], tile.view.data, &store.serial_axes},
      store.accumulates ? OffCoreMemory::Transfer::accumulate : OffCoreMemory::Transfer::store);
}

void Core::run(const Move& move) {
  const Tile& from = held(move.from, Queue::compute);
  std::copy_n(from.view.data, from.size, fill(move.to, Queue::compute).view.data);
}

void Core::run(const Wait& wait) {
  for (const std::size_t index : wait.buffers) {
    Tile& tile = tiles_[index];
    if (wait.until == Wait::Until::filled) {
      tile.sure_of_fill |= bit_of(wait.queue);
    } else {
      tile.sure_of_reads[cursor_.copy(index)] |= bit_of(wait.queue);
    }
  }
}

void Core::merge_team(const TileCall& mine) {
  const Extents& origin = mine.call.output().origin;
  const std::size_t loop = program_.team_loop().value();
  if (cursor_.block_along(loop) > 0) {
    const MutableTensorView total = merged_.at(origin).mutable_view();
    mine.step.op->reducer.merge(mine.call, total, mine.scratch);
    copy(total, mine.scratch);
  }
  merged_[origin] = Tensor(mine.scratch);
}

void Core::run(const Step& step) {
  using enum Step::Phase;
  const std::vector<Buffer>& buffers = program_.buffers;
  Operands operands;
  const auto read = [&](std::size_t index, bool written) {
    const std::size_t room = cursor_.room_of(index);
    return part_of(index, operands.view(held(room, Queue::compute), buffers[room], true, written));
  };
  const auto make = [&](std::size_t index) {
    // A `Roll` has begun the tile that a fresh part completes.
    if (cursor_.room_of(index) != index) return read(index, true);
    return operands.view(fill(index, Queue::compute), buffers[index], false, true);
  };
  std::vector<OutputTile> outputs;
  for (const std::size_t index : step.outputs) {
    MutableTensorView& output =
        outputs.emplace_back(outline<MutableTensorView>(cursor_.tile(index)));
    if (step.makes_results()) output = make(index);
  }
  MutableTensorView scratch;
  if (step.scratch != no_buffer)
    scratch = step.phase == whole || step.phase == init ? make(step.scratch)
                                                        : read(step.scratch, step.phase != finish);
  if (step.phase == update && step.workspace != no_buffer) fill(step.workspace, Queue::compute);
  std::vector<InputTile> inputs(step.inputs.size());
  for (std::size_t operand = 0; operand < inputs.size(); ++operand) {
    const std::size_t index = step.inputs[operand];
    if (index == no_buffer) continue;
    const Buffer& buffer = buffers[index];
    inputs[operand] = outline<TensorView>(cursor_.tile(index));
    if (step.phase != whole && step.phase != update &&
        is_reduced(buffer, buffers[step.outputs.front()], program_))
      continue;
    static_cast<TensorView&>(inputs[operand]) = read(index, false);
    if (buffer.memory == Memory::global)
      outside_.count(outputs.front().size() * size_of(buffer.dtype));
  }
  const TileCall call{step, {inputs, outputs, step.attributes}, scratch, target_};
  if (outputs.front().size() > 0)
    step.phase == Step::Phase::merge ? merge_team(call)
                                     : run_step_(call, block_, cursor_.position());
  operands.write_back();
}

}  // namespace fusile::detail

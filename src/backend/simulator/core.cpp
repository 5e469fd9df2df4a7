#include "core.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "fusile/program/dma.hpp"

namespace fusile::detail {
namespace {

unsigned bit_of(Queue queue) { return 1U << static_cast<unsigned>(queue); }

/// A buffer's place in its tensor, without elements.
template <class View>
BasicTile<View> outline(const Buffer& buffer, const Box& position) {
  const Box box = buffer.box(position);
  return {{nullptr, buffer.dtype, box.extents, Extents(box.extents.size(), 0)},
          box.origin,
          buffer.whole};
}

/// Whether the buffer follows a loop beyond the axes of `result`.
bool is_reduced(const Buffer& buffer, const Buffer& result) {
  return std::any_of(buffer.access.begin(), buffer.access.end(), [&](const AxisAccess& along) {
    return along.kind == AxisAccess::Kind::window &&
           std::cmp_greater_equal(along.axis, result.whole.size());
  });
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
      tiles_(program_.buffers.size()) {}

void Core::run_block(std::int64_t block) {
  block_ = block;
  for (Tile& tile : tiles_) {
    tile.box.reset();
    tile.readers = {};
  }
  cursor_.run(block, [&](const Instruction& instruction) {
    std::visit([&](const auto& one) { run(one, cursor_.position()); }, instruction);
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

const Core::Tile& Core::held(std::size_t index, const Box& position, Queue queue) {
  const Buffer& buffer = program_.buffers[index];
  Tile& tile = tiles_[index];
  if (!tile.box) fail(ErrorKind::fault, "it reads unwritten bytes of buffer ", index);
  if (tile.overwritten || *tile.box != buffer.box(position))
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

void Core::run(const Load& load, const Box& position) {
  const Buffer& buffer = program_.buffers[load.buffer];
  const Argument& argument = task_.arguments[load.argument];
  if (buffer.memory == Memory::global) {
    Tile& tile = tiles_[load.buffer];
    if (block_ == 0 && !tile.box) outside_.in_place(argument);
    tile.box = buffer.box(position);
    tile.view = outside_.regions().view(argument, *tile.box);
    return;
  }
  const Tile& tile = fill(load.buffer, Queue::load);
  outside_.transfer(task_, argument, {*tile.box, buffer, tile.view.data, &load.serial_axes},
                    OffCoreMemory::Transfer::load);
}

void Core::run(const Store& store, const Box& position) {
  const Tile& tile = held(store.buffer, position, Queue::store);
  outside_.transfer(
      task_, task_.arguments[store.argument],
      {*tile.box, program_.buffers[store.buffer], tile.view.data, &store.serial_axes},
      store.accumulates ? OffCoreMemory::Transfer::accumulate : OffCoreMemory::Transfer::store);
}

void Core::run(const Move& move, const Box& position) {
  const Tile& from = held(move.from, position, Queue::compute);
  std::copy_n(from.view.data, from.size, fill(move.to, Queue::compute).view.data);
}

void Core::run(const Wait& wait, const Box& /*position*/) {
  for (const std::size_t index : wait.buffers) {
    Tile& tile = tiles_[index];
    if (wait.until == Wait::Until::filled) {
      tile.sure_of_fill |= bit_of(wait.queue);
    } else {
      tile.sure_of_reads[cursor_.copy(index)] |= bit_of(wait.queue);
    }
  }
}

void Core::run(const Step& step, const Box& position) {
  using enum Step::Phase;
  const std::vector<Buffer>& buffers = program_.buffers;
  Operands operands;
  std::vector<OutputTile> outputs;
  for (const std::size_t index : step.outputs) {
    MutableTensorView& output =
        outputs.emplace_back(outline<MutableTensorView>(buffers[index], position));
    if (step.makes_results())
      output = operands.view(fill(index, Queue::compute), buffers[index], false, true);
  }
  MutableTensorView scratch;
  if (step.scratch != no_buffer) {
    const bool starts = step.phase == whole || step.phase == init;
    scratch = operands.view(
        starts ? fill(step.scratch, Queue::compute) : held(step.scratch, position, Queue::compute),
        buffers[step.scratch], !starts, step.phase != finish);
  }
  std::vector<InputTile> inputs(step.inputs.size());
  for (std::size_t operand = 0; operand < inputs.size(); ++operand) {
    const std::size_t index = step.inputs[operand];
    if (index == no_buffer) continue;
    const Buffer& buffer = buffers[index];
    inputs[operand] = outline<TensorView>(buffer, position);
    if ((step.phase == init || step.phase == finish) &&
        is_reduced(buffer, buffers[step.outputs.front()]))
      continue;
    static_cast<TensorView&>(inputs[operand]) =
        operands.view(held(index, position, Queue::compute), buffer, true, false);
    if (buffer.memory == Memory::global)
      outside_.count(outputs.front().size() * size_of(buffer.dtype));
  }
  if (outputs.front().size() > 0)
    run_step_({step, {inputs, outputs, step.attributes}, scratch, target_}, block_, position);
  operands.write_back();
}

}  // namespace fusile::detail

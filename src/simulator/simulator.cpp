#include "fusile/backend/simulator/simulator.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "off_core.hpp"

namespace fusile {
namespace detail {
namespace {

using CoreMemories = std::array<std::vector<std::byte>, core_memory_count>;

/// One core, running the blocks of one task.
class Core {
 public:
  Core(const Task& task, const Target& target, CoreMemories& memories, OffCoreMemory& outside)
      : task_(task),
        program_(task.kernel->program),
        target_(target),
        memories_(memories),
        outside_(outside),
        tiles_(program_.buffers.size()) {
    check_buffers();
    for (std::size_t index = 0; index < tiles_.size(); ++index)
      tiles_[index].layout = row_major(program_.buffers[index].whole.size());
    // A buffer lies as the argument that it is first moved to or from does.
    for (auto instruction = program_.body.rbegin(); instruction != program_.body.rend();
         ++instruction) {
      const auto follow = [&](const auto* moved) {
        if (moved != nullptr)
          tiles_[moved->buffer].layout =
              layout_of(argument(moved->argument).box.extents, argument(moved->argument).strides);
      };
      follow(std::get_if<Load>(&*instruction));
      follow(std::get_if<Store>(&*instruction));
    }
  }

  void run_block(std::int64_t block) {
    for (Tile& tile : tiles_) tile.box.reset();
    walk(program_, program_.block(task_.origin, block), [&](std::size_t at, const Box& position) {
      if (const auto* load = std::get_if<Load>(&program_.body[at])) run(*load, position);
      if (const auto* step = std::get_if<Step>(&program_.body[at])) run(*step, position);
      if (const auto* store = std::get_if<Store>(&program_.body[at])) run(*store, position);
    });
  }

 private:
  /// What a buffer holds now.
  struct Tile {
    std::optional<Box> box;
    bool overwritten = false;
    Bytes offset = 0;
    Bytes size = 0;
    int fills = 0;
    Layout layout;
    MutableTensorView view;
  };

  [[nodiscard]] const Argument& argument(std::size_t index) const {
    if (index >= task_.arguments.size()) fail(ErrorKind::fault, "it has no argument ", index);
    return task_.arguments[index];
  }

  void check_buffers() const {
    for (std::size_t index = 0; index < program_.buffers.size(); ++index) {
      const Buffer& buffer = program_.buffers[index];
      if (buffer.memory == Memory::global) continue;
      const Bytes end = buffer.offset + (buffer.size * buffer.copies);
      if (buffer.offset < 0 || end > target_.capacity(buffer.memory)) {
        fail(ErrorKind::fault, "buffer ", index, " overflows ", buffer.memory, ": it ends at byte ",
             end, " of ", target_.capacity(buffer.memory));
      }
      if (buffer.offset % target_.ub_alignment != 0 || buffer.size % target_.ub_alignment != 0) {
        fail(ErrorKind::fault, "buffer ", index,
             " is misaligned: its offset and size must be multiples of ", target_.ub_alignment);
      }
    }
  }

  /// Takes the buffer's next copy for a new tile, at the cost of whatever else lies there.
  Tile& fill(std::size_t index, const Box& position) {
    const Buffer& buffer = program_.buffers[index];
    Tile& tile = tiles_[index];
    tile.box = buffer.box(position);
    tile.size = element_count(tile.box->extents) * size_of(buffer.dtype);
    if (tile.size > buffer.size)
      fail(ErrorKind::fault, "a tile of ", tile.size, " bytes overflows buffer ", index, ", of ",
           buffer.size);
    tile.offset = buffer.offset + (tile.fills++ % buffer.copies * buffer.size);
    tile.view = {memories_[static_cast<std::size_t>(buffer.memory)].data() + tile.offset,
                 buffer.dtype, tile.box->extents, strides_of(tile.box->extents, tile.layout)};
    for (std::size_t other = 0; other < tiles_.size(); ++other) {
      Tile& victim = tiles_[other];
      const bool overlaps = std::max(victim.offset, tile.offset) <
                            std::min(victim.offset + victim.size, tile.offset + tile.size);
      if (overlaps && program_.buffers[other].memory == buffer.memory) victim.overwritten = true;
    }
    tile.overwritten = false;
    return tile;
  }

  const Tile& held(std::size_t index, const Box& position) const {
    const Tile& tile = tiles_[index];
    if (!tile.box) fail(ErrorKind::fault, "it reads unwritten bytes of buffer ", index);
    if (tile.overwritten || *tile.box != program_.buffers[index].box(position))
      fail(ErrorKind::fault, "it reads stale bytes of buffer ", index);
    return tile;
  }

  void run(const Load& load, const Box& position) {
    if (program_.buffers[load.buffer].memory == Memory::global) {
      Tile& tile = tiles_[load.buffer];
      tile.box = program_.buffers[load.buffer].box(position);
      if (tile.fills++ == 0) outside_.in_place(argument(load.argument));
      tile.view = outside_.regions().view(argument(load.argument), *tile.box);
      return;
    }
    const Tile& tile = fill(load.buffer, position);
    outside_.transfer(task_, argument(load.argument), *tile.box, tile.view,
                      OffCoreMemory::Transfer::load);
  }

  void run(const Store& store, const Box& position) {
    const Tile& tile = held(store.buffer, position);
    if (store.accumulates && !target_.atomic_add)
      fail(ErrorKind::fault, target_.name, " cannot add atomically");
    outside_.transfer(
        task_, argument(store.argument), *tile.box, tile.view,
        store.accumulates ? OffCoreMemory::Transfer::accumulate : OffCoreMemory::Transfer::store);
  }

  /// A buffer's place in its tensor, without elements.
  template <class View>
  [[nodiscard]] BasicTile<View> outline(std::size_t index, const Box& position) const {
    const Buffer& buffer = program_.buffers[index];
    const Box box = buffer.box(position);
    return {{nullptr, buffer.dtype, box.extents, Extents(box.extents.size(), 0)},
            box.origin,
            buffer.whole};
  }

  [[nodiscard]] bool is_reduced(std::size_t index, const Step& step) const {
    const Access& access = program_.buffers[index].access;
    return std::any_of(access.begin(), access.end(), [&](const AxisAccess& along) {
      return along.kind == AxisAccess::Kind::window &&
             std::cmp_greater_equal(along.axis,
                                    program_.buffers[step.outputs.front()].whole.size());
    });
  }

  void run(const Step& step, const Box& position) {
    using enum Step::Phase;
    std::vector<OutputTile> outputs;
    for (const std::size_t index : step.outputs) {
      OutputTile& output = outputs.emplace_back(outline<MutableTensorView>(index, position));
      if (step.phase == whole || step.phase == finish)
        static_cast<MutableTensorView&>(output) = fill(index, position).view;
    }
    if (step.scratch != no_buffer && (step.phase == whole || step.phase == init))
      fill(step.scratch, position);
    std::vector<InputTile> inputs(step.inputs.size());
    for (std::size_t operand = 0; operand < inputs.size(); ++operand) {
      const std::size_t index = step.inputs[operand];
      if (index == no_buffer) continue;
      inputs[operand] = outline<TensorView>(index, position);
      if ((step.phase == init || step.phase == finish) && is_reduced(index, step)) continue;
      static_cast<TensorView&>(inputs[operand]) = held(index, position).view;
      if (program_.buffers[index].memory == Memory::global)
        outside_.count(outputs.front().size() * size_of(inputs[operand].dtype));
    }
    const Call call{inputs, outputs, step.attributes};
    if (step.phase == whole && outputs.front().size() > 0) step.op->evaluate(call);
    if (step.phase == init) step.op->reducer.init(call, held(step.scratch, position).view);
    if (step.phase == update) step.op->reducer.update(call, held(step.scratch, position).view);
    if (step.phase == finish) step.op->reducer.finish(call, held(step.scratch, position).view);
  }

  const Task& task_;
  const TileProgram& program_;
  const Target& target_;
  CoreMemories& memories_;
  OffCoreMemory& outside_;
  std::vector<Tile> tiles_;
};

}  // namespace
}  // namespace detail

struct Simulator::State {
  explicit State(const Program& compiled) : program(compiled), outside(compiled) {
    for (std::size_t index = 0; index < memories.size(); ++index)
      memories[index].resize(program.target().capacity(static_cast<Memory>(index)));
  }

  void run(const Task& task) {
    outside.begin_task(task);
    if (runs_on_cores(task.kernel->kind)) {
      // Blocks share nothing but their arguments, so one core can run them all in turn.
      detail::Core core(task, program.target(), memories, outside);
      for (std::int64_t block = 0; block < task.block_count(); ++block) core.run_block(block);
    } else {
      for (const Argument& argument : task.arguments)
        outside.count(outside.in_place(argument).size() * size_of(argument.dtype));
      detail::run_untiled(task, outside.regions());
    }
    outside.finish_task(task);
  }

  Program program;
  detail::OffCoreMemory outside;
  detail::CoreMemories memories;
};

Simulator::Simulator(const Program& program) {
  if (program.target().cached) {
    detail::fail(ErrorKind::bad_argument, program.target().name,
                 " has caches, and only scratchpads can be simulated");
  }
  state_ = std::make_unique<State>(program);
}

Simulator::Simulator(Simulator&&) noexcept = default;
Simulator& Simulator::operator=(Simulator&&) noexcept = default;
Simulator::~Simulator() = default;

std::vector<NamedTensor> Simulator::run(std::span<const NamedTensor> inputs) {
  detail::check_events(state_->program);
  state_->outside.begin_run(inputs);
  for (const Task& task : state_->program.tasks()) {
    detail::blaming([&] { return detail::printable(task.name); }, [&] { state_->run(task); });
  }
  return state_->outside.finish_run();
}

Bytes Simulator::counted_dram_bytes() const { return state_->outside.counted(); }

}  // namespace fusile

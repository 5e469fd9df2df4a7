// Between a kernel's body and its tiling: the problem to solve, and the tile program that results.
#include <algorithm>
#include <utility>

#include "fusile/tiling/kernel_body.hpp"
#include "fusile/tiling/tilers.hpp"

namespace fusile::detail {
namespace {

using Role = TilingProblem::Role;

/// What one element of a step's result costs.
double cycles_per_element(const KernelBody& body, const Step& step, const Target& target) {
  const Buffer& result = body.buffers[step.outputs.front()];
  double reads = 1;
  for (const std::size_t input : step.inputs) {
    if (input == no_buffer || body.buffers[input].memory == Memory::global) continue;
    const Buffer& operand = body.buffers[input];
    double count = 1;
    for (std::size_t axis = 0; axis < operand.access.size(); ++axis) {
      const AxisAccess& along = operand.access[axis];
      const bool moves = is_window(along) && !body.axes[along.axis].reduction;
      count *= static_cast<double>(moves ? along.extent : operand.whole[axis]);
    }
    // A product's data operand spans a dilated window, so its weights are the better measure.
    const bool weights = step.op->op_class == OpClass::contraction && input != step.inputs.front();
    if (weights || step.op->op_class == OpClass::pooling) reads = std::max(reads, count);
  }
  if (step.op->properties.scores_keys)
    reads = 2 * static_cast<double>(body.buffers[step.scratch].whole.back());
  const bool multiplies = step.op->multiplies_matrices();
  return multiplies
             ? reads / target.rates.multiply_adds
             : reads * static_cast<double>(size_of(result.dtype)) / target.rates.vector_bytes;
}

std::uint64_t axes_followed(const Buffer& buffer) {
  std::uint64_t bits = 0;
  for (const AxisAccess& along : buffer.access) {
    if (is_window(along)) bits |= std::uint64_t{1} << along.axis;
  }
  return bits;
}

class Lowering {
 public:
  Lowering(const KernelBody& body, const Tiling& tiling, TileProgram& program)
      : body_(body), tiling_(tiling), program_(program), follows_(body.follows_anchor()) {
    for (std::size_t axis = 0; axis < body.axes.size(); ++axis) {
      shared_ = shared_ || (body.axes[axis].reduction && tiling.loops[axis].blocks() > 1);
    }
    for (const auto& transfer : body.transfers) first_store_ += transfer.written ? 0 : 1;
  }

  void write() {
    const Step* anchor = body_.anchor ? &body_.steps[*body_.anchor] : nullptr;
    const bool phased =
        anchor != nullptr && anchor->scratch != no_buffer && !anchor->op->properties.scores_keys &&
        std::any_of(tiling_.order.begin(), tiling_.order.end(), [&](std::size_t axis) {
          const TileLoop& loop = tiling_.loops[axis];
          return body_.axes[axis].reduction &&
                 (loop.tile < loop.extent || body_.buffers[anchor->scratch].memory == Memory::l0c);
        });
    std::size_t parallel = 0;
    std::size_t reducing = 0;
    bool started = false;
    write_level(0);
    for (std::size_t depth = 1; depth <= tiling_.order.size(); ++depth) {
      const std::size_t axis = tiling_.order[depth - 1];
      if (phased && body_.axes[axis].reduction && !std::exchange(started, true))
        write_phase(Step::Phase::init);
      if (!tiling_.repeats(axis)) continue;
      program_.body.emplace_back(For{axis});
      ++(body_.axes[axis].reduction ? reducing : parallel);
      write_level(depth);
    }
    if (anchor != nullptr) {
      write_phase(phased ? Step::Phase::update : Step::Phase::whole);
      program_.body.insert(program_.body.end(), reducing, End{});
      if (phased) write_phase(Step::Phase::finish);
      write_stores(anchor->outputs);
    }
    for (std::size_t index = 0; index < body_.steps.size(); ++index) {
      if (follows_[index]) write_step(body_.steps[index]);
    }

    program_.body.insert(program_.body.end(), parallel, End{});
  }

 private:
  [[nodiscard]] std::size_t depth_of(std::size_t buffer) const {
    std::size_t depth = tiling_.order.size();
    while (depth > 0 &&
           (((axes_followed(body_.buffers[buffer]) >> tiling_.order[depth - 1]) & 1U) == 0 ||
            !tiling_.repeats(tiling_.order[depth - 1])))
      --depth;
    return depth;
  }

  /// The loads, and the steps that need nothing from the anchor, whose tiles move at `depth`.
  void write_level(std::size_t depth) {
    for (std::size_t argument = 0; argument < body_.transfers.size(); ++argument) {
      const auto& transfer = body_.transfers[argument];
      if (!transfer.written && depth_of(transfer.buffer) == depth)
        program_.body.emplace_back(Load{argument, transfer.buffer});
    }
    for (const auto& transfer : body_.transfers) {
      if (!transfer.written && depth_of(transfer.buffer) == depth) write_stores({transfer.buffer});
    }
    for (std::size_t index = 0; index < body_.steps.size(); ++index) {
      const Step& step = body_.steps[index];
      if (index != body_.anchor && !follows_[index] && depth_of(step.outputs.front()) == depth)
        write_step(step);
    }
  }

  void write_step(const Step& step) {
    program_.body.emplace_back(step);
    write_stores(step.outputs);
  }

  void write_phase(Step::Phase phase) {
    Step step = body_.steps[*body_.anchor];
    step.phase = phase;
    if (phase == Step::Phase::whole && !step.op->properties.scores_keys) step.scratch = no_buffer;
    program_.body.emplace_back(std::move(step));
  }

  /// Sends on what has just been put in `buffers`: to other memories, and off the core.
  void write_stores(const std::vector<std::size_t>& buffers) {
    for (const std::size_t buffer : buffers) {
      for (std::size_t argument = first_store_; argument < body_.transfers.size(); ++argument) {
        if (body_.transfers[argument].buffer == buffer)
          program_.body.emplace_back(Store{argument, buffer, shared_});
      }
      for (const Move& move : body_.moves) {
        if (move.from != buffer) continue;
        program_.body.emplace_back(move);
        write_stores({move.to});
      }
    }
  }

  const KernelBody& body_;
  const Tiling& tiling_;
  TileProgram& program_;
  std::vector<bool> follows_;
  std::size_t first_store_ = 0;
  bool shared_ = false;  ///< Several cores each add up a part of the reduction.
};

void place_buffers(std::vector<Buffer>& buffers, const KernelBody& body,
                   const TilingProblem& problem, const Tiling& tiling, const Target& target) {
  const auto maps = memory_maps(problem, tiling, target);
  std::array<MemoryMap, core_memory_count> used{};
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    Buffer& buffer = buffers[index];
    if (buffer.memory == Memory::global) continue;
    const Room room = room_for(problem, problem.operands[index], tiling, target);
    buffer.size = room.size;
    buffer.copies = room.copies;
    if (body.rooms[index] != index) continue;
    const auto memory = static_cast<std::size_t>(buffer.memory);
    Bytes& taken = room.copies == 2 ? used[memory].doubled : used[memory].single;
    buffer.offset = MemoryMap::start(buffer.memory, target) + taken +
                    (room.copies == 2 ? 0 : maps[memory].doubled);
    if (room.copies == 2) buffer.pitch = maps[memory].pitch(buffer.memory, target);
    taken += room.size;
  }
  for (std::size_t index = 0; index < buffers.size(); ++index)
    buffers[index].offset = buffers[body.rooms[index]].offset;
}

/// Unless the chip has a demand, a tile lies as the argument that it is first moved to or from
/// does, and a temporary as the last result.
void lay_out_buffers(std::vector<Buffer>& buffers, const KernelBody& body,
                     std::span<const Layout> layouts) {
  const auto offer = [](Buffer& buffer, const Layout& layout) {
    if (buffer.memory != Memory::global && buffer.layout.empty() &&
        layout.size() == buffer.whole.size())
      buffer.layout = layout;
  };
  const auto spread = [&] {
    for (const Move& move : body.moves) offer(buffers[move.to], buffers[move.from].layout);
    for (auto move = body.moves.rbegin(); move != body.moves.rend(); ++move)
      offer(buffers[move->from], buffers[move->to].layout);
    for (const Move& move : body.moves) offer(buffers[move.to], buffers[move.from].layout);
  };
  for (std::size_t argument = 0; argument < layouts.size(); ++argument) {
    offer(buffers[body.transfers[argument].buffer], layouts[argument]);
    spread();
  }
  for (Buffer& buffer : buffers) {
    if (!layouts.empty()) offer(buffer, layouts.back());
    offer(buffer, row_major(buffer.whole.size()));
  }
}

/// The elements of `buffer` along the axes that follow `index`, summed over that loop's tiles.
std::int64_t elements_along(const Buffer& buffer, std::size_t index, const TileLoop& loop,
                            std::int64_t origin) {
  Access access;
  Extents extents;
  for (std::size_t axis = 0; axis < buffer.access.size(); ++axis) {
    if (!is_window(buffer.access[axis]) || std::cmp_not_equal(buffer.access[axis].axis, index))
      continue;
    access.emplace_back(buffer.access[axis]).axis = 0;
    extents.push_back(buffer.whole[axis]);
  }
  if (access.size() == 1 && access[0] == AxisAccess::same(0) && origin + loop.extent <= extents[0])
    return loop.extent;
  std::int64_t total = 0;
  Box tile{{0}, {0}};
  loop.for_each_tile([&](std::int64_t start, std::int64_t extent) {
    tile.origin[0] = origin + start;
    tile.extents[0] = extent;
    total += element_count(footprint(access, extents, tile).extents);
  });
  return total;
}

Bytes bytes_moved(const TileProgram& program, const Buffer& buffer, const Extents& origin,
                  std::uint64_t open_loops) {
  Bytes bytes = size_of(buffer.dtype);
  for (std::size_t axis = 0; axis < buffer.access.size(); ++axis) {
    if (!is_window(buffer.access[axis])) bytes *= buffer.whole[axis];
  }
  for (std::size_t index = 0; index < program.loops.size(); ++index) {
    const TileLoop& loop = program.loops[index];
    bytes *= ((axes_followed(buffer) >> index) & 1U) != 0
                 ? elements_along(buffer, index, loop, origin[index])
             : ((open_loops >> index) & 1U) != 0 ? loop.tiles()
                                                 : loop.blocks();
  }
  return bytes;
}

}  // namespace

TilingProblem problem_of(const KernelBody& body, const Extents& extents,
                         std::span<const Layout> layouts, const Target& target) {
  TilingProblem problem{.axes = body.axes};
  if (!body.steps.empty()) problem.anchor = body.steps[body.anchor.value_or(0)].op->key.name;
  for (std::size_t axis = 0; axis < extents.size(); ++axis)
    problem.axes[axis].extent = extents[axis];
  const auto describe = [&](std::size_t index, Role role, const Layout* layout) {
    const Buffer& buffer = body.buffers[index];
    if (!buffer.layout.empty()) layout = &buffer.layout;
    TilingProblem::Operand operand{{}, size_of(buffer.dtype),     role, buffer.memory,
                                   0,  body.rooms[index] != index};
    operand.axes.reserve(buffer.whole.size());
    for (std::size_t level = 0; level < buffer.whole.size(); ++level) {
      const std::size_t axis = layout != nullptr ? (*layout)[level] : level;
      const AxisAccess& along = buffer.access[axis];
      const std::int64_t block = block_size(buffer.blocks, axis);
      operand.axes.push_back({buffer.whole[axis], along, block});
      if (block != 1 && along == AxisAccess::same(along.axis))
        prefer_multiples(problem.axes[along.axis], block);
    }
    return operand;
  };
  problem.operands.resize(body.buffers.size(), {.role = Role::computed});
  for (std::size_t argument = 0; argument < body.transfers.size(); ++argument) {
    const auto& transfer = body.transfers[argument];
    auto operand = describe(transfer.buffer, transfer.written ? Role::stored : Role::loaded,
                            &layouts[argument]);
    if (problem.operands[transfer.buffer].role == Role::computed) {
      problem.operands[transfer.buffer] = std::move(operand);
    } else {
      problem.operands.emplace_back(std::move(operand)).reuses_room = true;
    }
  }
  for (std::size_t index = 0; index < body.buffers.size(); ++index) {
    if (problem.operands[index].role == Role::computed)
      problem.operands[index] = describe(index, Role::computed, nullptr);
  }
  for (const Step& step : body.steps) {
    problem.operands[step.outputs.front()].compute_cycles += cycles_per_element(body, step, target);
    if (step.scratch == no_buffer || step.op->properties.scores_keys) continue;
    auto& partial = problem.operands[step.scratch];
    partial.role = Role::partial;
    partial.compute_cycles =
        2 * static_cast<double>(partial.element_size) / target.rates.vector_bytes;
    if (step.op->op_class == OpClass::contraction) continue;
    auto& reduced = problem.operands[step.inputs.front()];
    reduced.compute_cycles += static_cast<double>(reduced.element_size) / target.rates.vector_bytes;
  }
  for (const Move& move : body.moves) {
    auto& moved = problem.operands[move.to];
    moved.compute_cycles += static_cast<double>(moved.element_size) / target.rates.vector_bytes;
  }
  // The loops run in the order of the last result's memory, and any others outside those.
  std::vector<bool> ordered(problem.axes.size());
  // A copy straight through one buffer has a further operand for its store.
  const std::size_t last = problem.operands.size() > body.buffers.size()
                               ? body.buffers.size()
                               : body.transfers.back().buffer;
  for (const auto& axis : problem.operands[last].axes) {
    if (!is_window(axis.access) || ordered[axis.access.axis]) continue;
    ordered[axis.access.axis] = true;
    problem.order.push_back(axis.access.axis);
  }
  for (std::size_t axis = 0, outer = 0; axis < ordered.size(); ++axis) {
    if (ordered[axis]) continue;
    const std::size_t place = problem.axes[axis].reduction ? problem.order.size() : outer++;
    problem.order.insert(problem.order.begin() + static_cast<std::ptrdiff_t>(place), axis);
  }
  return problem;
}

TilingProblem row_major_problem(const KernelBody& body, const Target& target) {
  std::vector<Layout> layouts;
  layouts.reserve(body.transfers.size());
  for (const auto& transfer : body.transfers)
    layouts.push_back(row_major(body.buffers[transfer.buffer].whole.size()));
  return problem_of(body, body.all().extents, layouts, target);
}

TileProgram lower(const KernelBody& body, const TilingProblem& problem, const Tiling& tiling,
                  std::span<const Layout> layouts, const Target& target) {
  TileProgram program{tiling.loops, body.buffers, {}};
  place_buffers(program.buffers, body, problem, tiling, target);
  if (!target.cached) lay_out_buffers(program.buffers, body, layouts);
  Lowering(body, tiling, program).write();
  return program;
}

std::vector<Bytes> transfer_bytes(const TileProgram& program, const Extents& origin) {
  std::vector<Bytes> bytes;
  std::vector<std::size_t> arguments(program.buffers.size());
  std::vector<std::uint64_t> open{0};
  const auto count = [&](std::size_t argument, std::size_t buffer) {
    if (argument >= bytes.size()) bytes.resize(argument + 1);
    bytes[argument] = bytes_moved(program, program.buffers[buffer], origin, open.back());
    arguments[buffer] = argument;
  };
  for (const Instruction& instruction : program.body) {
    if (const auto* loop = std::get_if<For>(&instruction))
      open.push_back(open.back() | (std::uint64_t{1} << loop->loop));
    if (std::holds_alternative<End>(instruction)) open.pop_back();
    if (const auto* load = std::get_if<Load>(&instruction)) count(load->argument, load->buffer);
    if (const auto* store = std::get_if<Store>(&instruction)) count(store->argument, store->buffer);
    const auto* step = std::get_if<Step>(&instruction);
    if (step == nullptr || program.buffers[step->outputs.front()].memory == Memory::global)
      continue;
    // A gather reads one element of its table for each that it makes.
    const Buffer& result = program.buffers[step->outputs.front()];
    for (const std::size_t input : step->inputs) {
      if (input == no_buffer || program.buffers[input].memory != Memory::global) continue;
      bytes[arguments[input]] = bytes_moved(program, result, origin, open.back()) /
                                size_of(result.dtype) * size_of(program.buffers[input].dtype);
    }
  }
  return bytes;
}

}  // namespace fusile::detail

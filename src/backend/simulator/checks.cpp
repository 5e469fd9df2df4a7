// What can be told of a task without running it.
#include <algorithm>
#include <set>
#include <utility>

#include "core.hpp"
#include "fusile/program/detail/demands.hpp"
#include "fusile/program/dma.hpp"

namespace fusile::detail {
namespace {

bool are_sound(const AxisBlocks& blocks, std::size_t rank) {
  return std::all_of(blocks.begin(), blocks.end(), [&](const AxisBlock& block) {
    const auto shares_axis = [&](const AxisBlock& other) { return other.axis == block.axis; };
    return block.axis < rank && block.size > 1 &&
           std::count_if(blocks.begin(), blocks.end(), shares_axis) == 1;
  });
}

class TaskChecker {
 public:
  TaskChecker(const Task& task, const Target& target)
      : task_(task), program_(task.kernel->program), target_(target) {}

  void check() const {
    for (std::size_t index = 0; index < program_.buffers.size(); ++index) check_buffer(index);
    for (const Memory memory : core_memories) check_banks(memory);
    if (target_.streaming) check_streams();
    for (const Instruction& instruction : program_.body)
      std::visit([&](const auto& one) { check(one); }, instruction);
  }

 private:
  [[nodiscard]] const Buffer& buffer(std::size_t index) const {
    if (index >= program_.buffers.size()) fail(ErrorKind::fault, "it has no buffer ", index);
    return program_.buffers[index];
  }

  void check_buffer(std::size_t index) const {
    const Buffer& room = buffer(index);
    if (room.memory == Memory::global) return;
    const std::string_view memory = target_.name_of(room.memory);
    const Layout axes = row_major(room.whole.size());
    if (!std::is_permutation(axes.begin(), axes.end(), room.layout.begin(), room.layout.end()) ||
        !are_sound(room.blocks, axes.size()))
      fail(ErrorKind::fault, "buffer ", index, " has no proper layout");
    if (room.copies != 1 && (room.copies != target_.buffer_copies || room.pitch < room.size))
      fail(ErrorKind::fault, "buffer ", index, " must have one copy, or ", target_.buffer_copies,
           " apart");
    if (room.offset < 0 || room.end() > target_.capacity(room.memory)) {
      fail(ErrorKind::fault, "buffer ", index, " overflows ", memory, ": it ends at byte ",
           room.end(), " of ", target_.capacity(room.memory));
    }
    if (room.size > 0 && room.offset < target_.traits(room.memory).reserved)
      fail(ErrorKind::fault, "buffer ", index, " lies in the reserved bytes of ", memory);
    const Bytes alignment = target_.alignment(room.memory);
    if (room.offset % alignment != 0 || room.size % alignment != 0 || room.pitch % alignment != 0) {
      fail(ErrorKind::fault, "buffer ", index,
           " is misaligned: its offset and size must be multiples of ", alignment);
    }
    if (target_.max_tile_extent == INT64_MAX) return;
    for (const std::size_t axis : axes) {
      for_each_span(program_, task_.origin, room, axis, [&](std::int64_t, std::int64_t extent) {
        if (extent <= target_.max_tile_extent) return;
        fail(ErrorKind::fault, "a tile of buffer ", index, " has ", extent,
             " positions along axis ", axis, ", and ", target_.name, " takes ",
             target_.max_tile_extent);
      });
    }
  }

  /// What comes into UB is read once at most, and in the same round of the same loop.
  void check_streams() const {
    constexpr std::size_t gone = SIZE_MAX;
    constexpr std::size_t table = SIZE_MAX - 1;
    std::vector<std::size_t> filled_in(program_.buffers.size(), gone);
    std::vector<std::size_t> loops{program_.body.size()};
    const auto take = [&](std::size_t index) {
      if (index == no_buffer || buffer(index).memory != Memory::ub || filled_in[index] == table)
        return;
      if (std::exchange(filled_in[index], gone) != loops.back())
        fail(ErrorKind::fault, "buffer ", index, " is kept or read twice, but ", target_.name,
             " streams");
    };
    for (std::size_t at = 0; at < program_.body.size(); ++at) {
      const Instruction& one = program_.body[at];
      if (std::holds_alternative<For>(one)) loops.push_back(at);
      if (std::holds_alternative<Lead>(one)) loops.push_back(loops.back());
      if (std::holds_alternative<End>(one) && loops.size() > 1) loops.pop_back();
      if (const auto* load = std::get_if<Load>(&one))
        filled_in.at(load->buffer) =
            is_parameter_table(buffer(load->buffer)) ? table : loops.back();
      if (const auto* store = std::get_if<Store>(&one)) take(store->buffer);
      if (const auto* move = std::get_if<Move>(&one)) {
        take(move->from);
        filled_in.at(move->to) = loops.back();
      }
      const auto* step = std::get_if<Step>(&one);
      if (step == nullptr) continue;
      if (step->phase != Step::Phase::whole) take(step->scratch);
      for (const std::size_t input : std::set(step->inputs.begin(), step->inputs.end()))
        take(input);
      for (const std::size_t output : step->outputs) filled_in.at(output) = loops.back();
    }
  }

  void check_banks(Memory memory) const {
    const int banks = target_.traits(memory).banks;
    if (banks <= 1) return;
    const Bytes size = std::max<Bytes>(target_.capacity(memory) / banks, 1);
    const auto is_doubled = [&](const Buffer& one) {
      return one.memory == memory && one.copies > 1;
    };
    for (const Buffer& first : program_.buffers) {
      for (const Buffer& second : program_.buffers) {
        if (!is_doubled(first) || !is_doubled(second)) continue;
        const Bytes shared = std::max(first.offset, second.offset + second.pitch) / size;
        if (shared * size <
            std::min(first.offset + first.size, second.offset + second.pitch + second.size)) {
          fail(ErrorKind::fault, "bank ", shared, " of ", target_.name_of(memory),
               " holds both a first and a second copy");
        }
      }
    }
  }

  void require_route(Memory from, Memory to) const {
    if (target_.transfers.has(from, to)) return;
    fail(ErrorKind::fault, target_.name, " has no transfer from ", target_.name_of(from), " to ",
         target_.name_of(to));
  }

  void check_argument(std::size_t index, const Buffer& room) const {
    if (index >= task_.arguments.size()) fail(ErrorKind::fault, "it has no argument ", index);
    const Argument& argument = task_.arguments[index];
    if (argument.dtype != room.dtype || argument.strides.size() != room.whole.size() ||
        !are_sound(argument.blocks, room.memory == Memory::global ? 0 : room.whole.size()))
      fail(ErrorKind::fault, "argument ", index, " does not match its buffer");
  }

  void check(const For& /*loop*/) const {}
  void check(const End& /*end*/) const {}
  void check(const Alias& alias) const { require_same_memory(alias.from, alias.to); }
  void check(const Roll& roll) const { require_same_memory(roll.buffer, roll.fresh); }

  void require_same_memory(std::size_t room, std::size_t part) const {
    if (buffer(room).memory != buffer(part).memory)
      fail(ErrorKind::fault, "buffer ", part, " is not in the memory of buffer ", room);
  }

  void check(const Lead& lead) const {
    if (const std::int64_t team = program_.loops.at(lead.loop).blocks(); team > target_.team_cores)
      fail(ErrorKind::fault, "a team of ", team, " cores shares a reduction, and ", target_.name,
           " allows ", target_.team_cores);
  }

  void check(const Wait& wait) const {
    for (const std::size_t index : wait.buffers) {
      if (buffer(index).memory == Memory::global)
        fail(ErrorKind::fault, "it waits for buffer ", index, ", which is global");
    }
  }

  void check(const Load& load) const {
    const Buffer& room = buffer(load.buffer);
    check_argument(load.argument, room);
    if (room.memory != Memory::global) require_route(Memory::global, room.memory);
  }

  void check(const Store& store) const {
    const Buffer& room = buffer(store.buffer);
    check_argument(store.argument, room);
    if (room.memory == Memory::global) fail(ErrorKind::fault, "it stores a global buffer");
    require_route(room.memory, Memory::global);
    if (store.accumulates && !target_.atomic_add)
      fail(ErrorKind::fault, target_.name, " cannot add atomically");
  }

  void check(const Move& move) const {
    const Buffer& from = buffer(move.from);
    const Buffer& to = buffer(move.to);
    if (from.dtype != to.dtype || from.whole != to.whole || from.access != to.access ||
        from.layout != to.layout || from.blocks != to.blocks || from.memory == Memory::global) {
      fail(ErrorKind::fault, "it moves buffer ", move.from, " to buffer ", move.to,
           ", which holds other tiles");
    }
    require_route(from.memory, to.memory);
  }

  void check(const Step& step) const {
    if (step.phase != Step::Phase::whole &&
        (step.scratch == no_buffer || step.op->reducer.update == nullptr))
      fail(ErrorKind::fault, "it splits ", step.op->key.name, " without partial results");
    const std::size_t second =
        step.op->op_class == OpClass::contraction ? step.op->second_factor() : 0;
    const Buffer& result = buffer(step.outputs.at(0));
    // A product with no axis to sum along, such as a depthwise one, is the vector unit's work.
    const bool sums =
        step.alignment.empty()
            ? program_.loops.size() > result.whole.size()
            : step.scratch != no_buffer || (second != 0 && !target_.streaming &&
                                            buffer(step.inputs.at(second)).memory != Memory::ub);
    const bool multiplies = second != 0 && step.op->reducer.update != nullptr && sums;
    DataTypes dtypes;
    for (const std::size_t output : step.outputs) {
      dtypes.push_back(buffer(output).dtype);
      if (!multiplies || buffer(output).memory != Memory::l0c) require_in(output, Memory::ub, step);
    }
    for (std::size_t operand = 0; operand < step.inputs.size(); ++operand) {
      const std::size_t input = step.inputs[operand];
      if (input == no_buffer) continue;
      const bool is_data = operand == 0 || operand == second;
      if (is_data) dtypes.push_back(buffer(input).dtype);
      if (buffer(input).memory != Memory::global)
        require_in(input,
                   (multiplies || (second != 0 && target_.streaming)) && is_data
                       ? factor_memory(target_, operand != 0)
                       : Memory::ub,
                   step);
    }
    if (const std::string missing = missing_capability(*step.op, dtypes, target_); !missing.empty())
      fail(ErrorKind::fault, missing);
    if (multiplies) check_sums(step, result);
    for (const LayoutDemand& demand : layout_demands(step, program_.buffers, target_.layouts))
      check_layout(demand, step);
  }

  void require_in(std::size_t index, Memory memory, const Step& step) const {
    if (buffer(index).memory == memory) return;
    fail(ErrorKind::fault, step.op->key.name, " needs buffer ", index, " in ",
         target_.name_of(memory), ", not in ", target_.name_of(buffer(index).memory));
  }

  void check_sums(const Step& step, const Buffer& result) const {
    if (step.scratch == no_buffer) {
      if (target_.l0c_size == 0) return;
      fail(ErrorKind::fault, step.op->key.name, " must sum in ", target_.name_of(Memory::l0c));
    }
    const Buffer& sums = buffer(step.scratch);
    require_in(step.scratch, target_.l0c_size > 0 ? Memory::l0c : Memory::ub, step);
    if (!target_.accumulator_dtypes.contains(sums.dtype))
      fail(ErrorKind::fault, target_.name, " has no accumulator for ", sums.dtype);
    if (sums.memory != result.memory) require_route(sums.memory, result.memory);
  }

  /// Holds for the buffer, for those that its tiles pass through, and for their arguments.
  void check_layout(const LayoutDemand& demand, const Step& step) const {
    std::vector<bool> linked(program_.buffers.size());
    linked[demand.buffer] = true;
    for (std::size_t hop = 0; hop < core_memory_count; ++hop) {
      for (const Instruction& instruction : program_.body) {
        const auto* move = std::get_if<Move>(&instruction);
        if (const auto* alias = std::get_if<Alias>(&instruction);
            alias != nullptr && linked.at(alias->to))
          linked.at(alias->from) = true;
        if (move != nullptr && (linked.at(move->from) || linked.at(move->to)))
          linked[move->from] = linked.at(move->to) = true;
      }
    }
    const Buffer& room = buffer(demand.buffer);
    bool met = room.layout == demand.layout &&
               (room.blocks == demand.blocks || room.blocks == demand.fewest_blocks);
    const auto follow = [&](const auto* transfer) {
      if (transfer == nullptr || !linked.at(transfer->buffer)) return;
      check_argument(transfer->argument, room);
      met = met && lies_as(task_.arguments[transfer->argument], demand.layout, room.blocks);
    };
    for (const Instruction& instruction : program_.body) {
      follow(std::get_if<Load>(&instruction));
      follow(std::get_if<Store>(&instruction));
    }
    if (!met) {
      fail(ErrorKind::fault, "buffer ", demand.buffer,
           " or its argument is not in the layout that ", step.op->key.name, " has on ",
           target_.name);
    }
  }

  const Task& task_;
  const TileProgram& program_;
  const Target& target_;
};

}  // namespace

void check_task(const Task& task, const Target& target) { TaskChecker(task, target).check(); }

}  // namespace fusile::detail

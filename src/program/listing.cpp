#include <algorithm>
#include <string>
#include <unordered_set>

#include "fusile/graph/dump.hpp"
#include "fusile/program/flow.hpp"

namespace fusile {
namespace {

using detail::join_text;

std::string access_text(const AxisAccess& along) {
  if (along.kind != AxisAccess::Kind::window)
    return along.kind == AxisAccess::Kind::indexed ? "indexed" : "all";
  std::string text = join_text('i', along.axis);
  if (along.shift != 0) text = join_text('(', text, along.shift > 0 ? "+" : "", along.shift, ')');
  if (along.divisor != 1) text += join_text('/', along.divisor);
  if (along.stride != 1) text += join_text('*', along.stride);
  if (along.offset != 0) text += join_text(along.offset > 0 ? "+" : "", along.offset);
  return along.extent == 1 ? text : join_text(text, ':', along.extent);
}

std::string reach_text(const Reach& reach) {
  const auto& [first, end, seen] = reach.trim;
  std::string text = access_text(reach.access);
  if (first != 0 || end != INT64_MAX)
    text += join_text(" in ", first, "..", end == INT64_MAX ? "" : join_text(end));
  return seen == 0 ? text : join_text(text, " less ", seen, " seen");
}

std::string buffer_list(const std::vector<std::size_t>& buffers) {
  std::string text;
  for (const std::size_t buffer : buffers) {
    text += join_text(text.empty() ? "" : ", ", buffer == no_buffer ? "_" : join_text('b', buffer));
  }
  return text;
}

std::string serial_text(const SerialAxes& axes) {
  return axes.empty() ? "" : join_text(", serially along ", axes);
}

std::string blocks_text(const AxisBlocks& blocks) {
  std::string text;
  for (const AxisBlock& block : blocks)
    text += join_text(text.empty() ? " in blocks of " : " x ", block.size, " on axis ", block.axis);
  return text;
}

std::string room_text(const Buffer& buffer) {
  std::string text = join_text(buffer.size, " bytes at ", buffer.memory, '+', buffer.offset);
  for (int copy = 1; copy < buffer.copies; ++copy)
    text += join_text(" and +", buffer.offset + (copy * buffer.pitch));
  if (!std::is_sorted(buffer.layout.begin(), buffer.layout.end()))
    text += join_text(", as ", buffer.layout);
  return text + blocks_text(buffer.blocks);
}

struct InstructionText {
  std::string operator()(const For& loop) const { return join_text("for i", loop.loop); }
  std::string operator()(const Lead& lead) const {
    return join_text("in the last block of i", lead.loop);
  }
  std::string operator()(const Alias& alias) const {
    std::vector<std::string> axes;
    for (const AxisAccess& along : alias.axes) {
      axes.push_back(along.kind != AxisAccess::Kind::window ? "-"
                     : along.offset == 0                    ? join_text(along.axis)
                                         : join_text(along.axis, '+', along.offset));
    }
    return join_text('b', alias.to, " is part of b", alias.from, ", along its axes ", axes);
  }
  std::string operator()(const Roll& roll) const {
    return join_text("roll b", roll.buffer, ", leaving b", roll.fresh);
  }
  std::string operator()(const End& /*end*/) const { return "end"; }
  std::string operator()(const Load& load) const {
    return join_text("load b", load.buffer, " from a", load.argument,
                     serial_text(load.serial_axes));
  }
  std::string operator()(const Store& store) const {
    return join_text(store.accumulates ? "add b" : "store b", store.buffer, " to a", store.argument,
                     serial_text(store.serial_axes));
  }
  std::string operator()(const Move& move) const {
    return join_text("move b", move.from, " to b", move.to);
  }
  std::string operator()(const Wait& wait) const {
    return join_text(wait.queue, " waits for ", buffer_list(wait.buffers),
                     wait.until == Wait::Until::filled ? " filled" : " free");
  }
  std::string operator()(const Step& step) const {
    std::string text =
        join_text(step.makes_results() ? buffer_list(step.outputs) + " = " : "", step.op->key.name,
                  step.phase == Step::Phase::whole ? "" : join_text('.', step.phase), '(',
                  buffer_list(step.inputs));
    for (const auto& [name, value] : step.attributes) text += join_text(", ", name, '=', value);
    return join_text(text, ')', step.scratch == no_buffer ? "" : join_text(" in b", step.scratch),
                     step.workspace == no_buffer ? "" : join_text(" and b", step.workspace));
  }
};

std::string address_text(const Address& address) {
  const bool is_port =
      address.region == MemoryRegion::input || address.region == MemoryRegion::output;
  return join_text(address.region, is_port ? join_text(address.index) : "", '+', address.offset);
}

std::string ring_text(const Ring& ring) {
  return ring.positions == 0 ? ""
                             : join_text(" in a ring of ", ring.positions, " along ", ring.axis);
}

std::string task_text(const Task& task, const Levels& levels) {
  std::string text = join_text("task ", detail::printable(task.name), ": ", task.kernel->signature,
                               ", ", task.block_count(), " blocks, stream ", task.stream);
  if (task.slices > 1)
    text += join_text(", slice ", task.slice + 1, " of ", task.slices, " at ", task.origin);
  if (!task.waits.empty()) text += join_text(", waits for ", task.waits);
  if (task.signal) text += join_text(", signals ", *task.signal);
  text += join_text(", ", detail::size_text(task.dram_bytes), " off chip\n");
  if (!task.fallback_reason.empty()) text += "  because " + task.fallback_reason + '\n';
  for (std::size_t index = 0; index < task.arguments.size(); ++index) {
    const Argument& argument = task.arguments[index];
    text += join_text("  a", index,
                      argument.zeroed    ? " zeroed t"
                      : argument.written ? " out t"
                                         : " in t",
                      argument.tensor, ' ', argument.dtype, argument.box.extents, " strides ",
                      argument.strides, blocks_text(argument.blocks), ring_text(argument.ring),
                      " at ", address_text(argument.address), '\n');
  }
  for (const L2Entry& entry : task.l2) {
    const Level& level = levels[entry.level];
    text += join_text("  ", level.name, " t", entry.tensor, ": ",
                      level.flat ? join_text(entry.mirror.size, " bytes at ", entry.offset)
                                 : join_text(entry.pages.size(), " pages"),
                      ", ", entry.reads_left, " reads left", entry.preload ? ", preloaded" : "",
                      entry.write_back ? ", written back" : "", '\n');
  }
  return text;
}

}  // namespace

std::string to_string(const TileProgram& program) {
  std::string text;
  for (std::size_t index = 0; index < program.loops.size(); ++index) {
    const TileLoop& loop = program.loops[index];
    text += join_text("  i", index, ": ", loop.extent, " in blocks of ", loop.block, ", tiles of ",
                      loop.tile, '\n');
  }
  for (std::size_t index = 0; index < program.buffers.size(); ++index) {
    const Buffer& buffer = program.buffers[index];
    std::vector<std::string> accesses;
    while (accesses.size() < buffer.access.size())
      accesses.push_back(reach_text(buffer.reach(accesses.size())));
    text += join_text("  b", index, ": ", accesses, " of ", buffer.dtype, buffer.whole, ", ",
                      buffer.memory == Memory::global ? "global" : room_text(buffer), '\n');
  }
  std::size_t depth = 1;
  for (const Instruction& instruction : program.body) {
    if (std::holds_alternative<End>(instruction)) --depth;
    text += std::string(2 * depth, ' ') + std::visit(InstructionText(), instruction) + '\n';
    if (std::holds_alternative<For>(instruction) || std::holds_alternative<Lead>(instruction))
      ++depth;
  }
  return text;
}

namespace {

std::string flow_text(const Program& program) {
  constexpr std::array<std::string_view, 5> verbs{"run", "branch", "loop", "append", "append"};
  constexpr std::array<std::string_view, 3> kinds{"planned", "open, at usual sizes", "on the host"};
  const Flow& flow = *program.flow();
  std::string text;
  for (std::size_t index = 0; index < flow.regions.size(); ++index) {
    const Flow::Region& region = flow.regions[index];
    text +=
        join_text("region ", index, ", ", kinds[static_cast<std::size_t>(region.kind)], " {\n",
                  region.program ? to_string(*region.program) : to_string(*region.graph), "}\n");
  }
  std::size_t next = 0;
  for (const Port& port : program.inputs()) {
    text += join_text("value ", next, " = input ", detail::printable(port.name), " : ",
                      flow.input_types[next], '\n');
    ++next;
  }
  for (const Flow::Statement& statement : flow.statements) {
    std::vector<std::size_t> results(statement.result_count);
    for (std::size_t& result : results) result = next++;
    text += join_text("values ", results, " = ", verbs[static_cast<std::size_t>(statement.kind)],
                      statement.regions.empty() ? "" : join_text(" regions ", statement.regions),
                      " on values ", statement.operands, "  # ", detail::printable(statement.name),
                      '\n');
  }
  for (const Flow::Variable& variable : flow.variables)
    text += join_text("value ", variable.input, " becomes value ", variable.next, '\n');
  return text + join_text("outputs: values ", flow.outputs, '\n');
}

}  // namespace

std::string to_string(const Program& program) {
  if (program.flow() != nullptr) return flow_text(program);
  std::string kernels;
  std::string tasks;
  std::unordered_set<std::string> headings;
  for (const Task& task : program.tasks()) {
    const std::string heading =
        join_text("kernel ", task.kernel->signature, ": ", task.kernel->kind, '\n');
    if (headings.insert(heading).second) kernels += heading + to_string(task.kernel->program);
    tasks += task_text(task, program.target().shared_levels());
  }
  return kernels + tasks;
}

}  // namespace fusile

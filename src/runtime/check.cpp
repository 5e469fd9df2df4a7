// Regions, ports, weights, and where each task's arguments lie.
#include "check.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "fusile/hardware/hardware.hpp"

namespace fusile::detail {
namespace {

/// Backends keep tables that are indexed by tensor, page and block.
constexpr std::int64_t longest_table = std::int64_t{1} << 22U;

class ProgramChecker {
 public:
  explicit ProgramChecker(const ProgramParts& parts) : parts_(parts) {}

  void check() {
    check_sizes();
    check_ports(parts_.inputs, MemoryRegion::input);
    check_ports(parts_.outputs, MemoryRegion::output);
    for (const FixedInput& fixed : parts_.fixed_inputs)
      check_tensor(fixed.tensor.dtype(), fixed.tensor.extents());
    for (const Weight& weight : parts_.weights) check_weight(weight);
    for (const Task& task : parts_.tasks)
      blaming([&] { return printable(task.name); }, [&] { check_task(task); });
    insist(used_weights_.size() == weights_.size(), "a weight is read by no task");
  }

  void check_sizes() const {
    const Target& target = parts_.target;
    const MatrixBlock& block = target.matrix_block;
    check_name(target.name);
    for (const Memory memory : core_memories) check_name(target.name_of(memory));
    for (const Bytes size : {parts_.data_size, parts_.weight_size, parts_.variable_size,
                             target.l2_size, target.ub_alignment, target.dram_alignment})
      insist(in_range(size, 0), "a region cannot have the size or alignment ", size);
    for (const Memory memory : core_memories) {
      insist(in_range(target.capacity(memory), 0) && in_range(target.traits(memory).reserved, 0) &&
                 in_range(target.alignment(memory),
                          core_rules(target).copies_tiles ? 1 : size_of(DType::float64)),
             "the target's ", memory, " has an impossible size");
    }
    for (const std::int64_t count : {block.m, block.k, block.n, std::int64_t{target.l2_pages}})
      insist(in_range(count, 1, longest_table), "the target cannot have a count of ", count);
    check_target(target);
    for (const Level& level : target.shared_levels()) {
      check_name(level.name);
      insist(in_range(level.size, 0) && in_range(level.pages, 1, longest_table), "the target's ",
             level.name, " has an impossible size");
    }
  }

 private:
  /// Backends put these into their messages as they are.
  static void check_name(std::string_view name) {
    insist(printable(name) == name, "the target cannot have the name ", printable(name));
  }

  void check_ports(std::span<const Port> ports, MemoryRegion own) const {
    for (std::size_t index = 0; index < ports.size(); ++index) {
      const Port& port = ports[index];
      const Bytes size = check_tensor(port.dtype, port.extents);
      const Bytes offset = port.address.offset;
      insist(port.address.region == MemoryRegion::variable
                 ? in_range(offset, 0, parts_.variable_size - size) &&
                       offset % size_of(port.dtype) == 0
                 : port.address == Address{own, index, 0},
             own, ' ', index, " lies outside its region");
    }
  }

  void check_weight(const Weight& weight) {
    const Bytes size = check_tensor(weight.constant.dtype(), weight.constant.extents());
    insist(weight.tensor < longest_table && weights_.emplace(weight.tensor, &weight).second,
           "a weight cannot be tensor ", weight.tensor);
    insist(in_range(weight.offset, 0, parts_.weight_size - size) &&
               weight.offset % size_of(weight.constant.dtype()) == 0,
           "tensor ", weight.tensor, " lies outside the weight region");
  }

  /// The bytes that something of `tensor` at `address` may touch.
  [[nodiscard]] ByteSpan room_at(const Address& address, std::size_t tensor) const {
    if (address.region == MemoryRegion::data) return {{}, parts_.data_size};
    if (address.region == MemoryRegion::variable) return {{}, parts_.variable_size};
    if (address.region == MemoryRegion::weight) {
      const auto found = weights_.find(tensor);
      insist(found != weights_.end(), "tensor ", tensor, " is not a weight");
      const Weight& weight = *found->second;
      return {{MemoryRegion::weight, 0, weight.offset},
              weight.constant.size() * size_of(weight.constant.dtype())};
    }
    const auto& ports = address.region == MemoryRegion::input ? parts_.inputs : parts_.outputs;
    insist(address.index < ports.size() && ports[address.index].address.region == address.region,
           "there is no ", address.region, ' ', address.index);
    return {{}, ports[address.index].size()};
  }

  void check_span(const ByteSpan& span, std::size_t tensor, bool written) const {
    const MemoryRegion region = span.start.region;
    const ByteSpan room = room_at(span.start, tensor);
    insist(region == MemoryRegion::input || region == MemoryRegion::output || span.start.index == 0,
           "there is only one ", region, " region");
    insist(in_range(span.start.offset, -largest_size) && in_range(span.size, 0) &&
               (span.size == 0 ||
                (span.start.offset >= room.start.offset && span.end() <= room.end())),
           "tensor ", tensor, " reaches outside its place in the ", region, " region");
    insist(!written || (region != MemoryRegion::input && region != MemoryRegion::weight),
           "it writes to the ", region, " region");
  }

  void check_argument(const Argument& argument) const {
    const auto& [origin, extents] = argument.box;
    check_tensor(argument.dtype, extents, argument.blocks);
    insist(origin.size() == extents.size() && argument.strides.size() == extents.size(),
           "an argument's origin, extents and strides differ in rank");
    insist(in_range(argument.address.offset, -largest_size) &&
               argument.address.offset % size_of(argument.dtype) == 0,
           "tensor ", argument.tensor, " cannot lie at byte ", argument.address.offset);
    insist(argument.written || !argument.zeroed, "it clears an argument that is only read");
    const std::int64_t volume = padded_count(Extents(extents.size(), 1), argument.blocks);
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      insist(in_range(origin[axis], 0), "an argument cannot start at ", origin);
      const std::int64_t block = block_size(argument.blocks, axis);
      const std::int64_t steps =
          argument.blocks.empty() ? extents[axis] - 1 : (origin[axis] + extents[axis] - 1) / block;
      const std::int64_t stride = argument.strides[axis];
      // A blocked tensor's span is from its first element to its last only if blocks do not
      // overlap.
      const std::int64_t least = argument.blocks.empty() ? -largest_size : block > 1 ? volume : 0;
      // Backends turn a stride into bytes even where they never step by it.
      insist(in_range(checked_mul(std::max<std::int64_t>(steps, 0), stride), -largest_size) &&
                 in_range(stride, least),
             "an argument cannot have the strides ", argument.strides);
    }
    if (argument.ring != Ring()) check_ring(argument);
    check_span(argument.span(), argument.tensor, argument.written);
  }

  void check_ring(const Argument& argument) const {
    const auto [axis, positions] = argument.ring;
    insist(axis < argument.strides.size() && core_rules(parts_.target).copies_tiles &&
               argument.address.region == MemoryRegion::data &&
               in_range(positions, std::max<std::int64_t>(argument.box.extents[axis], 1)) &&
               positions % block_size(argument.blocks, axis) == 0 &&
               in_range(checked_mul(positions, argument.strides[axis]), 0),
           "tensor ", argument.tensor, " cannot lie in a ring of ", positions);
  }

  void check_l2(const Task& task) const {
    const Levels levels = parts_.target.shared_levels();
    insist(task.l2.empty() || runs_on_cores(task.kernel->kind), "only the cores use L2");
    for (const L2Entry& entry : task.l2) {
      check_span(entry.mirror, entry.tensor, entry.write_back);
      insist(entry.level < levels.size() && !levels[entry.level].cached,
             "there is no addressed level ", entry.level);
      const Level& level = levels[entry.level];
      for (const int page : entry.pages)
        insist(!level.flat && in_range(page, 0, level.pages - 1), level.name, " has no page ",
               page);
      insist(level.flat ? in_range(entry.offset, 0, level.size - entry.mirror.size)
                        : entry.offset == 0 &&
                              entry.mirror.size <= std::ssize(entry.pages) * level.page_size(),
             "tensor ", entry.tensor, " overflows its place in ", level.name);
    }
  }

  void check_launch(const Task& task) {
    insist(in_range(task.stream, 0, parts_.stream_count - std::int64_t{1}), "there is no stream ",
           task.stream);
    const auto check_event = [&](int event) {
      insist(event >= 0 && event < parts_.event_count, "there is no event ", event);
    };
    std::for_each(task.waits.begin(), task.waits.end(), check_event);
    if (task.signal) check_event(*task.signal);
    insist(task.slice >= 0 && task.slice < task.slices, "there is no slice ", task.slice);
    if (task.argument_table_index) {
      insist(*task.argument_table_index == table_size_, "its place in the argument table is wrong");
      table_size_ += task.arguments.size() + task.workspaces.size();
    }
    const std::vector<TileLoop>& loops = task.kernel->program.loops;
    insist(loops.size() <= highest_rank && task.origin.size() == loops.size(),
           "its origin does not suit its loops");
    std::int64_t blocks = 1;
    for (std::size_t index = 0; index < loops.size(); ++index) {
      const TileLoop& loop = loops[index];
      insist(in_range(loop.extent, 1) && in_range(loop.block, 1, loop.extent) &&
                 in_range(loop.tile, 1, loop.block) && in_range(task.origin[index], 0),
             "loop ", index, " has an impossible size");
      blocks = checked_mul(blocks, loop.blocks());
    }
    insist(blocks <= longest_table, "it has too many blocks");
  }

  void check_task(const Task& task) {
    insist(task.kernel != nullptr, "it has no kernel");
    check_launch(task);
    std::vector<const Weight*> weights;
    for (const Argument& argument : task.arguments) {
      check_argument(argument);
      const bool is_weight = argument.address.region == MemoryRegion::weight;
      weights.push_back(is_weight ? weights_.at(argument.tensor) : nullptr);
      if (is_weight) used_weights_.insert(argument.tensor);
    }
    for (const ByteSpan& workspace : task.workspaces) {
      insist(workspace.start.region == MemoryRegion::data, "a workspace is not in the data region");
      check_span(workspace, 0, true);
    }
    check_l2(task);
    check_kernel(task, parts_.target, weights);
  }

  const ProgramParts& parts_;
  std::unordered_map<std::size_t, const Weight*> weights_;
  std::unordered_set<std::size_t> used_weights_;
  std::size_t table_size_ = 0;
};

}  // namespace

Bytes check_tensor(DType dtype, const Extents& extents, const AxisBlocks& blocks) {
  insist(dtype != DType::none && extents.size() <= highest_rank,
         "a tensor has no type, or too many axes");
  std::uint64_t blocked = 0;
  for (const auto& [axis, size] : blocks) {
    insist(axis < extents.size() && ((blocked >> axis) & 1U) == 0 && in_range(size, 1),
           "a tensor has impossible blocks");
    blocked |= std::uint64_t{1} << axis;
  }
  // Strides must fit even where another axis is empty.
  Bytes reach = size_of(dtype);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    insist(in_range(extents[axis], 0), "a tensor cannot have the extents ", extents);
    reach = checked_mul(
        reach, round_up(std::max<std::int64_t>(extents[axis], 1), block_size(blocks, axis)));
  }
  insist(reach <= largest_size, "a tensor cannot have the extents ", extents);
  return padded_count(extents, blocks) * size_of(dtype);
}

void check_program(const Program& program) {
  if (program.flow() == nullptr) return ProgramChecker(program.parts()).check();
  ProgramChecker(program.parts()).check_sizes();
  check_flow(program);
}

}  // namespace fusile::detail

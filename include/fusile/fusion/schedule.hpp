#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "fusile/fusion/group.hpp"
#include "fusile/program/program.hpp"

namespace fusile::detail {

/// One allocation. `Argument::tensor` indexes these, and until they are placed, addresses are
/// relative to their start.
struct Storage {
  MemoryRegion region = MemoryRegion::data;
  std::size_t index = 0;  ///< Which input or output.
  Bytes size = 0;
  std::optional<Constant> constant;
  /// The variable whose place it takes.
  std::optional<std::size_t> overwrites;
  /// A sliced run counts on L2 holding all of it.
  bool pinned = false;
};

struct ScheduledKernel {
  struct Place {
    std::size_t tensor = 0;
    Bytes offset = 0;
  };

  Group group;
  /// Its arguments, one for each of the body's transfers, are in two parts: all but their tensors
  /// and addresses, which many kernels share, and those.
  std::shared_ptr<const std::vector<Argument>> views;
  SmallVector<Place, 3> places;
  NodeId node = NodeId::none;  ///< What it is named after.
  bool lays_out_port = false;  ///< It only converts an input or output of the graph.

  [[nodiscard]] const KernelBody& body() const { return *group.body; }
  [[nodiscard]] Argument argument(std::size_t index) const;
  [[nodiscard]] std::vector<Argument> arguments() const;
};

/// Makes kernels that share whatever they have in common.
class KernelMaker {
 public:
  /// `target` must outlive it.
  explicit KernelMaker(const Target& target) : target_(&target) {}

  ScheduledKernel make(Group group, std::span<const Argument> arguments, NodeId node);
  ScheduledKernel copy(const Argument& from, const Argument& to, NodeId node);

  [[nodiscard]] const Target& target() const { return *target_; }

 private:
  const Target* target_;
  std::unordered_map<std::string, std::shared_ptr<const std::vector<Argument>>> views_;
  std::unordered_map<std::string, SharedBody> copies_;
  std::string key_;
};

/// Where a launch finds one of its arguments.
enum class Residence : std::uint8_t {
  streamed,  ///< Off chip.
  staged,    ///< In a shared level for this launch alone, if its tiles would read it twice.
  kept,      ///< In a shared level, where all of its tensor stays from one use to the next.
  fetched,   ///< Likewise, but it has been off chip since its last use.
};

using Residences = SmallVector<Residence, 8>;

/// None for an argument past the 64th.
[[nodiscard]] inline std::uint64_t argument_bit(std::size_t index) {
  return index < 64 ? std::uint64_t{1} << index : 0;
}

[[nodiscard]] inline bool can_lie_on_chip(const KernelBody& body, std::size_t argument) {
  return runs_on_cores(body.kind) && argument_bit(argument) != 0 &&
         body.buffers[body.transfers[argument].buffer].memory != Memory::global;
}

/// One run of a kernel, over all of its axes or a slice of them.
struct Launch {
  std::size_t kernel = 0;
  std::vector<std::int64_t> slice;  ///< Its extents from the task's origin; empty if it is all.
  SmallVector<Bytes, 2> traffic;    ///< What the transfers of each argument move.
  std::vector<std::size_t> workspaces;
  std::shared_ptr<const KernelTiler::Answer> answer;
  std::uint64_t off_chip = 0;  ///< A bit for each argument that is known to lie there.
  Residences residences;       ///< Empty if they are left to `plan_l2`.
};

struct Schedule {
  std::vector<Storage> storages;
  std::vector<ScheduledKernel> kernels;  ///< In running order.
  std::vector<Launch> launches;
  std::vector<Task> tasks;  ///< One for each launch.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// Gives each value a place in some storage, such that reshapes, transposes, slices, splits and
/// concatenations need no kernel where strides can do their work, and adds copies where not.
/// `dependencies` has what each kernel waits for, and then what each join does: a step without
/// work.
[[nodiscard]] Schedule assign_storage(const Graph& graph, std::span<const Layout> layouts,
                                      std::vector<Group> groups, KernelMaker& maker,
                                      std::vector<std::vector<std::size_t>>& dependencies);

/// Orders the kernels for a low peak of memory. With `variables`, each input `X` that has an output
/// `new_X` of its type is updated in place.
void order_kernels(Schedule& schedule, std::span<const std::vector<std::size_t>> dependencies,
                   bool variables, KernelMaker& maker);

/// Whether a kernel that is given `arguments` could write argument `out` over argument `in`: each
/// tile reads just the elements that it then writes, and nothing else of that tensor.
[[nodiscard]] bool can_write_over(const KernelBody& body, std::span<const Argument> arguments,
                                  std::size_t out, std::size_t in);

}  // namespace fusile::detail

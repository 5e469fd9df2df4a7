#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusile/fusion/group.hpp"
#include "fusile/program/program.hpp"

namespace fusile::detail {

/// One allocation. `Argument::tensor` indexes these, and until they are placed, addresses are
/// relative to their start.
struct Storage {
  Region region = Region::data;
  std::size_t index = 0;  ///< Which input or output.
  Bytes size = 0;
  std::optional<Constant> constant;
  /// The variable whose place it takes.
  std::optional<std::size_t> overwrites;
  /// A sliced run counts on L2 holding all of it.
  bool pinned = false;
};

struct ScheduledKernel {
  Group group;
  std::vector<Argument> arguments;  ///< One for each of the body's transfers.
  NodeId node = NodeId::none;       ///< What it is named after.
  bool lays_out_port = false;       ///< It only converts an input or output of the graph.
};

/// One run of a kernel, over all of its axes or a slice of them.
struct Launch {
  std::size_t kernel = 0;
  Box range;
  Task task;
  std::vector<Bytes> traffic;  ///< What the transfers of each argument move.
  std::vector<std::size_t> workspaces;
};

struct Schedule {
  std::vector<Storage> storages;
  std::vector<ScheduledKernel> kernels;  ///< In running order.
  std::vector<Launch> launches;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// Gives each value a place in some storage, such that reshapes, transposes, slices, splits and
/// concatenations need no kernel where strides can do their work, and adds copies where not.
[[nodiscard]] Schedule assign_storage(const Graph& graph, std::span<const Layout> layouts,
                                      std::vector<Group> groups,
                                      std::vector<std::vector<std::size_t>>& dependencies);

/// Orders the kernels for a low peak of memory. With `variables`, each input `X` that has an output
/// `new_X` of its type is updated in place.
void order_kernels(Schedule& schedule, std::span<const std::vector<std::size_t>> dependencies,
                   bool variables);

/// Whether a kernel that is given `arguments` could write argument `out` over argument `in`: each
/// tile reads just the elements that it then writes, and nothing else of that tensor.
[[nodiscard]] bool can_write_over(const KernelBody& body, std::span<const Argument> arguments,
                                  std::size_t out, std::size_t in);

/// Lets each result take the storage of an operand that dies in the same launch, where it can.
void reuse_in_place(Schedule& schedule);

/// A launch of the part `range` of a kernel, with its arguments narrowed to match.
[[nodiscard]] Launch launch_of(const Schedule& schedule, std::size_t kernel, const Box& range);

}  // namespace fusile::detail

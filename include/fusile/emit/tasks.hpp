#pragma once

#include <string>
#include <vector>

#include "fusile/fusion/schedule.hpp"
#include "fusile/tiling/kernel_tiler.hpp"

namespace fusile::detail {

/// Tiles each launch and gives its task a kernel. Equal kernels are shared.
void tile_launches(Schedule& schedule, const Graph& graph, KernelTiler& tiler);

/// Inputs, outputs and weights moved once; of a gathered table, only what is gathered.
[[nodiscard]] Bytes traffic_floor(const Schedule& schedule);

/// Keeps the first of each name.
void drop_repeats(std::vector<std::string>& names);

/// Names the tasks, estimates their time, and sums them up.
[[nodiscard]] Summary describe_tasks(Schedule& schedule, const Graph& graph, const Target& target);

/// Gives the cores, the device's CPU and the host a stream each, and adds an event wherever tasks
/// on two streams touch the same bytes and no other event orders them already.
void assign_streams(ProgramParts& parts);

}  // namespace fusile::detail

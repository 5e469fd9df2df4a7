#pragma once

#include "fusile/fusion/schedule.hpp"
#include "fusile/tiling/kernel_tiler.hpp"

namespace fusile::detail {

/// Tiles each launch and gives its task a kernel. Equal kernels are shared.
void tile_launches(Schedule& schedule, const Graph& graph, KernelTiler& tiler);

/// Inputs, outputs and weights moved once; of a gathered table, only what is gathered.
[[nodiscard]] Bytes traffic_floor(const Schedule& schedule);

/// Moves the launches' tasks into `parts`, names them, and sums the plan up.
void emit_tasks(Schedule& schedule, const Graph& graph, Program::Parts& parts);

/// Gives the cores, the device's CPU and the host a stream each, and adds an event wherever tasks
/// on two streams touch the same bytes and no other event orders them already.
void assign_streams(Program::Parts& parts);

}  // namespace fusile::detail

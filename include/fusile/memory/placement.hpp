#pragma once

#include "fusile/fusion/schedule.hpp"
#include "fusile/memory/packing.hpp"

namespace fusile::detail {

/// Decides what L2 holds during each launch, and from that each task's off-chip traffic, whose sum
/// it returns. With no L2, every transfer goes off chip.
Bytes plan_l2(Schedule& schedule, const Target& target);

/// Gives each storage its offset, and moves the ports and tasks into `parts`, with all addresses
/// relative to their region.
void place_storage(Schedule schedule, const PackingOptions& packing, ProgramParts& parts);

}  // namespace fusile::detail

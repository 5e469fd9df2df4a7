#pragma once

#include <span>

#include "fusile/fusion/level_room.hpp"
#include "fusile/fusion/schedule.hpp"
#include "fusile/memory/packing.hpp"

namespace fusile::detail {

/// Decides what L2 holds during each launch, and from that each task's off-chip traffic, whose sum
/// it returns. With no L2, every transfer goes off chip.
Bytes plan_l2(Schedule& schedule, const Target& target);

/// The same for launches that have their `residences`. Gives 0, or if they do not fit in `rooms`,
/// about how many bytes are lacking.
[[nodiscard]] Bytes place_residences(Schedule& schedule, std::span<const LevelRoom> rooms);

/// Gives each storage its offset, and moves the ports and tasks into `parts`, with all addresses
/// relative to their region.
void place_storage(Schedule schedule, const PackingOptions& packing, ProgramParts& parts);

}  // namespace fusile::detail

#include "fusile/emit/detail/places.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

#include "fusile/emit/detail/cursor.hpp"

namespace fusile::detail {
namespace {

Place place_of(const Address& address) {
  constexpr std::array spaces{Space::data, Space::weight, Space::variable, Space::input,
                              Space::output};
  const Space space = spaces[static_cast<std::size_t>(address.region)];
  return {space, space >= Space::input ? address.index : 0, address.offset};
}

Place place_in_l2(const Task& task, const L2Entry& entry, const Target& target) {
  const bool flat = target.shared_levels()[entry.level].flat;
  return {Space::l2, flat ? 0 : static_cast<std::size_t>(&entry - task.l2.data()), entry.offset,
          entry.level};
}

Place moved_on(Place place, Bytes bytes) {
  place.offset += bytes;
  return place;
}

}  // namespace

Place place_of(const Task& task, std::size_t argument, const Target& target) {
  const Argument& given = task.arguments[argument];
  const L2Entry* entry = task.l2_entry(given);
  if (entry == nullptr) return place_of(given.address);
  return moved_on(place_in_l2(task, *entry, target),
                  given.address.offset - entry->mirror.start.offset);
}

std::vector<Place> launch_places(const Task& task, const Target& target) {
  std::vector<Place> places;
  places.reserve(task.arguments.size() + task.workspaces.size());
  while (places.size() < task.arguments.size())
    places.push_back(place_of(task, places.size(), target));
  for (const ByteSpan& workspace : task.workspaces) places.push_back(place_of(workspace.start));
  return places;
}

void mirror_l2(const Task& task, const Target& target, bool preloads, const TransferSink& sink) {
  for (const L2Entry& entry : task.l2) {
    if (!(preloads ? entry.preload : entry.write_back)) continue;
    const Place outside = place_of(entry.mirror.start);
    const Place inside = place_in_l2(task, entry, target);
    sink({TransferKind::copy, preloads ? outside : inside, preloads ? inside : outside,
          entry.mirror.size});
  }
}

void clear_zeroed_arguments(const Task& task, const Target& target, const TransferSink& sink) {
  for (std::size_t index = 0; index < task.arguments.size(); ++index) {
    const Argument& argument = task.arguments[index];
    if (!argument.zeroed) continue;
    const Place start = place_of(task, index, target);
    const Buffer alike{.dtype = argument.dtype,
                       .layout = layout_of(argument.box.extents, argument.strides),
                       .blocks = argument.blocks};
    for_each_descriptor(argument, argument.box, alike, {}, [&](const DmaDescriptor& rows) {
      rows.for_each_row([&](Bytes outside, Bytes /*inside*/) {
        sink({TransferKind::clear, {}, moved_on(start, outside), rows.row});
      });
    });
  }
}

void transfer_tile(const Task& task, const Target& target, const TileTraffic& traffic,
                   const PlacedTile& tile, const TransferSink& sink) {
  const Place start = place_of(task, traffic.argument, target);
  for_each_descriptor(task.arguments[traffic.argument], {tile.origin, tile.extents}, *tile.buffer,
                      traffic.serial_axes, [&](const DmaDescriptor& rows) {
                        Transfer load{traffic.kind, moved_on(start, rows.outside),
                                      moved_on(tile.place, rows.inside), rows.row};
                        for (const auto& [count, outside, inside] : rows.axes)
                          load.axes.push_back({count, outside, inside});
                        sink(traffic.inward ? load : reversed(load));
                      });
}

TileBounds tile_bounds(const Task& task, const Buffer& buffer, std::size_t axis) {
  TileBounds bounds;
  for_each_span(task.kernel->program, task.origin, buffer, axis,
                [&](std::int64_t origin, std::int64_t extent) {
                  bounds = {
                      std::min(bounds.least_origin, origin), std::max(bounds.most_origin, origin),
                      std::min(bounds.least_extent, extent), std::max(bounds.most_extent, extent),
                      std::gcd(bounds.alignment, origin)};
                });
  return bounds;
}

StepCall whole_step(const Task& task, const Target& target) {
  std::optional<StepCall> call;
  Cursor cursor(task, Counting());
  cursor.run(0, [&](const Instruction& instruction) {
    if (const auto* step = std::get_if<Step>(&instruction))
      call.emplace(step_call(task, *step, target, cursor));
  });
  return std::move(call).value();
}

std::string code_key(const Task& task) {
  std::string key = join_text(task.kernel->signature, task.origin);
  for (const Argument& argument : task.arguments) {
    key += join_text(argument.box.origin, argument.strides);
    if (argument.wraps()) key += join_text(argument.ring.axis, '%', argument.ring.positions, ',');
    for (const AxisBlock& block : argument.blocks)
      key += join_text(block.axis, ':', block.size, ',');
  }
  return key;
}

}  // namespace fusile::detail

// Tasks that are only maps over whole tiles, and so can be described once and for all.
#include <algorithm>

#include "bound_task.hpp"

namespace fusile::cpu::detail {

using fusile::detail::RunMemory;

std::optional<BoundTask::FixedMap> BoundTask::fixed_map(const BoundStep& step) const {
  const std::optional<Map> map = step.routine->as_map();
  if (!map || step.low.buffer != no_buffer || step.high.buffer != no_buffer) return std::nullopt;
  const Box all = program_.block(task_.origin, 0);
  const Extents extents = bindings_[step.output].planned->box(all).extents;
  FixedMap fixed{*map};
  fixed.map.columns = element_count(extents);
  fixed.map.low = step.low.number;
  fixed.map.high = step.high.number;
  std::optional<Extents> dense;
  const auto place = [&](std::size_t buffer, Place& found) {
    const Binding& binding = bindings_[buffer];
    const Box box = binding.planned->box(all);
    if (binding.is_view) found.argument = &task_.arguments[*binding.argument];
    found.offset = binding.is_view ? found.argument->offset_of(box.origin) : binding.offset;
    if (binding.part_of || element_count(box.extents) == 1) return !binding.part_of;
    if (box.extents != extents) return false;
    const Extents strides =
        binding.is_view ? found.argument->strides : strides_of(extents, binding.layout);
    if (!dense) dense = strides_of(extents, layout_of(extents, strides));
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] != 1 && strides[axis] != (*dense)[axis]) return false;
    }
    return true;
  };
  if (fixed.map.columns == 0 || !place(step.output, fixed.result)) return std::nullopt;
  for (std::size_t index = 0; index < step.inputs.size(); ++index) {
    const std::size_t input = step.inputs[index];
    if (input == no_buffer) continue;
    if (!place(input, fixed.operands.at(index))) return std::nullopt;
    fixed.map.operands[index] = {nullptr, 0,
                                 element_count(bindings_[input].planned->box(all).extents) == 1};
  }
  return fixed;
}

void BoundTask::find_fixed_maps() {
  const auto is_in_place = [&](const auto& moved) {
    return bindings_[moved.buffer].is_view && bindings_[moved.buffer].argument == moved.argument;
  };
  const auto is_whole = [](const TileLoop& loop) { return loop.tile == loop.extent; };
  if (!stagings_.empty() || !std::ranges::all_of(program_.loops, is_whole)) return;
  std::vector<FixedMap> maps;
  for (std::size_t at = 0; at < steps_.size(); ++at) {
    const auto* load = std::get_if<Load>(&program_.body[at]);
    const auto* store = std::get_if<Store>(&program_.body[at]);
    if ((load != nullptr && !is_in_place(*load)) || (store != nullptr && !is_in_place(*store)))
      return;
    if (steps_[at].routine == nullptr) continue;
    std::optional<FixedMap> map = fixed_map(steps_[at]);
    if (!map) return;
    maps.push_back(std::move(*map));
  }
  if (maps.empty()) return;
  for (auto map = maps.begin(); BoundStep & step : steps_) {
    if (step.routine != nullptr) (map++)->routine = std::move(step.routine);
  }
  fixed_maps_ = std::move(maps);
  // Nothing reads these again, and a program may hold a million such tasks.
  bindings_ = std::vector<Binding>();
  steps_ = std::vector<BoundStep>();
}

void BoundTask::run_fixed_maps(const RunMemory& memory, Worker& worker) const {
  const auto start = [&](const Place& place) {
    const Argument* argument = place.argument;
    std::byte* base = argument != nullptr ? memory.resolve(argument->address, argument->tensor)
                                          : worker.copies.data();
    return reinterpret_cast<float*>(base + place.offset);
  };
  for (const FixedMap& fixed : fixed_maps_) {
    Map map = fixed.map;
    map.out = start(fixed.result);
    for (std::size_t index = 0; index < map.operands.size(); ++index) {
      if (map.operands[index].data == nullptr)
        map.operands[index].data = start(fixed.operands[index]);
    }
    worker.kernels->map(map);
  }
}

}  // namespace fusile::cpu::detail

#include "fusile/fusion/cuts.hpp"

#include <algorithm>
#include <numeric>
#include <range/v3/algorithm/any_of.hpp>
#include <range/v3/algorithm/count_if.hpp>
#include <range/v3/view/iota.hpp>
#include <range/v3/view/reverse.hpp>

namespace fusile::detail {
namespace {

using pattern::Axis;

bool steps_over_periods(const Argument& view, std::size_t axis, const Track& track) {
  return axis != track.axis && view.strides[axis] * size_of(view.dtype) % track.period == 0;
}

Track track_of(const Schedule& schedule, const ScheduledKernel& kernel, std::size_t index,
               std::size_t loop) {
  const Buffer& buffer = kernel.body().buffers[kernel.body().transfers[index].buffer];
  const Argument& view = (*kernel.views)[index];
  const auto follows = [&](const AxisAccess& along) {
    return is_window(along) && std::cmp_equal(along.axis, loop);
  };
  if (!can_lie_on_chip(kernel.body(), index) || ranges::count_if(buffer.access, follows) != 1 ||
      element_count(buffer.whole) == 0)
    return {};
  Track track;
  while (!follows(buffer.access[track.axis])) ++track.axis;
  const AxisAccess& along = buffer.access[track.axis];
  track.block = block_size(view.blocks, track.axis);
  track.step = view.strides[track.axis] * size_of(view.dtype);
  track.period = track.step * ceil_div(buffer.whole[track.axis], track.block);
  if (along.stride <= 0 || track.period <= 0 || (view.written && along != AxisAccess::same(loop)) ||
      schedule.storages[kernel.places[index].tensor].size % track.period != 0)
    return {};
  // What it touches of one step must lie within that step.
  Extents furthest = buffer.whole;
  for (std::size_t axis = 0; axis < furthest.size(); ++axis) {
    if (view.strides[axis] < 0) return {};
    if (axis == track.axis || steps_over_periods(view, axis, track))
      furthest[axis] = std::min(furthest[axis], block_size(view.blocks, axis));
    --furthest[axis];
  }
  const Bytes reach =
      (element_offset(furthest, view.strides, view.blocks) + 1) * size_of(view.dtype);
  return (kernel.places[index].offset % track.period) + reach <= track.step ? track : Track{};
}

KernelCut cut_at(const Schedule& schedule, const ScheduledKernel& kernel, std::size_t loop) {
  const KernelBody& body = kernel.body();
  if (!runs_on_cores(body.kind) || loop >= body.axes.size() || body.axes[loop].reduction ||
      !body.axes[loop].divisible || body.axes[loop].extent < 2)
    return {};
  KernelCut cut{.loop = loop, .extent = body.axes[loop].extent};
  cut.granule = body.axes[loop].multiple;
  for (std::size_t index = 0; index < kernel.places.size(); ++index) {
    const Storage& storage = schedule.storages[kernel.places[index].tensor];
    // Slices would interleave reads of a variable's old value with writes of its new one.
    if (storage.overwrites) return {};
    const Track& track = cut.tracks.emplace_back(
        storage.region == MemoryRegion::weight ? Track{} : track_of(schedule, kernel, index, loop));
    if (!(*kernel.views)[index].written) continue;
    cut.granule = std::lcm(cut.granule, track.block);
    // Else each slice would store all of it.
    const Buffer& buffer = body.buffers[body.transfers[index].buffer];
    if (std::count(buffer.access.begin(), buffer.access.end(), AxisAccess::same(loop)) != 1)
      return {};
  }
  return cut;
}

bool has_step(const KernelBody& body, const auto& test) {
  return ranges::any_of(body.steps, [&](const Step& step) { return test(*step.op); });
}

/// The loop that an axis means by ONNX's convention; none that exists, if it means nothing.
std::size_t usual_loop(const KernelBody& body, Axis axis) {
  const auto rank = static_cast<std::size_t>(
      ranges::count_if(body.axes, [](const auto& loop) { return !loop.reduction; }));
  const bool spatial = has_step(body, [](const OpInfo& op) { return op.properties.spatial; });
  if (axis == Axis::sequence) return spatial || rank < 2 ? SIZE_MAX : rank - 2;
  return axis == Axis::rows && rank < (spatial ? 3 : 4) ? SIZE_MAX : static_cast<std::size_t>(axis);
}

/// Copies and elementwise kernels have no convention of their own. They take the loop that goes
/// through a tensor as a neighbour's does.
std::vector<KernelCut> choose_loops(const Schedule& schedule, Axis axis) {
  const std::size_t count = schedule.kernels.size();
  std::vector<KernelCut> cuts(count);
  std::vector<bool> settled(count);
  std::vector<Bytes> periods(schedule.storages.size());
  const auto settle = [&](std::size_t index, KernelCut cut) {
    for (std::size_t place = 0; place < cut.tracks.size(); ++place) {
      Bytes& period = periods[schedule.kernels[index].places[place].tensor];
      if (period == 0) period = cut.tracks[place].period;
    }
    cuts[index] = std::move(cut);
    settled[index] = true;
  };
  const auto by_convention = [&](std::size_t index) {
    const ScheduledKernel& kernel = schedule.kernels[index];
    settle(index, cut_at(schedule, kernel, usual_loop(kernel.body(), axis)));
  };
  const auto by_neighbour = [&](std::size_t index) {
    const ScheduledKernel& kernel = schedule.kernels[index];
    for (std::size_t place = 0; place < kernel.places.size(); ++place) {
      const Bytes period = periods[kernel.places[place].tensor];
      for (std::size_t loop = 0; period != 0 && loop < kernel.body().axes.size(); ++loop) {
        if (settled[index] || track_of(schedule, kernel, place, loop).period != period) continue;
        if (KernelCut cut = cut_at(schedule, kernel, loop); cut.extent != 0)
          settle(index, std::move(cut));
      }
    }
  };
  const auto all = ranges::views::iota(std::size_t{0}, count);
  const auto is_anchor = [](const OpInfo& op) { return op.op_class != OpClass::elementwise; };
  for (const std::size_t index : all) {
    if (axis == Axis::batch || has_step(schedule.kernels[index].body(), is_anchor))
      by_convention(index);
  }
  for (const std::size_t index : all) by_neighbour(index);
  for (const std::size_t index : all | ranges::views::reverse) by_neighbour(index);
  for (const std::size_t index : all) {
    if (!settled[index]) by_convention(index);
  }
  return cuts;
}

/// Forgets each track along which a slice is not consecutive bytes.
void keep_outermost(KernelCut& cut, const Schedule& schedule, const ScheduledKernel& kernel) {
  for (std::size_t index = 0; index < cut.tracks.size(); ++index) {
    Track& track = cut.tracks[index];
    if (track.block != 1 ||
        track.period * cut.samples != schedule.storages[kernel.places[index].tensor].size)
      track = {};
  }
}

/// Samples have no halos, and every kernel has the same ones.
void keep_samples_apart(KernelCut& cut, const ScheduledKernel& kernel) {
  for (std::size_t index = 0; index < cut.tracks.size(); ++index) {
    Track& track = cut.tracks[index];
    const Buffer& buffer = kernel.body().buffers[kernel.body().transfers[index].buffer];
    if (track.period != 0 && (buffer.access[track.axis] != AxisAccess::same(cut.loop) ||
                              buffer.whole[track.axis] != cut.extent))
      track = {};
  }
}

void keep_within_samples(KernelCut& cut, const KernelCut& by_samples) {
  if (by_samples.extent == 0) cut = {};
  for (std::size_t index = 0; index < cut.tracks.size(); ++index) {
    if (by_samples.tracks[index].period == 0) cut.tracks[index] = {};
  }
}

/// A kernel shares no run with one that writes what it uses, or uses what it writes, unless both go
/// through that tensor alike.
void separate_strangers(std::vector<KernelCut>& cuts, const Schedule& schedule) {
  /// One past the latest kernel with `period`, and one past the latest with any other.
  struct Latest {
    Bytes period = 0;
    std::size_t alike = 0;
    std::size_t other = 0;

    [[nodiscard]] std::size_t unlike(Bytes given) const {
      return given != 0 && given == period ? other : alike;
    }
    void add(Bytes given, std::size_t kernel) { *this = {given, kernel + 1, unlike(given)}; }
  };
  std::vector<Latest> writers(schedule.storages.size());
  std::vector<Latest> users(schedule.storages.size());
  for (std::size_t index = 0; index < cuts.size(); ++index) {
    KernelCut& cut = cuts[index];
    const ScheduledKernel& kernel = schedule.kernels[index];
    if (cut.extent == 0) cut.earliest = index + 1;
    for (std::size_t place = 0; place < cut.tracks.size(); ++place) {
      const std::size_t tensor = kernel.places[place].tensor;
      const Bytes period = cut.tracks[place].period;
      const bool written = (*kernel.views)[place].written;
      cut.earliest = std::max(cut.earliest, (written ? users : writers)[tensor].unlike(period));
      users[tensor].add(period, index);
      if (written) writers[tensor].add(period, index);
    }
  }
}

}  // namespace

CutTable::CutTable(const Schedule& schedule, bool whole_rows)
    : schedule_(&schedule), whole_rows_(whole_rows), users_(schedule.storages.size()) {
  for (std::size_t index = 0; index < schedule.kernels.size(); ++index) {
    const ScheduledKernel& kernel = schedule.kernels[index];
    for (std::size_t place = 0; place < kernel.places.size(); ++place) {
      Users& users = users_[kernel.places[place].tensor];
      users = {std::min(users.first, index), index,
               (*kernel.views)[place].written ? index : users.last_writer};
    }
  }
}

const std::vector<KernelCut>& CutTable::along(Axis axis) {
  auto& known = cuts_[static_cast<std::size_t>(axis)];
  if (known) return *known;
  std::vector<KernelCut> cuts = choose_loops(*schedule_, axis);
  for (std::size_t index = 0; index < cuts.size(); ++index) {
    KernelCut& cut = cuts[index];
    const ScheduledKernel& kernel = schedule_->kernels[index];
    if (axis == Axis::rows && cut.loop != 0) cut.samples = kernel.body().axes.front().extent;
    if (axis == Axis::batch) keep_samples_apart(cut, kernel);
    if (axis == Axis::batch || (axis == Axis::rows && whole_rows_))
      keep_outermost(cut, *schedule_, kernel);
    if (cut.samples != 1) keep_within_samples(cut, along(Axis::batch)[index]);
    const auto samples = axis == Axis::batch ? &KernelCut::extent : &KernelCut::samples;
    if (index > 0 && cut.*samples != cuts[index - 1].*samples)
      cut.earliest = std::max(cut.earliest, index);
  }
  separate_strangers(cuts, *schedule_);
  return known.emplace(std::move(cuts));
}

Box CutTable::slice(Axis axis, std::size_t kernel, std::int64_t begin, std::int64_t count,
                    std::int64_t sample) {
  const KernelCut& cut = along(axis)[kernel];
  Box range = schedule_->kernels[kernel].body().all();
  if (cut.samples != 1) {
    range.origin.front() = sample;
    range.extents.front() = 1;
  }
  range.origin[cut.loop] = begin;
  range.extents[cut.loop] = std::min(count, cut.extent - begin);
  return range;
}

void shorten_periods(Argument& argument, const Track& track, Bytes period) {
  const Bytes element = size_of(argument.dtype);
  for (std::size_t axis = 0; axis < argument.strides.size(); ++axis) {
    if (steps_over_periods(argument, axis, track))
      argument.strides[axis] = argument.strides[axis] * element / track.period * period / element;
  }
  Bytes& offset = argument.address.offset;
  offset = (offset / track.period * period) + (offset % track.period);
}

}  // namespace fusile::detail

// Runs for a cache, where the traffic can only be estimated.
#include <algorithm>
#include <array>
#include <cmath>

#include "fusile/fusion/stride.hpp"

namespace fusile::detail {
namespace {

/// Longer runs gain little, and the search is quadratic in their length.
constexpr std::size_t longest_run = 64;
/// A tensor that waits longer than this for its next reader is taken to leave L2 meanwhile.
constexpr std::size_t longest_wait = 12;

struct KernelProfile {
  double weights = 0;  ///< Bytes that each slice reads again.
  double moved = 0;    ///< Bytes of the arena that it reads and writes.
  double live = 0;     ///< Bytes of the arena that L2 should hold while it runs.
  double before = 0;   ///< Those of them that earlier kernels made.
  double halo = 0;     ///< The share of its input's rows that two bands both need.
  double work = 0;     ///< Its arithmetic, as the bytes that could be moved in that time.
  std::int64_t samples = 0;
  /// The earliest kernel that can share a run with it, by samples and by bands.
  std::array<std::size_t, 2> earliest{};
};

double work_of(const ScheduledKernel& kernel, const Target& target) {
  double cycles = 0;
  for (const auto& operand : row_major_problem(kernel.body(), target).operands) {
    double elements = 1;
    for (const auto& axis : operand.axes) elements *= static_cast<double>(axis.extent);
    cycles += elements * operand.compute_cycles;
  }
  return cycles * target.rates.dram_bytes;
}

std::vector<KernelProfile> profile_kernels(const Schedule& schedule) {
  std::vector<KernelProfile> profiles(schedule.kernels.size());
  std::vector<std::optional<std::size_t>> last_users(schedule.storages.size());
  for (std::size_t index = 0; index < profiles.size(); ++index) {
    const ScheduledKernel& kernel = schedule.kernels[index];
    for (std::size_t position = 0; position < kernel.places.size(); ++position) {
      const Argument& view = (*kernel.views)[position];
      const Storage& storage = schedule.storages[kernel.places[position].tensor];
      const auto bytes = static_cast<double>(
          std::min(storage.size, element_count(view.box.extents) * size_of(view.dtype)));
      const KernelBody& body = kernel.body();
      const bool gathered = body.buffers[body.transfers[position].buffer].memory == Memory::global;
      if (storage.region == MemoryRegion::weight && !gathered) profiles[index].weights += bytes;
      if (storage.region != MemoryRegion::data) continue;
      profiles[index].moved += bytes;
      const auto earlier = std::exchange(last_users[kernel.places[position].tensor], index);
      const bool recent = earlier && *earlier + longest_wait >= index;
      const auto size = static_cast<double>(storage.size);
      for (std::size_t waiting = recent ? *earlier + 1 : index; waiting <= index; ++waiting) {
        profiles[waiting].live += size;
        profiles[waiting].before += recent ? size : 0;
      }
    }
  }
  return profiles;
}

/// Adds how each kernel can be cut: by samples, if the stride names them, and in bands of `axis`.
void profile_cuts(std::span<KernelProfile> profiles, CutTable& table, bool by_samples,
                  pattern::Axis axis, const Target& target) {
  for (std::size_t index = 0; index < profiles.size(); ++index) {
    KernelProfile& profile = profiles[index];
    const ScheduledKernel& kernel = table.schedule().kernels[index];
    const KernelCut& samples = table.along(pattern::Axis::batch)[index];
    const KernelCut& bands = table.along(axis)[index];
    profile.samples = by_samples && samples.extent != 0 ? samples.extent : bands.samples;
    profile.earliest = {by_samples ? samples.earliest : index + 1, bands.earliest};
    if (bands.extent != 0) profile.work = work_of(kernel, target);
    for (std::size_t position = 0; position < bands.tracks.size(); ++position) {
      const Track& track = bands.tracks[position];
      if (track.period == 0) continue;
      const Buffer& buffer = kernel.body().buffers[kernel.body().transfers[position].buffer];
      const AxisAccess& along = buffer.access[track.axis];
      profile.halo = std::max(profile.halo, static_cast<double>(along.extent - along.stride) /
                                                static_cast<double>(buffer.whole[track.axis]));
    }
  }
}

/// The bytes of L2 that are left beside `weights`, given that each tensor wastes part of a page.
double room_beside(double weights, const LevelRoom& cache) {
  return static_cast<double>(cache.size() - (3 * cache.unit)) - weights;
}

/// The fewest equal parts of the kernel's live bytes that fit L2. Weights too large to preload
/// stream past them.
double parts_needed(const KernelProfile& profile, const LevelRoom& cache) {
  const auto capacity = static_cast<double>(cache.size());
  if (profile.live + profile.weights <= capacity) return 0;
  return profile.live / std::max(capacity / 4, room_beside(profile.weights, cache));
}

/// A run of kernels that grows backwards, and what slicing it would cost.
struct RunEstimate {
  KernelProfile total;  ///< Its `live` is the kernels' greatest.
  double needed = 0;

  void add(const KernelProfile& profile, const LevelRoom& cache) {
    total.weights += profile.weights;
    total.live = std::max(total.live, profile.live);
    // Each band's halo is made again by all the kernels before it.
    total.work += profile.work * total.halo;
    total.halo += profile.halo;
    total.samples = profile.samples;
    for (std::size_t level = 0; level < 2; ++level)
      total.earliest[level] = std::max(total.earliest[level], profile.earliest[level]);
    needed = std::max(needed, parts_needed(profile, cache));
  }

  /// Decides how to slice `run`, and gives its traffic apart from its two ends.
  [[nodiscard]] std::optional<double> traffic(SlicedRun& run, bool holds_weights,
                                              const LevelRoom& cache) const {
    const double room = room_beside(total.weights, cache);
    if (holds_weights && room <= 0) return std::nullopt;
    const double parts = holds_weights ? total.live / room : needed;
    const auto samples = static_cast<double>(total.samples);
    if (parts <= 1) return std::nullopt;
    double slices = 0;
    double repeated = 0;
    if (parts <= samples && run.first >= total.earliest[0]) {
      run.axis = pattern::Axis::batch;
      run.parts = ceil_div(total.samples, static_cast<std::int64_t>(samples / parts));
      slices = static_cast<double>(run.parts);
    } else {
      const double share = (samples / parts) - total.halo;
      if (run.first < total.earliest[1] || share < total.halo || share < 1.0 / 256)
        return std::nullopt;
      const double bands = std::max(2.0, std::ceil(1 / share));
      run.parts = static_cast<std::int64_t>(bands);
      slices = samples * bands;
      repeated = total.work * (bands - 1);
    }
    // A task costs a little too, so that a small saving does not buy very many.
    const double tasks = slices * static_cast<double>(run.last + 1 - run.first);
    return (total.weights * (holds_weights ? 1 : slices)) + repeated +
           (tasks * static_cast<double>(cache.size()) / 1024);
  }
};

}  // namespace

std::vector<SlicedRun> choose_slices(CutTable& table, const StrideRegions& regions,
                                     const LevelRoom& cache, const Target& target) {
  std::vector<KernelProfile> profiles = profile_kernels(table.schedule());
  const std::size_t count = profiles.size();
  const auto overflows = [&](const KernelProfile& profile) {
    return parts_needed(profile, cache) > 1;
  };
  if (std::none_of(profiles.begin(), profiles.end(), overflows)) return {};
  // Bands follow the first axis that the stride names after the batch.
  const bool by_samples = regions.axes.front() == pattern::Axis::batch;
  const pattern::Axis axis = regions.axes[by_samples ? 1 : 0];
  profile_cuts(profiles, table, by_samples, axis, target);
  const auto crossing = [&](std::size_t boundary) {
    return boundary < count ? profiles[boundary].before : 0;
  };

  // least[n] is the least traffic of the first n kernels, and ending[n] the last run of that plan.
  std::vector<double> least(count + 1);
  std::vector<SlicedRun> ending(count + 1);
  for (std::size_t last = 0; last < count; ++last) {
    const KernelProfile& alone = profiles[last];
    least[last + 1] = least[last] + alone.weights + (overflows(alone) ? alone.moved : 0);
    ending[last + 1] = {last, last};
    RunEstimate estimate;
    for (std::size_t length = 1; length <= std::min(last + 1, longest_run); ++length) {
      const std::size_t first = last + 1 - length;
      if (regions.match_of[first] == 0 || regions.match_of[first] != regions.match_of[last] ||
          profiles[first].samples != alone.samples)
        break;
      estimate.add(profiles[first], cache);
      for (const bool holds_weights : {false, true}) {
        SlicedRun run{first, last, axis};
        const std::optional<double> traffic = estimate.traffic(run, holds_weights, cache);
        if (!traffic) continue;
        const double total = least[first] + *traffic + crossing(first) + crossing(last + 1);
        if (total < least[last + 1]) {
          least[last + 1] = total;
          ending[last + 1] = run;
        }
      }
    }
  }
  std::vector<SlicedRun> runs;
  for (std::size_t end = count; end > 0; end = ending[end].first) {
    if (ending[end].parts > 1) runs.push_back(ending[end]);
  }
  std::reverse(runs.begin(), runs.end());
  return runs;
}

}  // namespace fusile::detail

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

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
  /// The earliest kernel that can share a run with it, by samples and by rows.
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

std::vector<KernelProfile> profile_kernels(const Schedule& schedule, const Target& target) {
  struct Touch {
    std::size_t kernel;
    bool written;
    Stripes stripes;
  };
  std::vector<KernelProfile> profiles(schedule.kernels.size());
  std::unordered_map<std::size_t, std::vector<Touch>> touches;  // Of the tensors that are live.
  std::vector<std::size_t> last_user(schedule.storages.size());
  for (std::size_t index = 0; index < profiles.size(); ++index) {
    for (const auto& place : schedule.kernels[index].places) last_user[place.tensor] = index;
  }
  for (std::size_t index = 0; index < profiles.size(); ++index) {
    const ScheduledKernel& kernel = schedule.kernels[index];
    const KernelBody& body = kernel.body();
    const std::vector<Argument> arguments = kernel.arguments();
    KernelProfile& profile = profiles[index];
    const bool tiled =
        runs_on_cores(body.kind) && !body.axes.empty() && !body.axes[batch_loop].reduction;
    profile.samples = tiled ? body.axes[batch_loop].extent : 0;
    const bool has_samples = tiled && (profile.samples == 1 || body.axes[batch_loop].divisible);
    const bool has_rows = has_samples && body.axes.size() > row_loop + 1 &&
                          body.axes[row_loop].divisible && !body.axes[row_loop + 1].reduction;
    profile.earliest = {has_samples ? 0 : index + 1, has_rows ? 0 : index + 1};
    for (std::size_t position = 0; position < arguments.size(); ++position) {
      const Argument& argument = arguments[position];
      const Storage& storage = schedule.storages[argument.tensor];
      const Stripes stripes = has_samples ? stripes_of(schedule, kernel, position) : Stripes{};
      const auto bytes = static_cast<double>(
          std::min(storage.size, element_count(argument.box.extents) * size_of(argument.dtype)));
      const bool gathered = body.buffers[body.transfers[position].buffer].memory == Memory::global;
      if (storage.region == MemoryRegion::weight && !gathered) profile.weights += bytes;
      // Slices would interleave reads of a variable's old value with writes of its new one.
      if (storage.overwrites) profile.earliest = {index + 1, index + 1};
      if (storage.region == MemoryRegion::weight) continue;
      if (stripes.rows > 0) {
        const AxisAccess& along =
            body.buffers[body.transfers[position].buffer].access[stripes.row_axis];
        profile.halo = std::max(profile.halo, static_cast<double>(along.extent - along.stride) /
                                                  static_cast<double>(stripes.rows));
      }
      auto& earlier = touches[argument.tensor];
      for (auto touch = earlier.rbegin();
           touch != earlier.rend() && touch->kernel + longest_run > index; ++touch) {
        if (!touch->written && !argument.written) continue;
        const bool same_samples = stripes.samples > 0 && stripes.samples == touch->stripes.samples;
        const bool same_rows =
            same_samples && stripes.rows > 0 && stripes.rows == touch->stripes.rows;
        if (!same_samples) profile.earliest[0] = std::max(profile.earliest[0], touch->kernel + 1);
        if (!same_rows) profile.earliest[1] = std::max(profile.earliest[1], touch->kernel + 1);
      }
      if (storage.region == MemoryRegion::data) {
        profile.moved += bytes;
        const bool recent = !earlier.empty() && earlier.back().kernel + longest_wait >= index;
        const auto size = static_cast<double>(
            target.cached ? storage.size : round_up(storage.size, target.l2_page_size()));
        for (std::size_t waiting = recent ? earlier.back().kernel + 1 : index; waiting <= index;
             ++waiting) {
          profiles[waiting].live += size;
          profiles[waiting].before += recent ? size : 0;
        }
        const bool dies = last_user[argument.tensor] == index;
        if (!target.cached && dies &&
            can_write_over(body, arguments, arguments.size() - 1, position))
          profile.live -= size;
      }
      earlier.push_back({index, argument.written, stripes});
    }
    for (const Argument& argument : arguments) {
      if (last_user[argument.tensor] == index) touches.erase(argument.tensor);
    }
  }
  return profiles;
}

/// The bytes of L2 that are left beside `weights`, given that each tensor wastes part of a page.
double room_beside(double weights, const Target& target) {
  return static_cast<double>(target.l2_size - (3 * target.l2_page_size())) - weights;
}

/// The fewest equal parts of the kernel's live bytes that fit L2. Weights too large to preload
/// stream past them.
double parts_needed(const KernelProfile& profile, const Target& target) {
  const auto capacity = static_cast<double>(target.l2_size);
  if (profile.live + profile.weights <= capacity) return 0;
  return profile.live / std::max(capacity / 4, room_beside(profile.weights, target));
}

/// A run of kernels that grows backwards, and what slicing it would cost.
struct RunEstimate {
  KernelProfile total;  ///< Its `live` is the kernels' greatest.
  double needed = 0;

  void add(const KernelProfile& profile, const Target& target) {
    total.weights += profile.weights;
    total.live = std::max(total.live, profile.live);
    // Each band's halo is made again by all the kernels before it.
    total.work += profile.work * total.halo;
    total.halo += profile.halo;
    total.samples = profile.samples;
    for (std::size_t level = 0; level < 2; ++level)
      total.earliest[level] = std::max(total.earliest[level], profile.earliest[level]);
    needed = std::max(needed, parts_needed(profile, target));
  }

  /// Decides how to slice `run`, and gives its traffic apart from its two ends.
  [[nodiscard]] std::optional<double> traffic(SlicedRun& run, const Target& target) const {
    const double room = room_beside(total.weights, target);
    if (run.first < total.earliest[0] || (run.holds_weights && room <= 0)) return std::nullopt;
    const double parts = run.holds_weights ? total.live / room : needed;
    const auto samples = static_cast<double>(total.samples);
    if (parts <= 1) return std::nullopt;
    double slices = 0;
    double repeated = 0;
    if (parts <= samples && !run.by_rows) {
      run.parts = ceil_div(total.samples, static_cast<std::int64_t>(samples / parts));
      slices = static_cast<double>(run.parts);
    } else {
      const double share = (samples / parts) - total.halo;
      if (run.first < total.earliest[1] || share < total.halo || share < 1.0 / 256)
        return std::nullopt;
      const double bands = std::max(2.0, std::ceil(1 / share));
      run.by_rows = true;
      run.parts = static_cast<std::int64_t>(bands);
      slices = samples * bands;
      repeated = total.work * (bands - 1);
    }
    // A task costs a little too, so that a small saving does not buy very many.
    const double tasks = slices * static_cast<double>(run.last + 1 - run.first);
    return (total.weights * (run.holds_weights ? 1 : slices)) + repeated +
           (tasks * static_cast<double>(target.l2_size) / 1024);
  }
};

}  // namespace

std::vector<SlicedRun> choose_slices(const Schedule& schedule, const StrideRegions& regions,
                                     const Target& target) {
  std::vector<KernelProfile> profiles = profile_kernels(schedule, target);
  const std::size_t count = profiles.size();
  const auto overflows = [&](const KernelProfile& profile) {
    return parts_needed(profile, target) > 1;
  };
  if (std::none_of(profiles.begin(), profiles.end(), overflows)) return {};
  for (std::size_t index = 0; index < count; ++index) {
    if (profiles[index].earliest[1] <= index)
      profiles[index].work = work_of(schedule.kernels[index], target);
  }
  const auto crossing = [&](std::size_t boundary) {
    return boundary < count ? profiles[boundary].before : 0;
  };

  // least[n] is the least traffic of the first n kernels, and ending[n] the last run of that plan.
  std::vector<double> least(count + 1);
  std::vector<SlicedRun> ending(count + 1);
  for (std::size_t last = 0; last < count; ++last) {
    const KernelProfile& alone = profiles[last];
    least[last + 1] = least[last] + alone.weights + (overflows(alone) ? alone.moved : 0);
    ending[last + 1] = {last, last, 1};
    RunEstimate estimate;
    for (std::size_t length = 1; length <= std::min(last + 1, longest_run); ++length) {
      const std::size_t first = last + 1 - length;
      if (regions.match_of[first] == 0 || regions.match_of[first] != regions.match_of[last] ||
          profiles[first].samples != alone.samples)
        break;
      estimate.add(profiles[first], target);
      for (const bool holds_weights : {false, true}) {
        SlicedRun run{.first = first,
                      .last = last,
                      .by_rows = regions.only_rows,
                      .holds_weights = holds_weights};
        const std::optional<double> traffic = estimate.traffic(run, target);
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

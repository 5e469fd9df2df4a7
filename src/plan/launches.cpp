#include <algorithm>
#include <map>
#include <utility>

#include "fusile/fusion/stride.hpp"

namespace fusile::detail {
namespace {

/// A half-open range that grows to hold others.
struct Hull {
  std::int64_t begin = INT64_MAX;
  std::int64_t end = 0;

  void cover(const Hull& other) {
    if (other.empty()) return;
    begin = std::min(begin, other.begin);
    end = std::max(end, other.end);
  }
  [[nodiscard]] bool empty() const { return end <= begin; }
};

Hull share_of(std::int64_t extent, std::int64_t part, std::int64_t parts) {
  return {extent * part / parts, extent * (part + 1) / parts};
}

void restrict_to(Box& range, std::size_t loop, const Hull& hull) {
  range.origin[loop] = hull.begin;
  range.extents[loop] = hull.end - hull.begin;
}

class RunSlicer {
 public:
  RunSlicer(Schedule& schedule, const SlicedRun& run, std::span<const Hull> users)
      : schedule_(schedule), run_(run), users_(users) {}

  void slice() {
    const std::size_t first_launch = schedule_.launches.size();
    const std::int64_t samples = schedule_.kernels[run_.first].group.body.axes[batch_loop].extent;
    const std::int64_t groups = run_.by_rows ? samples : run_.parts;
    for (std::int64_t group = 0; group < groups; ++group) {
      for (std::int64_t band = 0; band < (run_.by_rows ? run_.parts : 1); ++band)
        add_slice(share_of(samples, group, groups), band);
    }
    const std::span launches = std::span(schedule_.launches).subspan(first_launch);
    std::vector<int> counts(run_.last + 1 - run_.first);
    for (Launch& launch : launches) launch.task.slice = counts[launch.kernel - run_.first]++;
    for (Launch& launch : launches) launch.task.slices = counts[launch.kernel - run_.first];
  }

 private:
  [[nodiscard]] bool is_internal(std::size_t tensor) const {
    return tensor < users_.size() && schedule_.storages[tensor].region == Region::data &&
           std::cmp_greater_equal(users_[tensor].begin, run_.first) &&
           std::cmp_less_equal(users_[tensor].end, run_.last + 1);
  }

  /// Goes backwards, so that each kernel makes just the rows that later ones need, halos included.
  void add_slice(const Hull& samples, std::int64_t band) {
    std::vector<Launch> launches;
    std::map<std::size_t, Hull> rows_needed;
    for (std::size_t index = run_.last + 1; index-- > run_.first;) {
      const ScheduledKernel& kernel = schedule_.kernels[index];
      Box range = kernel.group.body.all();
      restrict_to(range, batch_loop, samples);
      if (run_.by_rows) {
        Hull rows;
        for (const Argument& argument : kernel.arguments) {
          if (!argument.written) continue;
          rows.cover(rows_needed[argument.tensor]);
          if (!is_internal(argument.tensor))
            rows.cover(share_of(range.extents[row_loop], band, run_.parts));
        }
        if (rows.empty()) continue;
        restrict_to(range, row_loop, rows);
      }
      const Launch& launch = launches.emplace_back(launch_of(schedule_, index, range));
      for (std::size_t position = 0; run_.by_rows && position < kernel.arguments.size();
           ++position) {
        const Argument& argument = launch.task.arguments[position];
        const Stripes stripes = stripes_of(schedule_, kernel, position);
        if (argument.written || stripes.rows == 0) continue;
        const std::int64_t first = argument.box.origin[stripes.row_axis];
        rows_needed[argument.tensor].cover({first, first + argument.box.extents[stripes.row_axis]});
      }
    }
    std::reverse(launches.begin(), launches.end());
    localize(launches);
    for (Launch& launch : launches) schedule_.launches.push_back(std::move(launch));
  }

  /// Moves what lives only inside the run to storages as small as this slice of it.
  void localize(std::vector<Launch>& launches) {
    std::map<std::size_t, Hull> touched;
    for (const Launch& launch : launches) {
      for (const Argument& argument : launch.task.arguments) {
        if (is_internal(argument.tensor))
          touched[argument.tensor].cover({argument.span().start.offset, argument.span().end()});
      }
    }
    for (const auto& [tensor, bytes] : touched) {
      for (Launch& launch : launches) {
        for (Argument& argument : launch.task.arguments) {
          if (argument.tensor != tensor) continue;
          argument.tensor = schedule_.storages.size();
          argument.address.offset =
              argument.span().size == 0 ? 0 : argument.address.offset - bytes.begin;
        }
      }
      schedule_.storages.push_back(
          {.size = bytes.empty() ? 0 : bytes.end - bytes.begin, .pinned = true});
    }
  }

  Schedule& schedule_;
  const SlicedRun& run_;
  std::span<const Hull> users_;
};

/// Joins the weights of the launches from `first` on into one tensor of bytes, since L2 has far
/// fewer slots than a run has weights.
void bundle_weights(Schedule& schedule, std::size_t first, const Target& target) {
  std::map<std::size_t, Bytes> offsets;
  std::vector<std::pair<Bytes, Constant>> members;
  Bytes size = 0;
  for (Launch& launch : std::span(schedule.launches).subspan(first)) {
    const KernelBody& body = schedule.kernels[launch.kernel].group.body;
    for (std::size_t index = 0; index < launch.task.arguments.size(); ++index) {
      Argument& argument = launch.task.arguments[index];
      const Storage& storage = schedule.storages[argument.tensor];
      if (!storage.constant || body.buffers[body.transfers[index].buffer].memory == Memory::global)
        continue;
      const auto [place, is_new] = offsets.try_emplace(
          argument.tensor, round_up(size, std::max<Bytes>(target.dram_alignment, 8)));
      if (is_new) {
        members.emplace_back(place->second, *storage.constant);
        size = place->second + storage.size;
      }
      argument.tensor = schedule.storages.size();
      argument.address.offset += place->second;
    }
  }
  const auto join = [size, members = std::move(members)] {
    Tensor bundle(DType::uint8, {size});
    std::byte* bytes = bundle.mutable_view().data;
    for (const auto& [offset, constant] : members) {
      const Tensor member = constant.evaluate();
      std::copy(member.bytes().begin(), member.bytes().end(), bytes + offset);
    }
    return bundle;
  };
  schedule.storages.push_back({.region = Region::weight,
                               .size = size,
                               .constant = Constant::lazy(DType::uint8, {size}, join),
                               .pinned = true});
}

}  // namespace

Stripes stripes_of(const Schedule& schedule, const ScheduledKernel& kernel, std::size_t argument) {
  const KernelBody& body = kernel.group.body;
  const Buffer& buffer = body.buffers[body.transfers[argument].buffer];
  const Argument& view = kernel.arguments[argument];
  const std::int64_t elements = schedule.storages[view.tensor].size / size_of(view.dtype);
  const std::int64_t samples = body.axes[batch_loop].extent;
  // An axis whose steps span the whole storage is outermost in it, whatever views lie between.
  Stripes stripes{.samples = samples == 1 ? 1 : 0};
  for (std::size_t axis = 0; axis < buffer.access.size(); ++axis) {
    // Its stride steps whole blocks.
    if (block_size(view.blocks, axis) != 1) continue;
    const AxisAccess& along = buffer.access[axis];
    const std::int64_t spanned = view.strides[axis] * buffer.whole[axis];
    if (along == AxisAccess::same(batch_loop) && buffer.whole[axis] == samples &&
        spanned == elements)
      stripes.samples = samples;
    if (is_window(along) && along.axis == row_loop && spanned * samples == elements) {
      stripes.rows = buffer.whole[axis];
      stripes.row_axis = axis;
    }
  }
  return stripes.samples > 0 ? stripes : Stripes{};
}

Launch launch_of(const Schedule& schedule, std::size_t kernel, const Box& range) {
  const ScheduledKernel& whole = schedule.kernels[kernel];
  const KernelBody& body = whole.group.body;
  Launch launch{kernel, range};
  launch.task.origin = range.origin;
  launch.task.arguments.reserve(whole.arguments.size());
  for (std::size_t index = 0; index < whole.arguments.size(); ++index) {
    launch.task.arguments.push_back(
        whole.arguments[index].narrowed(body.buffers[body.transfers[index].buffer].box(range)));
  }
  return launch;
}

void make_launches(Schedule& schedule, std::span<const SlicedRun> runs, const Target& target) {
  std::vector<Hull> users(schedule.storages.size());
  for (std::size_t index = 0; index < schedule.kernels.size(); ++index) {
    const auto position = static_cast<std::int64_t>(index);
    for (const Argument& argument : schedule.kernels[index].arguments)
      users[argument.tensor].cover({position, position + 1});
  }
  schedule.launches.clear();
  for (std::size_t index = 0; index < schedule.kernels.size(); ++index) {
    if (!runs.empty() && runs.front().first == index) {
      const std::size_t first_launch = schedule.launches.size();
      RunSlicer(schedule, runs.front(), users).slice();
      if (runs.front().holds_weights && !target.cached)
        bundle_weights(schedule, first_launch, target);
      index = runs.front().last;
      runs = runs.subspan(1);
    } else {
      schedule.launches.push_back(
          launch_of(schedule, index, schedule.kernels[index].group.body.all()));
    }
  }
}

}  // namespace fusile::detail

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

/// The task for the part `range` of a kernel, with its arguments narrowed to match.
Task task_of(const ScheduledKernel& kernel, const Box& range) {
  const KernelBody& body = kernel.body();
  Task task{.origin = range.origin};
  task.arguments.reserve(kernel.places.size());
  for (std::size_t index = 0; index < kernel.places.size(); ++index) {
    task.arguments.push_back(
        kernel.argument(index).narrowed(body.buffers[body.transfers[index].buffer].box(range)));
  }
  return task;
}

class RunSlicer {
 public:
  RunSlicer(Schedule& schedule, const SlicedRun& run, std::span<const Hull> users)
      : schedule_(schedule), run_(run), users_(users) {}

  void slice() {
    const std::size_t first_launch = schedule_.launches.size();
    const std::int64_t samples = schedule_.kernels[run_.first].body().axes[batch_loop].extent;
    const std::int64_t groups = run_.by_rows ? samples : run_.parts;
    for (std::int64_t group = 0; group < groups; ++group) {
      for (std::int64_t band = 0; band < (run_.by_rows ? run_.parts : 1); ++band)
        add_slice(share_of(samples, group, groups), band);
    }
    std::vector<int> counts(run_.last + 1 - run_.first);
    for (std::size_t index = first_launch; index < schedule_.tasks.size(); ++index)
      schedule_.tasks[index].slice = counts[schedule_.launches[index].kernel - run_.first]++;
    for (std::size_t index = first_launch; index < schedule_.tasks.size(); ++index)
      schedule_.tasks[index].slices = counts[schedule_.launches[index].kernel - run_.first];
  }

 private:
  [[nodiscard]] bool is_internal(std::size_t tensor) const {
    return tensor < users_.size() && schedule_.storages[tensor].region == MemoryRegion::data &&
           std::cmp_greater_equal(users_[tensor].begin, run_.first) &&
           std::cmp_less_equal(users_[tensor].end, run_.last + 1);
  }

  /// Goes backwards, so that each kernel makes just the rows that later ones need, halos included.
  void add_slice(const Hull& samples, std::int64_t band) {
    const std::ptrdiff_t first_launch = std::ssize(schedule_.launches);
    std::map<std::size_t, Hull> rows_needed;
    for (std::size_t index = run_.last + 1; index-- > run_.first;) {
      const ScheduledKernel& kernel = schedule_.kernels[index];
      Box range = kernel.body().all();
      restrict_to(range, batch_loop, samples);
      if (run_.by_rows) {
        Hull rows;
        for (std::size_t position = 0; position < kernel.places.size(); ++position) {
          if (!(*kernel.views)[position].written) continue;
          const std::size_t tensor = kernel.places[position].tensor;
          rows.cover(rows_needed[tensor]);
          if (!is_internal(tensor)) rows.cover(share_of(range.extents[row_loop], band, run_.parts));
        }
        if (rows.empty()) continue;
        restrict_to(range, row_loop, rows);
      }
      schedule_.launches.push_back({index, {range.extents.begin(), range.extents.end()}});
      const Task& task = schedule_.tasks.emplace_back(task_of(kernel, range));
      for (std::size_t position = 0; run_.by_rows && position < task.arguments.size(); ++position) {
        const Argument& argument = task.arguments[position];
        const Stripes stripes = stripes_of(schedule_, kernel, position);
        if (argument.written || stripes.rows == 0) continue;
        const std::int64_t first = argument.box.origin[stripes.row_axis];
        rows_needed[argument.tensor].cover({first, first + argument.box.extents[stripes.row_axis]});
      }
    }
    std::reverse(schedule_.launches.begin() + first_launch, schedule_.launches.end());
    std::reverse(schedule_.tasks.begin() + first_launch, schedule_.tasks.end());
    localize(std::span(schedule_.tasks).subspan(first_launch));
  }

  /// Moves what lives only inside the run to storages as small as this slice of it.
  void localize(std::span<Task> tasks) {
    std::map<std::size_t, std::vector<Argument*>> touched;
    for (Task& task : tasks) {
      for (Argument& argument : task.arguments) {
        if (is_internal(argument.tensor)) touched[argument.tensor].push_back(&argument);
      }
    }
    for (const auto& [tensor, arguments] : touched) {
      Hull bytes;
      for (const Argument* argument : arguments)
        bytes.cover({argument->span().start.offset, argument->span().end()});
      for (Argument* argument : arguments) {
        argument->tensor = schedule_.storages.size();
        argument->address.offset =
            argument->span().size == 0 ? 0 : argument->address.offset - bytes.begin;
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
  for (std::size_t launch = first; launch < schedule.launches.size(); ++launch) {
    const KernelBody& body = schedule.kernels[schedule.launches[launch].kernel].body();
    for (std::size_t index = 0; index < body.transfers.size(); ++index) {
      Argument& argument = schedule.tasks[launch].arguments[index];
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
  schedule.storages.push_back({.region = MemoryRegion::weight,
                               .size = size,
                               .constant = Constant::lazy(DType::uint8, {size}, join),
                               .pinned = true});
}

}  // namespace

Stripes stripes_of(const Schedule& schedule, const ScheduledKernel& kernel, std::size_t argument) {
  const KernelBody& body = kernel.body();
  const Buffer& buffer = body.buffers[body.transfers[argument].buffer];
  const Argument& view = (*kernel.views)[argument];
  const std::int64_t elements =
      schedule.storages[kernel.places[argument].tensor].size / size_of(view.dtype);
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

void make_launches(Schedule& schedule, std::span<const SlicedRun> runs, const Target& target) {
  std::vector<Hull> users(schedule.storages.size());
  for (std::size_t index = 0; index < schedule.kernels.size(); ++index) {
    const auto position = static_cast<std::int64_t>(index);
    for (const auto& place : schedule.kernels[index].places)
      users[place.tensor].cover({position, position + 1});
  }
  schedule.launches.clear();
  schedule.tasks.clear();
  schedule.launches.reserve(schedule.kernels.size());
  schedule.tasks.reserve(schedule.kernels.size());
  for (std::size_t index = 0; index < schedule.kernels.size(); ++index) {
    if (!runs.empty() && runs.front().first == index) {
      const std::size_t first_launch = schedule.launches.size();
      RunSlicer(schedule, runs.front(), users).slice();
      if (runs.front().holds_weights && !target.cached)
        bundle_weights(schedule, first_launch, target);
      index = runs.front().last;
      runs = runs.subspan(1);
    } else {
      const ScheduledKernel& kernel = schedule.kernels[index];
      schedule.launches.push_back({index});
      schedule.tasks.push_back(task_of(kernel, kernel.body().all()));
    }
  }
}

}  // namespace fusile::detail

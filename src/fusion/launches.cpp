#include <algorithm>
#include <map>
#include <range/v3/algorithm/all_of.hpp>
#include <set>
#include <utility>

#include "fusile/fusion/rolling.hpp"
#include "fusile/fusion/stride.hpp"

namespace fusile::detail {
namespace {

using pattern::Axis;

void add_launch(Schedule& schedule, std::size_t index, std::vector<Argument> arguments,
                const Box& range, const SlicePlan& plan) {
  const KernelBody& body = schedule.kernels[index].body();
  for (std::size_t place = 0; place < arguments.size(); ++place) {
    const Box part = body.buffers[body.transfers[place].buffer].box(range);
    if (part != arguments[place].box) arguments[place] = arguments[place].narrowed(part);
  }
  schedule.tasks.push_back({.origin = range.origin, .arguments = std::move(arguments)});
  Launch& launch = schedule.launches.emplace_back(Launch{index});
  if (plan.residences.empty()) return;
  launch.residences = plan.residences[index];
  for (std::size_t place = 0; place < launch.residences.size(); ++place)
    launch.off_chip |= launch.residences[place] == Residence::streamed ? argument_bit(place) : 0;
}

class RunSlicer {
 public:
  RunSlicer(Schedule& schedule, const SlicePlan& plan, const SlicedRun& run, CutTable& table,
            const Target& target)
      : schedule_(schedule),
        plan_(plan),
        run_(run),
        table_(table),
        cuts_(table.along(run.axis)),
        alignment_(bundle_alignment(target)),
        joins_rings_(run.band != 0 && run.axis != Axis::batch &&
                     !ranges::all_of(planned_levels(target), &LevelRoom::flat)),
        first_launch_(schedule.launches.size()) {}

  void slice() {
    run_.axis == Axis::batch ? slice_samples() : slice_each_sample();
    number_slices();
    if (plan_.residences.empty()) return;
    fetch_once();
    bundle_weights();
  }

 private:
  /// Where a tensor that lives only inside the run lies, for the slices at hand.
  struct Local {
    std::size_t tensor = 0;
    Bytes offset = 0;
    Hull kept;
  };

  void slice_samples() {
    const std::int64_t samples = cuts_[run_.first].extent;
    const std::int64_t groups = run_.band != 0 ? ceil_div(samples, run_.band) : run_.parts;
    const auto start = [&](std::int64_t group) {
      return run_.band != 0 ? std::min(samples, group * run_.band) : samples * group / groups;
    };
    for (std::int64_t group = 0; group < groups; ++group) {
      const Hull positions{start(group), start(group + 1)};
      std::vector<Slice> slices;
      for (std::size_t kernel = run_.first; kernel <= run_.last; ++kernel)
        slices.push_back({kernel, positions});
      add_slices(slices, 0, [&](std::size_t /*tensor*/, const Track& track) {
        return Hull{positions.begin * track.step, positions.end * track.step};
      });
    }
  }

  void slice_each_sample() {
    Cascade cascade(table_, run_.axis, run_.first, run_.last);
    std::vector<Slice> slices;
    if (run_.band != 0) cascade.roll(run_.band, &slices);
    for (std::int64_t sample = 0; sample < cuts_[run_.first].samples; ++sample) {
      for (std::int64_t part = 0; part < std::max<std::int64_t>(run_.parts, 1); ++part) {
        if (run_.band == 0) slices = cascade.recompute(part, run_.parts);
        add_slices(slices, sample, [&](std::size_t tensor, const Track& /*track*/) {
          return cascade.kept(tensor);
        });
      }
    }
  }

  /// `kept(tensor, track)` gives the bytes of each period that these slices need room for.
  void add_slices(std::span<const Slice> slices, std::int64_t sample, const auto& kept) {
    std::map<std::size_t, Local> locals;
    const std::size_t first_local = schedule_.storages.size();
    for (const auto& [index, positions] : slices) {
      const KernelCut& cut = cuts_[index];
      std::vector<Argument> arguments = schedule_.kernels[index].arguments();
      for (std::size_t place = 0; place < arguments.size(); ++place) {
        Argument& argument = arguments[place];
        const Track& track = cut.tracks[place];
        if (track.period == 0 || !table_.is_inside(argument.tensor, run_.first, run_.last))
          continue;
        const auto [local, is_new] = locals.try_emplace(argument.tensor);
        if (is_new) {
          const Hull bytes = kept(argument.tensor, track);
          const Bytes periods =
              schedule_.storages[argument.tensor].size / cut.samples / track.period;
          local->second = allocate(periods, bytes.empty() ? Hull{0, 0} : bytes, first_local);
        }
        localize(argument, track, local->second);
        if (cut.samples != 1) {
          const std::size_t axis = table_.along(Axis::batch)[index].tracks[place].axis;
          argument.address.offset -= sample * argument.strides[axis] * size_of(argument.dtype);
        }
      }
      const Box range =
          table_.slice(run_.axis, index, positions.begin, positions.end - positions.begin, sample);
      add_launch(schedule_, index, std::move(arguments), range, plan_);
      schedule_.launches.back().slice.assign(range.extents.begin(), range.extents.end());
      for (Argument& argument : schedule_.tasks.back().arguments) {
        if (argument.tensor >= first_local && argument.span().size == 0)
          argument.address.offset = 0;
      }
    }
  }

  /// A level with pages has few slots, so there a run's rings are one tensor.
  Local allocate(Bytes periods, const Hull& kept, std::size_t first_local) {
    if (!joins_rings_ || schedule_.storages.size() == first_local)
      schedule_.storages.push_back({.pinned = true});
    Bytes& size = schedule_.storages.back().size;
    const Bytes offset = round_up(size, alignment_);
    size = offset + (periods * (kept.end - kept.begin));
    return {schedule_.storages.size() - 1, offset, kept};
  }

  void localize(Argument& argument, const Track& track, const Local& local) const {
    const Bytes period = local.kept.end - local.kept.begin;
    shorten_periods(argument, track, period);
    argument.tensor = local.tensor;
    argument.address.offset += local.offset - local.kept.begin;
    if (run_.band != 0 && run_.axis != Axis::batch && period < track.period)
      argument.ring = {track.axis, period / track.step * track.block};
  }

  void number_slices() {
    std::vector<int> counts(run_.last + 1 - run_.first);
    for (std::size_t index = first_launch_; index < schedule_.tasks.size(); ++index)
      schedule_.tasks[index].slice = counts[schedule_.launches[index].kernel - run_.first]++;
    for (std::size_t index = first_launch_; index < schedule_.tasks.size(); ++index)
      schedule_.tasks[index].slices = counts[schedule_.launches[index].kernel - run_.first];
  }

  /// Calls `visit(argument, its residence)` for all of the run's launches, in order.
  void for_each_argument(const auto& visit) {
    for (std::size_t index = first_launch_; index < schedule_.tasks.size(); ++index) {
      for (std::size_t place = 0; Argument & argument : schedule_.tasks[index].arguments)
        visit(argument, schedule_.launches[index].residences[place++]);
    }
  }

  /// What the run fetches, its first launch to use it does.
  void fetch_once() {
    std::set<std::size_t> fetched;
    for_each_argument([&](const Argument& argument, Residence residence) {
      if (residence == Residence::fetched) fetched.insert(argument.tensor);
    });
    for_each_argument([&](const Argument& argument, Residence& residence) {
      if (residence == Residence::fetched) residence = Residence::kept;
      if (fetched.erase(argument.tensor) != 0) residence = Residence::fetched;
    });
  }

  /// Joins the weights that the run keeps into one tensor of bytes, since a level has far fewer
  /// slots than a run has weights.
  void bundle_weights() {
    std::map<std::size_t, Bytes> offsets;
    std::vector<std::pair<Bytes, Constant>> members;
    Bytes size = 0;
    for_each_argument([&](Argument& argument, Residence residence) {
      const Storage& storage = schedule_.storages[argument.tensor];
      if (!storage.constant || residence != Residence::kept) return;
      const auto [place, is_new] = offsets.try_emplace(argument.tensor, round_up(size, alignment_));
      if (is_new) {
        members.emplace_back(place->second, *storage.constant);
        size = place->second + storage.size;
      }
      argument.tensor = schedule_.storages.size();
      argument.address.offset += place->second;
    });
    if (members.empty()) return;
    const auto join = [size, members = std::move(members)] {
      Tensor bundle(DType::uint8, {size});
      std::byte* bytes = bundle.mutable_view().data;
      for (const auto& [offset, constant] : members) {
        const Tensor member = constant.evaluate();
        std::copy(member.bytes().begin(), member.bytes().end(), bytes + offset);
      }
      return bundle;
    };
    schedule_.storages.push_back({.region = MemoryRegion::weight,
                                  .size = size,
                                  .constant = Constant::lazy(DType::uint8, {size}, join)});
  }

  Schedule& schedule_;
  const SlicePlan& plan_;
  const SlicedRun& run_;
  CutTable& table_;
  const std::vector<KernelCut>& cuts_;
  Bytes alignment_;
  bool joins_rings_;
  std::size_t first_launch_;
};

void add_whole_launch(Schedule& schedule, std::size_t index, const SlicePlan& plan) {
  const ScheduledKernel& kernel = schedule.kernels[index];
  add_launch(schedule, index, kernel.arguments(), kernel.body().all(), plan);
}

void clear_launches(Schedule& schedule) {
  schedule.launches.clear();
  schedule.tasks.clear();
  schedule.launches.reserve(schedule.kernels.size());
  schedule.tasks.reserve(schedule.kernels.size());
}

}  // namespace

void make_launches(Schedule& schedule) {
  clear_launches(schedule);
  for (std::size_t index = 0; index < schedule.kernels.size(); ++index)
    add_whole_launch(schedule, index, {});
}

void make_launches(Schedule& schedule, const SlicePlan& plan, CutTable& table,
                   const Target& target) {
  clear_launches(schedule);
  auto run = plan.runs.begin();
  for (std::size_t index = 0; index < schedule.kernels.size(); ++index) {
    if (run != plan.runs.end() && run->first == index) {
      RunSlicer(schedule, plan, *run, table, target).slice();
      index = (run++)->last;
    } else {
      add_whole_launch(schedule, index, plan);
    }
  }
}

}  // namespace fusile::detail

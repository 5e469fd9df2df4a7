#include "fusile/compile/detail/tile_schedule.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <range/v3/algorithm/sort.hpp>
#include <unordered_map>
#include <utility>

#include "../support/memo_key.hpp"
#include "fusile/emit/tasks.hpp"
#include "fusile/fusion/branch_order.hpp"
#include "fusile/fusion/cascades.hpp"
#include "fusile/fusion/rematerialize.hpp"
#include "fusile/memory/placement.hpp"

namespace fusile::detail {
namespace {

/// The strides of one priority.
struct StrideTurn {
  std::vector<StrideRegions> strides;
  std::size_t first_count = 0;  ///< Where theirs start among the pattern counts.
};

std::vector<StrideTurn> stride_turns(const Schedule& schedule, const Graph& graph,
                                     const pattern::PatternList<Graph>& patterns,
                                     std::vector<PatternCount>& counts) {
  std::vector<StrideTurn> turns;
  for (int priority = 0; const pattern::PatternInfo& stride : patterns.patterns()) {
    if (stride.kind != pattern::PatternKind::stride || !stride.enabled) continue;
    if (std::exchange(priority, stride.priority) != stride.priority || turns.empty())
      turns.push_back({{}, counts.size()});
    turns.back().strides.push_back(find_stride_regions(schedule, graph, patterns, stride));
    counts.push_back({std::string(stride.name), turns.back().strides.back().matches});
  }
  return turns;
}

/// Asks the tiler, and lowers each of its answers once.
class TiledCosts {
 public:
  explicit TiledCosts(KernelTiler& tiler) : tiler_(&tiler) {}

  std::optional<LaunchCost> operator()(const ScheduledKernel& kernel, const Box& range,
                                       std::uint64_t off_chip) {
    const KernelBody& body = kernel.body();
    const Target& target = tiler_->target();
    if (!runs_on_cores(body.kind))
      return LaunchCost{transfer_bytes(lower(body, {}, {}, {}, target), range.origin)};
    std::string key;
    add_to_key(key, &body, kernel.views.get(), off_chip);
    add_list_to_key(key, range.extents);
    const auto [known, is_new] = known_.try_emplace(std::move(key));
    auto& [answer, program] = known->second;
    if (is_new) {
      std::vector<Layout> layouts;
      for (const Argument& view : *kernel.views)
        layouts.push_back(layout_of(view.box.extents, view.strides));
      answer =
          tiler_->tile(kernel.group.body, kernel.group.members, range.extents, layouts, off_chip);
      if (answer)
        program = lower(body, answer->problem, answer->result.tiling, layouts, target,
                        answer->result.zero_outputs);
    }
    if (!answer) return std::nullopt;
    LaunchCost cost{transfer_bytes(program, range.origin), answer->cycles,
                    answer->result.zero_outputs ? 0 : loaded_before_storing(program)};
    for (std::size_t index = 0; answer->result.zero_outputs && index < cost.traffic.size();
         ++index) {
      const Buffer& buffer = body.buffers[body.transfers[index].buffer];
      if (body.transfers[index].written)
        cost.traffic[index] += element_count(buffer.box(range).extents) * size_of(buffer.dtype);
    }
    return cost;
  }

 private:
  KernelTiler* tiler_;
  std::unordered_map<std::string,
                     std::pair<std::shared_ptr<const KernelTiler::Answer>, TileProgram>>
      known_;
};

/// What both policies work on: a schedule that has a plan, which they try to better.
struct Job {
  Schedule& schedule;
  const Graph& graph;
  KernelTiler& tiler;
  std::vector<LevelRoom> rooms;
  std::vector<PatternCount>& counts;
  TrafficFigures figures;
};

/// Nothing is mapped in a cache, and kernels read it through views, which cannot wrap. So slices
/// recompute their halos, are chosen on an estimate, and no result overwrites an operand.
struct CachedLevels {
  static void tile_whole(Job& job) {
    make_launches(job.schedule);
    tile_launches(job.schedule, job.graph, job.tiler);
  }

  static void improve(Job& job, std::span<StrideTurn> turns, Bytes traffic) {
    Schedule& schedule = job.schedule;
    const Target& target = job.tiler.target();
    CutTable table(schedule, true);
    std::vector<SlicedRun> kept;
    for (StrideTurn& turn : turns) {
      for (StrideRegions& regions : turn.strides) {
        PatternCount& count = job.counts[turn.first_count++];
        for (const SlicedRun& run : kept)
          std::fill_n(&regions.match_of[run.first], run.last + 1 - run.first, 0);
        SlicePlan plan{choose_slices(table, regions, job.rooms.back(), target)};
        if (plan.runs.empty()) continue;
        plan.runs.insert(plan.runs.end(), kept.begin(), kept.end());
        ranges::sort(plan.runs, std::less(), &SlicedRun::first);
        std::vector<Launch> launches = std::move(schedule.launches);
        std::vector<Task> tasks = std::move(schedule.tasks);
        make_launches(schedule, plan, table, target);
        tile_launches(schedule, job.graph, job.tiler);
        if (const Bytes sliced = plan_l2(schedule, target); sliced < traffic) {
          traffic = sliced;
          count.applied = plan.runs.size() - kept.size();
          kept = std::move(plan.runs);
        } else {
          schedule.launches = std::move(launches);
          schedule.tasks = std::move(tasks);
        }
      }
    }
  }
};

/// The plan says where every byte lies, so cascades keep rings, and what they cost is known.
class AddressedLevels {
 public:
  static void tile_whole(Job& job) {
    CachedLevels::tile_whole(job);
    reuse_in_place(job.schedule);
  }

  static void improve(Job& job, std::span<StrideTurn> turns, Bytes traffic) {
    const Objective objective = job.tiler.objective();
    // What is left to gain is within the error that any search allows itself.
    if (objective == Objective::traffic && traffic <= job.figures.floor + (job.figures.floor / 256))
      return;
    AddressedLevels policy(job);
    StrideTurn none;
    for (StrideTurn& turn : turns.empty() ? std::span(&none, 1) : turns)
      policy.take_turn(turn, turns.empty() || &turn == &turns.back());
    if (policy.best_) job.schedule = std::move(*policy.best_);
  }

 private:
  /// One order of the kernels, and the search on it.
  struct Variant {
    Variant(const AddressedLevels& policy, const StrideTurn& turn,
            std::span<const std::size_t> order)
        : strides(turn.strides),
          schedule(rearranged(policy.job_.schedule, order, strides)),
          table(schedule),
          planner(table, policy.room_, policy.job_.tiler.target(), policy.prices_, policy.costs_) {}

    std::vector<StrideRegions> strides;
    Schedule schedule;
    CutTable table;
    CascadePlanner planner;
  };

  explicit AddressedLevels(Job& job)
      : job_(job),
        room_(joined(job.rooms)),
        prices_(job.tiler.objective(), job.tiler.target(), job.figures.floor),
        costs_(TiledCosts(job.tiler)),
        cost_(cost_of(job.schedule)) {}

  /// The search sees all levels as one, and `place_residences` deals them out.
  static LevelRoom joined(std::span<const LevelRoom> rooms) {
    LevelRoom all = rooms.back();
    for (const LevelRoom& nearer : rooms.first(rooms.size() - 1)) {
      all.units += nearer.size() / all.unit;
      all.flat = all.flat && nearer.flat;
    }
    return all;
  }

  [[nodiscard]] double cost_of(const Schedule& schedule) const {
    double cost = 0;
    for (const Task& task : schedule.tasks)
      cost += prices_.of(task.dram_bytes, 1, task.estimated_cycles);
    return cost;
  }

  /// Those worth a search in `size` bytes: the given order, a leaner one, and some that make
  /// tensors twice. With `all_remade`, the one that needs least room is among them.
  std::vector<Variant*> variants_for(const StrideTurn& turn, Bytes size, bool all_remade) {
    std::vector<Variant*> chosen;
    const auto add = [&](const std::vector<std::size_t>& order) {
      Variant* variant = &variants_.try_emplace(order, *this, turn, order).first->second;
      if (std::find(chosen.begin(), chosen.end(), variant) == chosen.end())
        chosen.push_back(variant);
    };
    for (const Bytes room : {INT64_MAX, size, size / 2, all_remade ? 0 : size})
      add(remaking_order(job_.schedule.kernels.size(), waits_, room));
    if (!leaner_.empty()) add(leaner_);
    return chosen;
  }

  void take_turn(const StrideTurn& turn, bool is_last) {
    variants_.clear();
    // Runs are known by their kernels' places, so only the last turn may move kernels.
    if (is_last && settled_.empty()) {
      const CutTable table(job_.schedule);
      waits_ = find_long_waits(table);
      leaner_ = leaner_order(table);
    }
    if (is_last && job_.tiler.objective() == Objective::sram && fit_least_room(turn)) return;
    // Tensors that fit by their sum may not pack; a plan for a little less room then does.
    constexpr int attempts = 6;
    for (std::int64_t units = room_.units, attempt = 1; attempt <= attempts; ++attempt) {
      const auto [variant, choice] = cheapest(turn, {.units = units, .cost_to_beat = cost_});
      if (!choice) return;
      Schedule trial = launched(*variant, *choice);
      if (const Bytes excess = place_residences(trial, job_.rooms); excess > 0) {
        units -= room_.units_for(excess);
        if (attempt + 2 == attempts) units = std::min(units, job_.rooms.back().units);
        continue;
      }
      if (cost_of(trial) < cost_) accept(std::move(trial), turn, *choice);
      return;
    }
  }

  /// Whether there is a plan in which no activation leaves the chip, and the chip can hold it.
  bool fit_least_room(const StrideTurn& turn) {
    std::optional<std::int64_t> least;
    for (Variant* variant : variants_for(turn, INT64_MAX, true)) {
      const auto units = variant->planner.least_units({variant->strides, settled_});
      if (units && (!least || *units < *least)) least = units;
    }
    if (!least) return false;
    const auto [variant, choice] =
        cheapest(turn, {.units = *least,
                        .keeps_activations = true,
                        .cost_to_beat = std::numeric_limits<double>::max()});
    if (!choice) return false;
    Schedule trial = launched(*variant, *choice);
    LevelRoom tight = room_;
    tight.units = *least;
    for (Bytes excess = 1; excess > 0 && tight.units <= 2 * *least;) {
      excess = place_residences(trial, {&tight, 1});
      tight.units += room_.units_for(excess);
    }
    job_.figures.least_l2 = tight.size();
    if (tight.units > room_.units ||
        (job_.rooms.size() > 1 && place_residences(trial, job_.rooms) > 0) ||
        tight.units > 2 * *least)
      return false;
    accept(std::move(trial), turn, *choice);
    return true;
  }

  std::pair<Variant*, std::optional<CascadePlanner::Choice>> cheapest(
      const StrideTurn& turn, CascadePlanner::Request request) {
    std::pair<Variant*, std::optional<CascadePlanner::Choice>> best;
    request.settled = settled_;
    for (Variant* variant :
         variants_for(turn, request.units * room_.unit, request.keeps_activations)) {
      request.strides = variant->strides;
      if (auto choice = variant->planner.cheapest(request)) {
        request.cost_to_beat = choice->cost;
        best = {variant, std::move(choice)};
      }
    }
    return best;
  }

  Schedule launched(Variant& variant, const CascadePlanner::Choice& choice) {
    Schedule trial = variant.schedule;
    make_launches(trial, choice.plan, variant.table, job_.tiler.target());
    tile_launches(trial, job_.graph, job_.tiler);
    reuse_in_place(trial, choice.plan.takeovers);
    return trial;
  }

  void accept(Schedule schedule, const StrideTurn& turn, const CascadePlanner::Choice& choice) {
    cost_ = cost_of(schedule);
    best_ = std::move(schedule);
    settled_ = choice.plan.runs;
    for (std::size_t stride = 0; stride < choice.applied.size(); ++stride)
      job_.counts[turn.first_count + stride].applied = choice.applied[stride];
  }

  Job& job_;
  LevelRoom room_;
  Prices prices_;
  CostFunction costs_;
  double cost_;  ///< Of the best plan so far.
  std::optional<Schedule> best_;
  std::vector<SlicedRun> settled_;
  std::vector<LongWait> waits_;
  std::vector<std::size_t> leaner_;
  std::map<std::vector<std::size_t>, Variant> variants_;
};

template <class Policy>
TrafficFigures tile_with(Job job, const pattern::PatternList<Graph>& patterns, bool thorough) {
  Policy::tile_whole(job);
  const Bytes traffic = plan_l2(job.schedule, job.tiler.target());
  job.figures.floor = traffic_floor(job.schedule);
  if (thorough && !job.rooms.empty()) {
    std::vector<StrideTurn> turns = stride_turns(job.schedule, job.graph, patterns, job.counts);
    Policy::improve(job, turns, traffic);
  }
  return job.figures;
}

}  // namespace

TrafficFigures tile_schedule(Schedule& schedule, const Graph& graph,
                             const pattern::PatternList<Graph>& patterns, KernelTiler& tiler,
                             bool thorough, std::vector<PatternCount>& counts) {
  const Target& target = tiler.target();
  const Job job{schedule, graph, tiler, planned_levels(target), counts};
  const bool cached =
      job.rooms.empty() ? target.level(Memory::global).cached : job.rooms.front().cached;
  return cached ? tile_with<CachedLevels>(job, patterns, thorough)
                : tile_with<AddressedLevels>(job, patterns, thorough);
}

}  // namespace fusile::detail

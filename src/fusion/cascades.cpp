// A dynamic programme over the boundaries between kernels, and which tensors are on chip at each.
#include <algorithm>
#include <bit>
#include <limits>
#include <range/v3/algorithm/any_of.hpp>
#include <range/v3/algorithm/find_if.hpp>
#include <range/v3/algorithm/sort.hpp>
#include <tuple>

#include "runs.hpp"

namespace fusile::detail {
namespace {

using Facts = CascadePlanner::Facts;
using Request = CascadePlanner::Request;

constexpr double never = std::numeric_limits<double>::infinity();
constexpr std::int64_t most_slices = 2048;

/// Runs that are cut alike and end at the same kernel. They start from `earliest` to `latest`.
struct Family {
  Cutting cutting;
  std::size_t earliest = 0;
  std::size_t latest = 0;
  std::optional<std::size_t> stride;  ///< None for a whole kernel, or a settled run.
};

/// Feature maps are often 7 times a power of two high, and groups of samples are few.
std::int64_t next_band(pattern::Axis axis, std::int64_t band) {
  if (axis == pattern::Axis::rows && band == 4) return 7;
  if (axis == pattern::Axis::batch && band < 16)
    return band < 4 ? band + 1 : band < 8 ? band + 2 : band + 4;
  return 2 * band;
}

void add_families(std::vector<Family>& families, Facts& facts, const StrideRegions& regions,
                  std::size_t stride, pattern::Axis axis, std::size_t start, std::size_t last) {
  const std::vector<KernelCut>& cuts = facts.table.along(axis);
  const std::size_t longest = facts.effort.longest_run / (axis == pattern::Axis::batch ? 1 : 2);
  std::size_t earliest = last + 1;
  std::int64_t widest = 0;
  bool frees_room = false;
  for (; earliest > start && last + 1 - earliest < longest; --earliest) {
    start = std::max(start, cuts[earliest - 1].earliest);
    if (earliest <= start || regions.match_of[earliest - 1] != regions.match_of[last]) break;
    widest = std::max(widest, cuts[earliest - 1].extent);
    // A slice of a tensor that takes one unit takes a unit too.
    frees_room = frees_room || ranges::any_of(facts.schedule.kernels[earliest - 1].places,
                                              [&](const auto& place) {
                                                return facts.lives[place.tensor].share.units > 1;
                                              });
  }
  if (!frees_room) return;
  const std::ptrdiff_t before = std::ssize(families);
  for (std::int64_t band = 1; band < widest; band = next_band(axis, band)) {
    std::size_t latest = last;
    while (latest > earliest && cuts[latest].band_for(band) == cuts[latest].extent) --latest;
    // A band below every kernel's granule is the same as a wider one.
    const bool repeats = std::all_of(&cuts[earliest], &cuts[last] + 1, [&](const KernelCut& cut) {
      return cut.band_for(band) == cut.band_for(next_band(axis, band));
    });
    if (!repeats && ceil_div(widest, band) * cuts[last].samples <= most_slices)
      families.insert(families.begin() + before, {{axis, band}, earliest, latest, stride});
  }
}

/// All the ways to end a run with kernel `last`, those with the fewest tasks first.
std::vector<Family> families_ending_at(Facts& facts, const Request& request, std::size_t last,
                                       bool whole_only = false) {
  std::size_t start = 0;
  for (const SlicedRun& run : request.settled) {
    if (run.last == last) return {{{run.axis, run.band}, run.first, run.first}};
    if (run.first <= last && last < run.last) return {};
    if (run.last < last) start = run.last + 1;
  }
  std::vector<Family> families{{{}, last, last}};
  for (std::size_t stride = 0; stride < request.strides.size() && !whole_only; ++stride) {
    const StrideRegions& regions = request.strides[stride];
    if (regions.match_of[last] == 0) continue;
    for (const pattern::Axis axis : regions.axes)
      add_families(families, facts, regions, stride, axis, start, last);
  }
  return families;
}

/// The live tensors before kernel `boundary` of which `test` holds.
TensorSet live_where(const Facts& facts, std::size_t boundary, const auto& test) {
  TensorSet set = 0;
  for (const std::size_t tensor : facts.live[boundary])
    set |= test(tensor) ? facts.lives[tensor].bit : 0;
  return set;
}

TensorSet activations_made(const Facts& facts, std::size_t since, std::size_t boundary) {
  return live_where(facts, boundary, [&](std::size_t tensor) {
    return facts.schedule.storages[tensor].region == MemoryRegion::data &&
           facts.table.users(tensor).first >= since;
  });
}

class CascadeSearch {
 public:
  CascadeSearch(Facts& facts, const Request& request)
      : facts_(facts),
        request_(request),
        capacity_{request.units, facts.room.slots},
        states_(facts.live.size()),
        least_excess_(facts.live.size(), never) {}

  std::optional<CascadePlanner::Choice> run() {
    states_.front().emplace_back();
    for (end_ = 0; end_ < states_.size(); ++end_) {
      look_at_boundary();
      if (end_ > 0) arrive();
      rearrange();
      for (const State& state : states_[end_])
        least_excess_[end_] =
            std::min(least_excess_[end_], state.cost - state.prepaid - facts_.unavoidable[end_]);
    }
    if (states_.back().empty()) return std::nullopt;
    return trace_back();
  }

 private:
  struct State {
    TensorSet on_chip = 0;
    TensorSet dirty = 0;  ///< Those that must be written back, if they are to leave.
    double cost = 0;
    // The run that leads here.
    Family family;
    std::size_t first = 0;
    std::size_t from = 0;  ///< Among the states before it.
    TensorSet leaving = 0;
    TensorSet fetched = 0;  ///< After it.
    double prepaid = 0;     ///< For inputs that are fetched so, which count as the next kernel's.
  };

  void look_at_boundary() {
    fetchable_ = unwelcome_ = 0;
    for (const std::size_t tensor : facts_.live[end_]) {
      const Facts::Life& life = facts_.lives[tensor];
      const auto bit = static_cast<std::size_t>(std::countr_zero(life.bit));
      move_prices_[bit] = facts_.prices.of(life.size);
      store_prices_[bit] = facts_.prices.timed() ? 0 : facts_.prices.of(life.filled);
      units_[bit] = life.share.units;
      const ScheduledKernel& next = facts_.schedule.kernels[end_];
      for (std::size_t place = 0; place < next.places.size(); ++place) {
        if (next.places[place].tensor == tensor)
          (can_lie_on_chip(next.body(), place) ? fetchable_ : unwelcome_) |= life.bit;
      }
    }
  }

  template <class Number>
  static Number sum(const std::array<Number, 32>& by_bit, TensorSet set) {
    Number total = 0;
    for (; set != 0; set &= set - 1) total += by_bit[std::countr_zero(set)];
    return total;
  }

  /// What a new state must cost less than, to be of use beside the known ones.
  [[nodiscard]] double bar(const State& state) const {
    double least = request_.cost_to_beat - (facts_.unavoidable.back() - facts_.unavoidable[end_]);
    for (const State& known : states_[end_]) {
      const TensorSet missing = state.on_chip & ~known.on_chip;
      if ((missing & ~fetchable_) == 0)
        least =
            std::min(least, known.cost + sum(move_prices_, missing | (known.dirty & ~state.dirty)));
    }
    return least;
  }

  void offer(const State& state) {
    std::vector<State>& known = states_[end_];
    const auto same = ranges::find_if(known, [&](const State& other) {
      return other.on_chip == state.on_chip && other.dirty == state.dirty;
    });
    if (same == known.end()) {
      known.push_back(state);
    } else if (state.cost < same->cost) {
      *same = state;
    }
  }

  /// The subsets of the three largest of `set`.
  [[nodiscard]] SmallVector<TensorSet, 10> choices_among(TensorSet set) const {
    SmallVector<TensorSet, 10> choices{0};
    for (const std::size_t tensor : facts_.live[end_]) {
      const TensorSet bit = facts_.lives[tensor].bit & set;
      for (std::size_t index = 0, count = choices.size(); bit != 0 && count < 8 && index < count;
           ++index)
        choices.push_back(choices[index] | bit);
    }
    if (choices.back() != set) choices.push_back(set);
    return choices;
  }

  /// Tries each run that ends here. Tiling is slow, so those that need it come last, cheapest
  /// first.
  void arrive() {
    const std::size_t last = end_ - 1;
    std::vector<State> doubtful;
    const auto try_all = [&](std::span<const Family> families) {
      for (const Family& family : families) try_family(family, doubtful);
    };
    const auto settle_doubts = [&] {
      ranges::sort(doubtful, std::less(), [](const State& state) {
        return std::tuple(state.cost, -state.family.cutting.band, state.first, state.from,
                          state.leaving);
      });
      for (State& state : doubtful) {
        if (state.cost >= bar(state)) continue;
        const auto outcome = run_of(state, last).cost(ends_of(state), capacity_, true);
        if (outcome) state.cost = states_[state.first][state.from].cost + outcome->cost;
        if (outcome && state.cost < bar(state)) offer(state);
      }
      doubtful.clear();
    };
    try_all(families_ending_at(facts_, request_, last, true));
    if (facts_.prices.timed()) settle_doubts();
    if (!runs_may_help()) return settle_doubts();
    const std::vector<Family> families = families_ending_at(facts_, request_, last);
    if (!families.empty()) try_all(std::span(families).subspan(1));
    settle_doubts();
  }

  /// None can, if all that is live is on chip at no more excess than any run would start from.
  [[nodiscard]] bool runs_may_help() const {
    const TensorSet all = activations_made(facts_, 0, end_);
    const double excess = bar({all, all}) - facts_.unavoidable[end_];
    const std::size_t start = end_ - std::min(end_, facts_.effort.longest_run);
    return excess >
           *std::min_element(&least_excess_[start], &least_excess_[end_]) + facts_.prices.of(0, 1);
  }

  void try_family(const Family& family, std::vector<State>& doubtful) {
    const std::size_t last = end_ - 1;
    GrowingRun run(facts_, family.cutting, family.earliest, last);
    std::int64_t more_tasks = 0;
    for (std::size_t first = last + 1; first-- > family.earliest;) {
      if (family.cutting.band != 0) {
        const KernelCut& cut = facts_.table.along(family.cutting.axis)[first];
        more_tasks += (ceil_div(cut.extent, cut.band_for(family.cutting.band)) * cut.samples) - 1;
      }
      if (first > family.latest) continue;
      const double least =
          facts_.unavoidable[end_] - facts_.unavoidable[first] + facts_.prices.of(0, more_tasks);
      const auto& [staying, rewritten, made, choices] = passage_from(first);
      for (std::size_t from = 0; from < states_[first].size(); ++from) {
        const State& before = states_[first][from];
        const double reading = price_of_reading(first, before.on_chip);
        for (const TensorSet stored : choices) {
          const TensorSet leaving = made & ~stored;
          const TensorSet kept = before.on_chip & staying;
          State state{
              kept | leaving, (kept & (before.dirty | rewritten)) | leaving, 0, family, first, from,
              leaving};
          if (sum(units_, state.on_chip) > capacity_.units) continue;
          const double to_beat = bar(state);
          if (reading + before.cost - before.prepaid + least +
                  sum(store_prices_, stored & ~unfinished_) >=
              to_beat)
            continue;
          run.grow_to(first);
          if (!capacity_.holds(run.inner_share())) return;
          const auto outcome = run.cost({before.on_chip, leaving}, capacity_, false);
          if (outcome) state.cost = before.cost + outcome->cost;
          if (!outcome || state.cost >= to_beat) continue;
          outcome->exact ? offer(state) : doubtful.push_back(state);
        }
      }
    }
  }

  /// The least that a run pays for the activations that come from off chip and die in it.
  [[nodiscard]] double price_of_reading(std::size_t first, TensorSet on_chip) const {
    Bytes bytes = 0;
    for (const std::size_t tensor : facts_.live[first]) {
      const Facts::Life& life = facts_.lives[tensor];
      if ((life.bit & on_chip) == 0 && facts_.table.users(tensor).last < end_)
        bytes += life.read_last;
    }
    return facts_.prices.timed() ? 0 : facts_.prices.of(bytes);
  }

  /// What becomes of the tensors that are live here, in any run from one kernel.
  struct Passage {
    TensorSet staying = 0;    ///< Live before it too.
    TensorSet rewritten = 0;  ///< It may write them.
    TensorSet made = 0;
    SmallVector<TensorSet, 10> choices;  ///< Of what it stores off chip.
  };

  const Passage& passage_from(std::size_t first) {
    if (std::exchange(passages_end_, end_) != end_) {
      passages_.assign(facts_.effort.longest_run, std::nullopt);
      unfinished_ = live_where(facts_, end_, [&](std::size_t tensor) {
        return facts_.table.users(tensor).last_writer >= end_;
      });
    }
    std::optional<Passage>& known = passages_[end_ - 1 - first];
    if (known) return *known;
    const TensorSet made = activations_made(facts_, first, end_);
    return known.emplace(
        Passage{live_where(facts_, end_,
                           [&](std::size_t tensor) { return facts_.lives[tensor].since <= first; }),
                live_where(facts_, end_,
                           [&](std::size_t tensor) {
                             return facts_.lives[tensor].filled > 0 &&
                                    facts_.table.users(tensor).last_writer >= first;
                           }),
                made, choices_among(request_.keeps_activations ? 0 : made)});
  }

  /// Between two runs, tensors may be written back, dropped or fetched.
  void rearrange() {
    std::vector<State>& states = states_[end_];
    const TensorSet unread = live_where(
        facts_, end_, [&](std::size_t tensor) { return facts_.table.users(tensor).first == end_; });
    for (const State& state : std::vector(states)) {
      const TensorSet free = state.on_chip & ~(request_.keeps_activations ? state.dirty : 0);
      SmallVector<TensorSet, 10> choices = choices_among(free);
      choices.push_back(free & unwelcome_);
      choices.push_back(free & ~fetchable_);
      for (const TensorSet dropped : choices) {
        for (const TensorSet fetched : choices_among(fetchable_ & ~unwelcome_ & ~state.on_chip)) {
          State changed = state;
          changed.on_chip = (state.on_chip & ~dropped) | fetched;
          changed.dirty &= ~dropped;
          changed.fetched = fetched;
          changed.prepaid = sum(move_prices_, fetched & unread);
          changed.cost += sum(move_prices_, (dropped & state.dirty) | fetched);
          if (sum(units_, changed.on_chip) <= capacity_.units) offer(changed);
        }
      }
    }
    if (states.size() > facts_.effort.beam) narrow(states);
  }

  /// Keeps those with the best outlook, and first those that none beats in room as well.
  void narrow(std::vector<State>& states) const {
    ranges::sort(states, std::less(), [&](const State& state) {
      return std::tuple(state.cost - sum(move_prices_, state.on_chip), sum(units_, state.on_chip),
                        state.on_chip, state.dirty);
    });
    std::vector<State> front;
    std::vector<State> rest;
    for (const State& state : states) {
      const bool leaner =
          front.empty() || sum(units_, state.on_chip) < sum(units_, front.back().on_chip);
      (leaner ? front : rest).push_back(state);
    }
    const std::size_t beam = facts_.effort.beam;
    // The last is the leanest, which can always go on.
    if (front.size() > beam)
      front.erase(front.begin() + static_cast<std::ptrdiff_t>(beam) - 1, front.end() - 1);
    rest.resize(std::min(rest.size(), beam - front.size()));
    states = std::move(front);
    states.insert(states.end(), rest.begin(), rest.end());
  }

  [[nodiscard]] GrowingRun::Ends ends_of(const State& state) const {
    return {states_[state.first][state.from].on_chip, state.leaving};
  }

  GrowingRun run_of(const State& state, std::size_t last) {
    GrowingRun run(facts_, state.family.cutting, state.first, last);
    run.grow_to(state.first);
    return run;
  }

  CascadePlanner::Choice trace_back() {
    const State* state = &states_.back().front();
    CascadePlanner::Choice choice{.applied = std::vector<std::size_t>(request_.strides.size()),
                                  .cost = state->cost};
    choice.plan.residences.resize(states_.size() - 1);
    for (std::size_t end = states_.size() - 1; end > 0;) {
      (void)run_of(*state, end - 1).cost(ends_of(*state), capacity_, true, &choice.plan);
      if (state->family.stride) ++choice.applied[*state->family.stride];
      end = state->first;
      state = &states_[end][state->from];
      for (std::size_t place = 0; Residence & residence : choice.plan.residences[end]) {
        const Facts::Life& life = facts_.lives[facts_.schedule.kernels[end].places[place++].tensor];
        if (life.since <= end && (life.bit & state->fetched) != 0) residence = Residence::fetched;
      }
    }
    std::reverse(choice.plan.runs.begin(), choice.plan.runs.end());
    std::reverse(choice.plan.takeovers.begin(), choice.plan.takeovers.end());
    return choice;
  }

  Facts& facts_;
  const Request& request_;
  Share capacity_;
  std::vector<std::vector<State>> states_;  ///< Before each kernel, and at the end.
  std::vector<double> least_excess_;        ///< Of those, over what is unavoidable.

  // Of the boundary at hand, and by bit, of the tensors that are live there.
  std::size_t end_ = 0;
  TensorSet fetchable_ = 0;   ///< The next kernel uses them.
  TensorSet unwelcome_ = 0;   ///< It needs them off chip.
  TensorSet unfinished_ = 0;  ///< Later kernels write them too.
  std::array<double, 32> move_prices_{};
  std::array<double, 32> store_prices_{};
  std::array<std::int64_t, 32> units_{};
  std::size_t passages_end_ = 0;
  std::vector<std::optional<Passage>> passages_;
};

}  // namespace

CascadePlanner::CascadePlanner(CutTable& table, const LevelRoom& room, const Target& target,
                               const Prices& prices, const CostFunction& tiled)
    : facts_(std::make_unique<Facts>(table, room, target, prices, tiled)) {}

CascadePlanner::~CascadePlanner() = default;

std::optional<CascadePlanner::Choice> CascadePlanner::cheapest(const Request& request) {
  if (facts_->effort.beam == 0) return std::nullopt;
  return CascadeSearch(*facts_, request).run();
}

std::optional<std::int64_t> CascadePlanner::least_units(const Request& request) {
  if (!facts_->can_keep_activations || facts_->effort.beam == 0) return std::nullopt;
  std::vector<std::int64_t> least(facts_->live.size(), INT64_MAX);
  least.front() = 0;
  for (std::size_t end = 1; end < least.size(); ++end) {
    for (const Family& family : families_ending_at(*facts_, request, end - 1)) {
      GrowingRun run(*facts_, family.cutting, family.earliest, end - 1);
      for (std::size_t first = family.latest + 1; first-- > family.earliest;) {
        if (least[first] >= least[end]) continue;
        run.grow_to(first);
        if (run.inner_share().units >= least[end]) break;
        const Share share = run.least_share(
            {activations_made(*facts_, 0, first), activations_made(*facts_, first, end)});
        if (share.slots <= facts_->room.slots)
          least[end] = std::min(least[end], std::max(least[first], share.units));
      }
    }
  }
  return least.back() == INT64_MAX ? std::nullopt : std::optional(least.back());
}

}  // namespace fusile::detail

#include "runs.hpp"

#include <algorithm>
#include <bit>
#include <range/v3/algorithm/all_of.hpp>
#include <range/v3/algorithm/sort.hpp>
#include <range/v3/algorithm/upper_bound.hpp>

namespace fusile::detail {
namespace {

/// A result and a dying operand of its size, for which `can(out, in)` holds.
std::optional<Takeover> heir_of(const CutTable& table, std::size_t index, const auto& can) {
  const Schedule& schedule = table.schedule();
  const ScheduledKernel& kernel = schedule.kernels[index];
  for (std::size_t out = 0; out < kernel.places.size(); ++out) {
    const std::size_t result = kernel.places[out].tensor;
    const Storage& fresh = schedule.storages[result];
    if (fresh.region != MemoryRegion::data || table.users(result).first != index) continue;
    for (std::size_t in = 0; in < out; ++in) {
      const std::size_t operand = kernel.places[in].tensor;
      const Storage& old = schedule.storages[operand];
      if (old.region != MemoryRegion::data || old.size != fresh.size ||
          table.users(operand).last != index)
        continue;
      if (can(out, in)) return {{result, operand}};
    }
  }
  return std::nullopt;
}

}  // namespace

CascadePlanner::Facts::Facts(CutTable& cuts, const LevelRoom& level, const Target& chip,
                             const Prices& price_list, const CostFunction& cost_function)
    : table(cuts),
      schedule(cuts.schedule()),
      room(level),
      target(chip),
      prices(price_list),
      tiled(cost_function),
      lives(schedule.storages.size()),
      live(schedule.kernels.size() + 1),
      unavoidable(1),
      works_(schedule.kernels.size()) {
  give_bits();
  std::size_t weight = 0;
  for (const std::vector<std::size_t>& tensors : live) weight += tensors.size();
  if (weight > 8192) effort = {16, weight > 131'072 ? 0U : 3U};
  for (std::size_t index = 0; effort.beam > 0 && index < schedule.kernels.size(); ++index) {
    const Work& whole = work(index, {});
    // What an earlier kernel has used may be on chip, and so may any activation.
    std::uint64_t shared = 0;
    for (const Work::Operand& operand : whole.activations()) {
      if (operand.written) lives[operand.tensor].filled += operand.touched;
      const bool in_arena = schedule.storages[operand.tensor].region == MemoryRegion::data;
      const Users& users = table.users(operand.tensor);
      if (can_lie_on_chip(schedule.kernels[index].body(), operand.index)) {
        if (in_arena && !operand.written && users.last == index)
          lives[operand.tensor].read_last = operand.touched;
        shared |=
            in_arena || (users.first != index && lives[operand.tensor].bit != 0) ? operand.bits : 0;
      } else if (in_arena && lives[operand.tensor].size > 0) {
        can_keep_activations = false;
      }
    }
    const auto least =
        whole.cost({shared, {INT64_MAX, INT32_MAX}}, prices, prices.timed() ? &tiled : nullptr);
    unavoidable.push_back(unavoidable.back() + (least ? least->cost : 0));
    const ScheduledKernel& kernel = schedule.kernels[index];
    heirs.push_back(heir_of(table, index, [&](std::size_t out, std::size_t in) {
      return can_write_over(kernel.body(), kernel.arguments(), out, in);
    }));
  }
}

void CascadePlanner::Facts::give_bits() {
  std::vector<std::vector<std::size_t>> starting(live.size());
  for (std::size_t tensor = 0; tensor < lives.size(); ++tensor) {
    const Storage& storage = schedule.storages[tensor];
    const Users& users = table.users(tensor);
    const bool in_arena = storage.region == MemoryRegion::data;
    if (users.first > users.last) continue;
    lives[tensor] = {0, users.first + (in_arena ? 1 : 0),      storage.size, 0,
                     0, Share{room.units_for(storage.size), 1}};
    if ((in_arena || storage.region == MemoryRegion::input) && storage.size > 0 &&
        lives[tensor].since <= users.last)
      starting[lives[tensor].since].push_back(tensor);
  }
  for (std::size_t boundary = 0; boundary < live.size(); ++boundary) {
    TensorSet taken = 0;
    for (const std::size_t tensor : live[boundary - (boundary > 0 ? 1 : 0)]) {
      if (table.users(tensor).last < boundary) continue;
      live[boundary].push_back(tensor);
      taken |= lives[tensor].bit;
    }
    for (const std::size_t tensor : starting[boundary]) {
      lives[tensor].bit = ~taken & (taken + 1);
      taken |= lives[tensor].bit;
      if (lives[tensor].bit != 0) {
        live[boundary].push_back(tensor);
      } else if (schedule.storages[tensor].region == MemoryRegion::data) {
        can_keep_activations = false;
      }
    }
    ranges::sort(live[boundary], std::less(),
                 [&](std::size_t tensor) { return std::pair(-lives[tensor].size, tensor); });
  }
}

const Work& CascadePlanner::Facts::work(std::size_t kernel, const Cutting& cutting) {
  return works_[kernel]
      .try_emplace({cutting.axis, cutting.band}, table, kernel, cutting, room,
                   bundle_alignment(target))
      .first->second;
}

GrowingRun::GrowingRun(CascadePlanner::Facts& facts, const Cutting& cutting, std::size_t earliest,
                       std::size_t last)
    : facts_(&facts), cutting_(cutting), earliest_(earliest), first_(last + 1), last_(last) {}

void GrowingRun::grow_to(std::size_t first) {
  if (first == first_) return;
  while (first_ > first) {
    const Work& work = facts_->work(--first_, cutting_);
    members_.push_back({&work});
    if (cutting_.band == 0) continue;
    if (work.weight_reads() > 1) {
      const auto rank = [&](std::size_t index) {
        const Work& other = *members_[index].work;
        return std::pair(-other.weight_reads(), other.bundled_size());
      };
      const std::size_t index = members_.size() - 1;
      holders_.insert(ranges::upper_bound(holders_, rank(index), std::less(), rank), index);
    }
    for (const Work::Operand& operand : work.activations()) {
      const Track& track = facts_->table.along(cutting_.axis)[first_].tracks[operand.index];
      if (operand.written && track.period != 0 && (member(first_).inside & operand.bits) == 0 &&
          facts_->table.users(operand.tensor).first == first_ &&
          facts_->table.is_inside(operand.tensor, first_, last_))
        take_inside(operand.tensor, track);
    }
  }
  inner_peak_ = {};
  for (const Member& one : members_) {
    inner_peak_ = {std::max(inner_peak_.units, one.inner.units),
                   std::max(inner_peak_.slots, one.inner.slots)};
  }
  inner_peak_ += rings_;
  find_takeover();
}

void GrowingRun::take_inside(std::size_t tensor, const Track& track) {
  const LevelRoom& room = facts_->room;
  const std::size_t end = facts_->table.users(tensor).last;
  for (std::size_t kernel = first_; kernel <= end; ++kernel) {
    for (const Work::Operand& operand : member(kernel).work->activations())
      member(kernel).inside |= operand.tensor == tensor ? operand.bits : 0;
  }
  if (cutting_.axis == pattern::Axis::batch) {
    // Each group of samples goes through all the kernels, so a tensor lives only as long as ever.
    const auto& heir = facts_->heirs[end];
    const bool bequeathed =
        heir && heir->operand == tensor && facts_->table.is_inside(heir->result, first_, last_);
    for (std::size_t kernel = first_; kernel + (bequeathed ? 1 : 0) <= end; ++kernel)
      member(kernel).inner += {room.units_for(cutting_.band * track.step), 1};
    return;
  }
  if (!cascade_)
    cascade_.emplace(facts_->table, cutting_.axis, earliest_, last_).roll(cutting_.band, nullptr);
  const std::int64_t samples = facts_->table.along(cutting_.axis)[first_].samples;
  const Bytes ring =
      facts_->lives[tensor].size / samples / track.period * cascade_->kept(tensor).end;
  joined_rings_ += round_up(ring, bundle_alignment(facts_->target));
  rings_ =
      room.flat ? rings_ + Share{room.units_for(ring), 1} : Share{room.units_for(joined_rings_), 1};
}

void GrowingRun::find_takeover() {
  takeover_ = cutting_.band == 0 ? facts_->heirs[last_] : std::nullopt;
  if (cutting_.band == 0 && !takeover_ && !facts_->target.streaming) {
    overlay_ = heir_of(facts_->table, last_, [&](std::size_t out, std::size_t in) {
      const ScheduledKernel& kernel = facts_->schedule.kernels[last_];
      return (*kernel.views)[out].written && !(*kernel.views)[in].written &&
             facts_->lives[kernel.places[in].tensor].size <=
                 std::max(facts_->target.ub_size, facts_->target.l1_size);
    });
  }
  if (cutting_.band == 0 || cutting_.axis != pattern::Axis::batch) return;
  CutTable& table = facts_->table;
  const auto goes_by_samples = [&](std::size_t tensor) {
    for (std::size_t kernel = first_; kernel <= last_; ++kernel) {
      const auto& tracks = table.along(cutting_.axis)[kernel].tracks;
      for (const Work::Operand& operand : member(kernel).work->activations()) {
        if (operand.tensor == tensor && tracks[operand.index].period == 0) return false;
      }
    }
    return facts_->schedule.storages[tensor].region == MemoryRegion::data;
  };
  for (const std::size_t result : facts_->live[last_ + 1]) {
    const std::size_t writer = table.users(result).first;
    if (writer < first_ || table.users(result).last_writer != writer) continue;
    const auto& heir = facts_->heirs[writer];
    for (const std::size_t operand : facts_->live[first_]) {
      const Users& users = table.users(operand);
      if (facts_->lives[operand].size == facts_->lives[result].size && users.last_writer < first_ &&
          (users.last < writer || (heir && heir->result == result && heir->operand == operand)) &&
          goes_by_samples(operand) && goes_by_samples(result)) {
        takeover_ = {result, operand};
        return;
      }
    }
  }
}

bool GrowingRun::is_on_chip(std::size_t tensor, const Ends& ends) const {
  const auto& life = facts_->lives[tensor];
  if (life.since <= first_) return (life.bit & ends.before) != 0;
  const Users& users = facts_->table.users(tensor);
  return (life.bit & ends.leaving) != 0 && users.last > last_ && life.since > users.first;
}

bool GrowingRun::can_make(const std::optional<Takeover>& takeover, const Ends& ends) const {
  return takeover && is_on_chip(takeover->result, ends) && is_on_chip(takeover->operand, ends);
}

Share GrowingRun::least_share(const Ends& ends) const {
  const bool overlays = can_make(overlay_, ends) && cost(ends, share(ends, overlay_), true);
  return share(ends, overlays ? overlay_ : takeover_);
}

Share GrowingRun::share(const Ends& ends, const std::optional<Takeover>& takeover) const {
  Share total = inner_peak_;
  for (const auto& [boundary, set] :
       {std::pair(first_, ends.before), std::pair(last_ + 1, ends.leaving)}) {
    for (const std::size_t tensor : facts_->live[boundary]) {
      if ((facts_->lives[tensor].bit & set) != 0) total += facts_->lives[tensor].share;
    }
  }
  return can_make(takeover, ends) ? total - facts_->lives[takeover->result].share : total;
}

std::optional<Work::Outcome> GrowingRun::cost(const Ends& ends, const Share& capacity, bool tile,
                                              SlicePlan* plan) const {
  const bool overlays = overlay_ && !capacity.holds(share(ends, std::nullopt));
  const std::optional<Takeover>& takeover = overlays ? overlay_ : takeover_;
  Share spare = capacity - share(ends, takeover);
  if (!spare.holds({})) return std::nullopt;
  // Skipping what does not fit, and going on, makes the saving grow with the room.
  std::uint64_t holding = 0;
  Bytes bundle = 0;
  for (const std::size_t index : holders_) {
    const Bytes larger = bundle + members_[index].work->bundled_size();
    if (spare.slots == 0 || larger > spare.units * facts_->room.unit) continue;
    bundle = larger;
    holding |= std::uint64_t{1} << index;
  }
  if (bundle > 0) spare = spare - Share{facts_->room.units_for(bundle), 1};
  Work::Outcome total{facts_->prices.of(bundle)};
  for (std::size_t index = 0; index < members_.size(); ++index) {
    const auto& [work, inside, inner] = members_[index];
    std::uint64_t on_chip = inside | (((holding >> index) & 1U) != 0 ? work->weights() : 0);
    std::uint64_t overwritten = 0;
    for (const Work::Operand& operand : work->activations()) {
      if ((inside & operand.bits) == 0 && is_on_chip(operand.tensor, ends)) on_chip |= operand.bits;
      if (overlays && operand.tensor == takeover->operand) overwritten |= operand.bits;
    }
    const auto outcome = work->cost({on_chip, spare + inner_peak_ - rings_ - inner, overwritten},
                                    facts_->prices, tile ? &facts_->tiled : nullptr);
    if (!outcome) return std::nullopt;
    total = {total.cost + outcome->cost, 0, total.exact && outcome->exact};
    if (plan == nullptr) continue;
    for (std::size_t place = 0; place < facts_->schedule.kernels[last_ - index].places.size();
         ++place) {
      plan->residences[last_ - index].push_back(
          (on_chip & argument_bit(place)) != 0           ? Residence::kept
          : (outcome->staged & argument_bit(place)) != 0 ? Residence::staged
                                                         : Residence::streamed);
    }
  }
  if (plan == nullptr) return total;
  if (cutting_.band != 0) plan->runs.push_back({first_, last_, cutting_.axis, cutting_.band});
  if (takeover && can_make(takeover, ends)) plan->takeovers.push_back(*takeover);
  return total;
}

}  // namespace fusile::detail

#include <algorithm>
#include <numeric>
#include <range/v3/algorithm/any_of.hpp>
#include <range/v3/algorithm/sort.hpp>
#include <tuple>
#include <utility>

#include "fusile/fusion/level_room.hpp"
#include "fusile/memory/placement.hpp"

namespace fusile::detail {
namespace {

/// More than any tensor's bytes.
constexpr double pinned_worth = 1e18;

/// What one launch does with one tensor, over all its arguments.
struct TensorUse {
  std::size_t tensor = 0;
  ByteSpan span;
  Bytes traffic = 0;
  bool read = false;
  bool written = false;
  bool in_place = false;  ///< Read without a transfer, so it must be off chip.
  double saving = 0;      ///< The off-chip bytes that holding it would save.
};

/// One level, and the pages that it has free. A flat one is free wherever no resident lies.
struct Pool {
  LevelRoom room;
  std::vector<int> free_pages;  ///< The next to be given out is last.
};

/// Visits the launches in order. A result stays in the nearest level that has room until its last
/// reader, unless something that saves more needs that room; only then is it written back.
class L2Planner {
 public:
  L2Planner(Schedule& schedule, const Target& target)
      : schedule_(schedule),
        use_of_(schedule.storages.size()),
        readers_(schedule.storages.size()),
        started_(schedule.storages.size()) {
    for (const LevelRoom& room : planned_levels(target)) {
      std::vector<int>& pages = pools_.emplace_back(Pool{room}).free_pages;
      pages.resize(room.flat ? 0 : room.units);
      std::iota(pages.rbegin(), pages.rend(), 0);
      maps_ = !room.cached;
    }
    for (std::size_t index = schedule.tasks.size(); index-- > 0;) {
      task(index).dram_bytes = 0;
      for (const Argument& argument : task(index).arguments) {
        if (argument.written || argument.span().size == 0) continue;
        auto& readers = readers_[argument.tensor];
        if (readers.empty() || readers.back() != index) readers.push_back(index);
      }
    }
  }

  void plan() {
    for (now_ = 0; now_ < schedule_.tasks.size(); ++now_) {
      list_uses();
      for (TensorUse& use : uses_) prepare(use);
      ranges::sort(uses_, std::less(),
                   [](const TensorUse& use) { return std::pair(-use.saving, use.tensor); });
      for (std::size_t index = 0; index < uses_.size(); ++index)
        use_of_[uses_[index].tensor] = index;
      for (const TensorUse& use : uses_) serve(use);
      const bool has_entries = runs_on_cores(task(now_).kernel->kind) && maps_;
      if (has_entries) task(now_).l2.reserve(residents_.size());
      for (Resident& resident : residents_) {
        resident.entry.reads_left = static_cast<int>(readers_[resident.entry.tensor].size());
        if (has_entries) task(now_).l2.push_back(resident.entry);
        resident.entry.preload = false;
      }
      for (std::size_t index = residents_.size(); index-- > 0;) {
        if (residents_[index].entry.reads_left == 0) evict(residents_[index].entry.tensor);
      }
    }
  }

 private:
  struct Resident {
    L2Entry entry;
    Pool* pool = nullptr;
    std::int64_t first = 0;  ///< Of its units, in a flat level.
    std::int64_t units = 0;
    std::optional<std::size_t> dirtied_by;
  };

  Task& task(std::size_t launch) { return schedule_.tasks[launch]; }

  [[nodiscard]] bool is_used_now(std::size_t tensor) const {
    return use_of_[tensor] < uses_.size() && uses_[use_of_[tensor]].tensor == tensor;
  }

  void list_uses() {
    const Launch& launch = schedule_.launches[now_];
    const KernelBody& body = schedule_.kernels[launch.kernel].body();
    uses_.clear();
    for (std::size_t index = 0; index < body.transfers.size(); ++index) {
      const Argument& argument = task(now_).arguments[index];
      const ByteSpan span = argument.span();
      if (span.size == 0) continue;
      if (!is_used_now(argument.tensor)) {
        use_of_[argument.tensor] = uses_.size();
        uses_.push_back({argument.tensor, span});
      }
      TensorUse& use = uses_[use_of_[argument.tensor]];
      const Bytes end = std::max(use.span.end(), span.end());
      use.span.start.offset = std::min(use.span.start.offset, span.start.offset);
      use.span.size = end - use.span.start.offset;
      use.traffic += launch.traffic[index];
      (argument.written ? use.written : use.read) = true;
      use.in_place =
          use.in_place || body.buffers[body.transfers[index].buffer].memory == Memory::global;
    }
  }

  Resident* find(std::size_t tensor) {
    const auto found =
        std::find_if(residents_.begin(), residents_.end(),
                     [&](const Resident& resident) { return resident.entry.tensor == tensor; });
    return found == residents_.end() ? nullptr : &*found;
  }

  /// The write-back, if one is needed, goes to the task that last wrote the tensor.
  void evict(std::size_t tensor, bool needed_now = false) {
    Resident& resident = *find(tensor);
    if (resident.dirtied_by && (needed_now || !readers_[tensor].empty())) {
      Task& writer = task(*resident.dirtied_by);
      writer.dram_bytes += resident.entry.mirror.size;
      for (L2Entry& entry : writer.l2)
        entry.write_back = entry.write_back || entry.tensor == tensor;
    }
    std::vector<int>& free_pages = resident.pool->free_pages;
    free_pages.insert(free_pages.end(), resident.entry.pages.rbegin(), resident.entry.pages.rend());
    residents_.erase(residents_.begin() + (&resident - residents_.data()));
  }

  void prepare(TensorUse& use) {
    auto& readers = readers_[use.tensor];
    if (!readers.empty() && readers.back() == now_) readers.pop_back();
    const Storage& storage = schedule_.storages[use.tensor];
    const bool may_write = storage.region == MemoryRegion::data;
    if (const Resident* resident = find(use.tensor)) {
      const ByteSpan& held = resident->entry.mirror;
      const bool covered =
          held.start.offset <= use.span.start.offset && use.span.end() <= held.end();
      if (covered && !use.in_place && (!use.written || may_write)) return;
      evict(use.tensor, true);
      // Its arguments now go off chip, so the same task cannot also hold it.
      if (use.written) return;
    }
    if (use.in_place) return;
    if (!use.written) {
      const Bytes later = readers.empty() || use.span.size < storage.size ? 0 : use.traffic;
      use.saving = static_cast<double>(use.traffic + later - use.span.size);
    } else if (may_write &&
               (!started_[use.tensor] || (use.read && use.span.size == storage.size))) {
      use.span = {{}, storage.size};
      use.saving = 2 * static_cast<double>(storage.size);
    }
    if (storage.pinned && (use.saving > 0 || !use.written)) {
      use.span = {{}, storage.size};
      use.saving = pinned_worth;
    }
  }

  /// What losing a resident costs, discounted by how long it would sit unread.
  [[nodiscard]] double eviction_cost(const Resident& resident) const {
    if (schedule_.storages[resident.entry.tensor].pinned) return pinned_worth;
    const auto wait = static_cast<double>(readers_[resident.entry.tensor].back() - now_);
    return static_cast<double>(resident.entry.mirror.size) * (resident.dirtied_by ? 2 : 1) /
           std::max(1.0, wait / 2);
  }

  /// Consecutive units of a flat level.
  struct Stretch {
    const Pool* pool;
    std::int64_t first;
    std::int64_t count;

    [[nodiscard]] bool overlaps(const Resident& resident) const {
      return resident.pool == pool && resident.first < first + count &&
             resident.first + resident.units > first;
    }
  };

  /// The most consecutive units that the next launch will find free, if these are taken.
  [[nodiscard]] std::int64_t longest_gap_beside(const Stretch& stretch) const {
    SmallVector<std::pair<std::int64_t, std::int64_t>, 16> taken{
        {stretch.first, stretch.first + stretch.count}, {stretch.pool->room.units, 0}};
    for (const Resident& resident : residents_) {
      if (resident.pool == stretch.pool && !readers_[resident.entry.tensor].empty() &&
          !stretch.overlaps(resident))
        taken.emplace_back(resident.first, resident.first + resident.units);
    }
    ranges::sort(taken);
    std::int64_t longest = 0;
    for (std::int64_t free_from = 0; const auto& [begin, end] : taken)
      longest = std::max(longest, begin - std::exchange(free_from, end));
    return longest;
  }

  /// The `count` consecutive units that cost least to clear, if any can be cleared.
  [[nodiscard]] std::optional<Stretch> cheapest_stretch(const Pool& pool,
                                                        std::int64_t count) const {
    std::optional<std::tuple<double, std::int64_t, std::int64_t>> best;
    const auto consider = [&](std::int64_t first) {
      if (first < 0 || first + count > pool.room.units) return;
      const Stretch stretch{&pool, first, count};
      double cost = 0;
      for (const Resident& resident : residents_) {
        if (!stretch.overlaps(resident)) continue;
        if (is_used_now(resident.entry.tensor)) return;
        cost += eviction_cost(resident);
      }
      if (best && cost > std::get<0>(*best)) return;
      const std::tuple rank(cost, -longest_gap_beside(stretch), first);
      if (!best || rank < *best) best = rank;
    };
    consider(0);
    consider(pool.room.units - count);
    for (const Resident& resident : residents_) {
      if (resident.pool != &pool) continue;
      consider(resident.first + resident.units);
      consider(resident.first - count);
    }
    return best ? std::optional(Stretch{&pool, std::get<2>(*best), count}) : std::nullopt;
  }

  /// Makes the tensor a resident, if all that must be evicted for it is worth less than `worth`.
  bool admit(Pool& pool, const TensorUse& use, double worth) {
    const std::int64_t units = pool.room.units_for(use.span.size);
    if (units > pool.room.units) return false;
    const auto stretch = pool.room.flat ? cheapest_stretch(pool, units) : std::nullopt;
    if (pool.room.flat && !stretch) return false;
    std::vector<const Resident*> idle;
    std::size_t in_the_way = 0;
    std::size_t tenants = 0;
    for (const Resident& resident : residents_) {
      if (resident.pool != &pool) continue;
      ++tenants;
      if (!is_used_now(resident.entry.tensor)) idle.push_back(&resident);
      in_the_way += stretch && stretch->overlaps(resident) ? 1 : 0;
    }
    // The cheapest pages go first when pages are short, the cheapest tensors when only slots are.
    std::int64_t lacking = stretch ? 0 : units - std::ssize(pool.free_pages);
    const auto price = [&](const Resident* resident) {
      return std::tuple(
          !stretch || !stretch->overlaps(*resident),
          eviction_cost(*resident) / static_cast<double>(lacking > 0 ? resident->units : 1),
          resident->entry.tensor);
    };
    ranges::sort(idle, std::less(), price);
    std::vector<std::size_t> victims;
    while (lacking > 0 || victims.size() < in_the_way ||
           std::cmp_greater_equal(tenants - victims.size(), pool.room.slots)) {
      if (victims.size() == idle.size()) return false;
      const Resident& victim = *idle[victims.size()];
      worth -= eviction_cost(victim);
      if (worth <= 0) return false;
      lacking -= victim.units;
      victims.push_back(victim.entry.tensor);
    }
    for (const std::size_t victim : victims) evict(victim);
    const std::int64_t first = stretch ? stretch->first : 0;
    const auto next = pool.free_pages.rbegin();
    residents_.push_back({{.tensor = use.tensor,
                           .mirror = use.span,
                           .pages = {next, next + (stretch ? 0 : units)},
                           .preload = use.read,
                           .level = pool.room.level,
                           .offset = first * pool.room.unit},
                          &pool,
                          first,
                          units});
    pool.free_pages.resize(pool.free_pages.size() - residents_.back().entry.pages.size());
    if (use.read) task(now_).dram_bytes += use.span.size;
    return true;
  }

  void serve(const TensorUse& use) {
    started_[use.tensor] = started_[use.tensor] || use.written;
    if (find(use.tensor) == nullptr && use.saving > 0) {
      const auto admitted = [&](double worth) {
        return ranges::any_of(pools_, [&](Pool& pool) { return admit(pool, use, worth); });
      };
      // Free room further out is better than an eviction.
      if (pools_.size() == 1 || !admitted(0)) admitted(use.saving);
    }
    if (Resident* resident = find(use.tensor)) {
      if (use.written) resident->dirtied_by = now_;
    } else {
      task(now_).dram_bytes += use.traffic;
    }
  }

  Schedule& schedule_;
  std::vector<TensorUse> uses_;      ///< Of the launch at hand.
  std::vector<std::size_t> use_of_;  ///< Each tensor's place among those, if it has one.
  /// The launches yet to read each tensor, the next one last.
  std::vector<SmallVector<std::size_t, 1>> readers_;
  std::vector<bool> started_;  ///< Whether any of each tensor is written yet.
  std::vector<Pool> pools_;
  bool maps_ = false;  ///< The levels are addressed, so tasks say what they hold.
  std::vector<Resident> residents_;
  std::size_t now_ = 0;
};

}  // namespace

Bytes plan_l2(Schedule& schedule, const Target& target) {
  L2Planner(schedule, target).plan();
  Bytes total = 0;
  for (const Task& task : schedule.tasks) total += task.dram_bytes;
  return total;
}

}  // namespace fusile::detail

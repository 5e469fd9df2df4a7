#include <algorithm>
#include <numeric>
#include <range/v3/algorithm/sort.hpp>
#include <tuple>
#include <utility>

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

/// Visits the launches in order. A result stays in L2 until its last reader, unless something
/// that saves more needs its pages; only then is it written back.
class L2Planner {
 public:
  L2Planner(Schedule& schedule, const Target& target)
      : schedule_(schedule),
        target_(target),
        use_of_(schedule.storages.size()),
        readers_(schedule.storages.size()),
        started_(schedule.storages.size()),
        free_pages_(target.l2_size > 0 ? target.l2_pages : 0) {
    std::iota(free_pages_.rbegin(), free_pages_.rend(), 0);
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
      const bool has_entries = runs_on_cores(task(now_).kernel->kind) && !target_.cached;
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
    free_pages_.insert(free_pages_.end(), resident.entry.pages.rbegin(),
                       resident.entry.pages.rend());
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

  static bool overlaps(const Resident& resident, int first, int count) {
    return resident.entry.pages.front() < first + count && resident.entry.pages.back() >= first;
  }

  /// The most consecutive pages that the next launch will find free, if these are taken.
  [[nodiscard]] int longest_gap_beside(int first, int count) const {
    SmallVector<std::pair<int, int>, 16> taken{{first, first + count}, {target_.l2_pages, 0}};
    for (const Resident& resident : residents_) {
      if (!readers_[resident.entry.tensor].empty() && !overlaps(resident, first, count))
        taken.emplace_back(resident.entry.pages.front(), resident.entry.pages.back() + 1);
    }
    ranges::sort(taken);
    int longest = 0;
    for (int free_from = 0; const auto& [begin, end] : taken)
      longest = std::max(longest, begin - std::exchange(free_from, end));
    return longest;
  }

  /// The first of the `count` consecutive pages that cost least to clear, if any can be cleared.
  [[nodiscard]] std::optional<int> cheapest_stretch(int count) const {
    std::optional<std::tuple<double, int, int>> best;
    const auto consider = [&](int first) {
      if (first < 0 || first + count > target_.l2_pages) return;
      double cost = 0;
      for (const Resident& resident : residents_) {
        if (!overlaps(resident, first, count)) continue;
        if (is_used_now(resident.entry.tensor)) return;
        cost += eviction_cost(resident);
      }
      const std::tuple rank(cost, -longest_gap_beside(first, count), first);
      if (!best || rank < *best) best = rank;
    };
    consider(0);
    consider(target_.l2_pages - count);
    for (const Resident& resident : residents_) {
      consider(resident.entry.pages.back() + 1);
      consider(resident.entry.pages.front() - count);
    }
    return best ? std::optional(std::get<2>(*best)) : std::nullopt;
  }

  /// Evicts what is worth less than `saving`, until that many pages are the next to be given out.
  bool make_room(std::size_t pages, double saving) {
    if (std::cmp_greater(pages, target_.l2_pages)) return false;
    const int count = static_cast<int>(pages);
    const std::optional<int> stretch = target_.flat_l2 ? cheapest_stretch(count) : std::nullopt;
    if (target_.flat_l2 && !stretch) return false;
    std::vector<const Resident*> idle;
    std::size_t in_the_way = 0;
    for (const Resident& resident : residents_) {
      if (!is_used_now(resident.entry.tensor)) idle.push_back(&resident);
      in_the_way += stretch && overlaps(resident, *stretch, count) ? 1 : 0;
    }
    // The cheapest pages go first when pages are short, the cheapest tensors when only slots are.
    const bool per_page = !stretch && free_pages_.size() < pages;
    const auto price = [&](const Resident* resident) {
      const std::size_t share = per_page ? resident->entry.pages.size() : 1;
      return std::tuple(!stretch || !overlaps(*resident, *stretch, count),
                        eviction_cost(*resident) / static_cast<double>(share),
                        resident->entry.tensor);
    };
    ranges::sort(idle, std::less(), price);
    std::vector<std::size_t> victims;
    for (std::size_t available = free_pages_.size();
         available < pages || victims.size() < in_the_way ||
         std::cmp_greater_equal(residents_.size() - victims.size(), target_.l2_slots);) {
      if (victims.size() == idle.size()) return false;
      const Resident& victim = *idle[victims.size()];
      saving -= eviction_cost(victim);
      if (saving <= 0) return false;
      available += victim.entry.pages.size();
      victims.push_back(victim.entry.tensor);
    }
    for (const std::size_t victim : victims) evict(victim);
    if (stretch) {
      std::erase_if(free_pages_,
                    [&](int page) { return page >= *stretch && page < *stretch + count; });
      for (int page = *stretch + count; page-- > *stretch;) free_pages_.push_back(page);
    }
    return true;
  }

  void serve(const TensorUse& use) {
    started_[use.tensor] = started_[use.tensor] || use.written;
    if (find(use.tensor) == nullptr && use.saving > 0 && target_.l2_size > 0) {
      const auto pages = static_cast<std::size_t>(ceil_div(use.span.size, target_.l2_page_size()));
      if (make_room(pages, use.saving)) {
        const auto first = free_pages_.rbegin();
        residents_.push_back({{use.tensor,
                               use.span,
                               {first, first + static_cast<std::ptrdiff_t>(pages)},
                               use.read}});
        free_pages_.resize(free_pages_.size() - pages);
        if (use.read) task(now_).dram_bytes += use.span.size;
      }
    }
    if (Resident* resident = find(use.tensor)) {
      if (use.written) resident->dirtied_by = now_;
    } else {
      task(now_).dram_bytes += use.traffic;
    }
  }

  Schedule& schedule_;
  const Target& target_;
  std::vector<TensorUse> uses_;      ///< Of the launch at hand.
  std::vector<std::size_t> use_of_;  ///< Each tensor's place among those, if it has one.
  /// The launches yet to read each tensor, the next one last.
  std::vector<SmallVector<std::size_t, 1>> readers_;
  std::vector<bool> started_;  ///< Whether any of each tensor is written yet.
  std::vector<int> free_pages_;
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

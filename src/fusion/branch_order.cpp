#include "fusile/fusion/branch_order.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

namespace fusile::detail {
namespace {

using KernelSet = std::uint32_t;

constexpr std::size_t longest_stretch = 32;
/// For one stretch, and for all of them.
constexpr std::ptrdiff_t most_sets = 2048;
constexpr std::ptrdiff_t most_sets_in_all = 8 * most_sets;

/// Kernels that may be ordered among themselves, whatever comes before and after.
class Stretch {
 public:
  Stretch(const CutTable& table, std::size_t first, std::size_t end) : before_(end - first) {
    const Schedule& schedule = table.schedule();
    for (std::size_t index = first; index < end; ++index) {
      const ScheduledKernel& kernel = schedule.kernels[index];
      const KernelSet own = KernelSet{1} << (index - first);
      for (std::size_t place = 0; place < kernel.places.size(); ++place) {
        const std::size_t tensor = kernel.places[place].tensor;
        const Storage& storage = schedule.storages[tensor];
        const Users& users = table.users(tensor);
        Use& use = uses_[storage.overwrites.value_or(tensor)];
        const bool written = (*kernel.views)[place].written;
        // Writers fill different parts of a tensor, so they need no order among themselves.
        before_[index - first] |= (written ? use.readers : use.writers) & ~own;
        (written ? use.writers : use.readers) |= own;
        use.size = storage.region == MemoryRegion::data ? storage.size : 0;
        use.enters = users.first < first;
        use.leaves = users.last >= end;
      }
    }
    std::erase_if(uses_, [](const auto& entry) { return entry.second.size == 0; });
  }

  /// Puts `order`, which has the kernels as they came, into a better one. False if there is none.
  bool improve(std::span<std::size_t> order, std::ptrdiff_t& sets_left) const {
    Bytes given = 0;
    for (std::size_t next = 0; next < order.size(); ++next)
      given = std::max(given, live_bytes((KernelSet{1} << next) - 1, next));
    // For each set that can be finished below that peak: the least peak, and the last kernel.
    std::map<KernelSet, std::pair<Bytes, std::size_t>> reached{{0, {}}};
    for (auto set = reached.begin(); set != reached.end() && std::ssize(reached) < most_sets;
         ++set) {
      for (std::size_t next = 0; next < order.size(); ++next) {
        const KernelSet done = set->first;
        if (((done >> next) & 1U) != 0 || (before_[next] & ~done) != 0) continue;
        const Bytes peak = std::max(set->second.first, live_bytes(done, next));
        if (peak >= given) continue;
        auto& known = reached.try_emplace(done | (KernelSet{1} << next), peak, next).first->second;
        if (peak < known.first) known = {peak, next};
      }
    }
    sets_left -= std::ssize(reached);
    auto set = static_cast<KernelSet>((std::uint64_t{1} << order.size()) - 1);
    if (!reached.contains(set)) return false;
    const std::size_t first = order.front();
    for (auto place = order.rbegin(); place != order.rend(); ++place) {
      const std::size_t last = reached.at(set).second;
      *place = first + last;
      set &= ~(KernelSet{1} << last);
    }
    return true;
  }

 private:
  struct Use {
    KernelSet readers = 0;
    KernelSet writers = 0;
    Bytes size = 0;
    bool enters = false;
    bool leaves = false;
  };

  /// While kernel `next` runs.
  [[nodiscard]] Bytes live_bytes(KernelSet done, std::size_t next) const {
    Bytes sum = 0;
    for (const auto& [tensor, use] : uses_) {
      const KernelSet users = use.readers | use.writers;
      const bool started = use.enters || (users & (done | (KernelSet{1} << next))) != 0;
      sum += started && (use.leaves || (users & ~done) != 0) ? use.size : 0;
    }
    return sum;
  }

  std::vector<KernelSet> before_;  ///< For each kernel, those that it must follow.
  std::map<std::size_t, Use> uses_;
};

}  // namespace

std::vector<std::size_t> leaner_order(const CutTable& table) {
  const Schedule& schedule = table.schedule();
  const std::size_t count = schedule.kernels.size();
  // By how many the live tensors change before each kernel.
  std::vector<int> changes(count + 1);
  for (std::size_t tensor = 0; tensor < schedule.storages.size(); ++tensor) {
    const Users& users = table.users(tensor);
    const MemoryRegion region = schedule.storages[tensor].region;
    if ((region != MemoryRegion::data && region != MemoryRegion::input) || users.first > users.last)
      continue;
    ++changes[region == MemoryRegion::input ? 0 : users.first + 1];
    --changes[users.last + 1];
  }
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  bool improved = false;
  std::ptrdiff_t sets_left = most_sets_in_all;
  int live = changes.front();
  for (std::size_t first = 0, end = 1; end <= count; ++end) {
    live += changes[end];
    if (live > 1 && end - first < longest_stretch) continue;
    if (end - first > 2 && sets_left > 0)
      improved = Stretch(table, first, end)
                     .improve(std::span(order).subspan(first, end - first), sets_left) ||
                 improved;
    first = end;
  }
  return improved ? order : std::vector<std::size_t>();
}

}  // namespace fusile::detail

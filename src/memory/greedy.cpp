#include "greedy.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <queue>
#include <set>
#include <utility>

namespace fusile::detail {
namespace {

/// A best-fit heap that grows upwards.
class Heap {
 public:
  Bytes allocate(Bytes size) {
    const auto hole = by_size_.lower_bound({size, 0});
    if (hole == by_size_.end()) return std::exchange(top_, top_ + size);
    const auto [room, offset] = *hole;
    remove_hole(offset, room);
    if (room > size) add_hole(offset + size, room - size);
    return offset;
  }

  void release(Bytes offset, Bytes size) {
    if (const auto above = by_offset_.find(offset + size); above != by_offset_.end()) {
      size += above->second;
      remove_hole(above->first, above->second);
    }
    if (const auto above = by_offset_.lower_bound(offset); above != by_offset_.begin()) {
      if (const auto [below, room] = *std::prev(above); below + room == offset) {
        remove_hole(below, room);
        offset = below;
        size += room;
      }
    }
    if (offset + size == top_) {
      top_ = offset;
    } else {
      add_hole(offset, size);
    }
  }

 private:
  void add_hole(Bytes offset, Bytes size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  void remove_hole(Bytes offset, Bytes size) {
    by_offset_.erase(offset);
    by_size_.erase({size, offset});
  }

  std::map<Bytes, Bytes> by_offset_;
  std::set<std::pair<Bytes, Bytes>> by_size_;
  Bytes top_ = 0;
};

/// For each buffer, those that are live with it.
class Conflicts {
 public:
  explicit Conflicts(std::span<const Lifetime> buffers) : starts_(buffers.size() + 1) {
    const auto each_pair = [&](const auto& visit) {
      for (std::size_t a = 0; a < buffers.size(); ++a) {
        for (std::size_t b = a + 1; b < buffers.size() && buffers[b].first < buffers[a].last; ++b) {
          visit(a, b);
          visit(b, a);
        }
      }
    };
    each_pair([&](std::size_t a, std::size_t) { ++starts_[a]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    rivals_.resize(starts_.back());
    each_pair([&](std::size_t a, std::size_t b) {
      rivals_[--starts_[a]] = static_cast<std::int32_t>(b);
    });
  }

  [[nodiscard]] std::span<const std::int32_t> of(std::size_t buffer) const {
    return std::span(rivals_).subspan(starts_[buffer], starts_[buffer + 1] - starts_[buffer]);
  }

 private:
  std::vector<std::size_t> starts_;
  std::vector<std::int32_t> rivals_;
};

}  // namespace

std::int64_t count_conflicts(std::span<const Lifetime> buffers) {
  std::int64_t count = 0;
  for (auto buffer = buffers.begin(); buffer != buffers.end(); ++buffer) {
    const auto later = std::partition_point(
        buffer, buffers.end(), [&](const Lifetime& other) { return other.first < buffer->last; });
    count += later - buffer - 1;
  }
  return count;
}

std::vector<Bytes> pack_by_time(std::span<const Lifetime> buffers) {
  using Ending = std::pair<std::int32_t, std::size_t>;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> live;
  Heap heap;
  std::vector<Bytes> offsets;
  for (const auto& [first, last, size] : buffers) {
    for (; !live.empty() && live.top().first <= first; live.pop()) {
      heap.release(offsets[live.top().second], buffers[live.top().second].size);
    }
    live.emplace(last, offsets.size());
    offsets.push_back(heap.allocate(size));
  }
  return offsets;
}

std::vector<Bytes> pack_by_size(std::span<const Lifetime> buffers) {
  const Conflicts conflicts(buffers);
  std::vector<std::pair<Bytes, std::size_t>> order;
  order.reserve(buffers.size());
  for (const Lifetime& buffer : buffers) order.emplace_back(-buffer.size, order.size());
  std::sort(order.begin(), order.end());

  std::vector<Bytes> offsets(buffers.size(), -1);
  std::vector<std::pair<Bytes, std::size_t>> placed;
  for (const auto& [key, buffer] : order) {
    placed.clear();
    for (const std::int32_t rival : conflicts.of(buffer)) {
      if (offsets[rival] >= 0) placed.emplace_back(offsets[rival], rival);
    }
    std::sort(placed.begin(), placed.end());
    Bytes offset = 0;
    for (const auto& [taken, rival] : placed) {
      if (offset + buffers[buffer].size <= taken) break;
      offset = std::max(offset, taken + buffers[rival].size);
    }
    offsets[buffer] = offset;
  }
  return offsets;
}

}  // namespace fusile::detail

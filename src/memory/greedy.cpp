#include "greedy.hpp"

#include <algorithm>
#include <numeric>

namespace fusile::detail {

FirstFit::FirstFit(std::span<const Lifetime> buffers)
    : buffers_(buffers), rival_starts_(buffers.size() + 1), order_(buffers.size()) {
  const auto each_conflict = [&](const auto& visit) {
    for (std::size_t a = 0; a < buffers.size(); ++a) {
      for (std::size_t b = a + 1; b < buffers.size() && buffers[b].first < buffers[a].last; ++b) {
        visit(a, b);
        visit(b, a);
      }
    }
  };
  each_conflict([&](std::size_t a, std::size_t) { ++rival_starts_[a]; });
  std::partial_sum(rival_starts_.begin(), rival_starts_.end(), rival_starts_.begin());
  rivals_.resize(rival_starts_.back());
  each_conflict([&](std::size_t a, std::size_t b) {
    rivals_[--rival_starts_[a]] = static_cast<std::int32_t>(b);
  });
  std::iota(order_.begin(), order_.end(), 0);
  std::stable_sort(order_.begin(), order_.end(), [&](std::int32_t a, std::int32_t b) {
    return buffers[a].size > buffers[b].size;
  });
}

Packing FirstFit::pack() {
  Packing packing{.offsets = std::vector<Bytes>(buffers_.size(), -1)};
  std::vector<std::pair<Bytes, Bytes>> taken;
  for (const std::int32_t buffer : order_) {
    taken.clear();
    for (std::size_t at = rival_starts_[buffer]; at < rival_starts_[buffer + 1]; ++at) {
      const Bytes offset = packing.offsets[rivals_[at]];
      if (offset >= 0) taken.emplace_back(offset, offset + buffers_[rivals_[at]].size);
    }
    std::sort(taken.begin(), taken.end());
    const Bytes size = buffers_[buffer].size;
    Bytes offset = 0;
    for (const auto& [begin, end] : taken) {
      if (offset + size <= begin) break;
      offset = std::max(offset, end);
    }
    packing.offsets[buffer] = offset;
    packing.size = std::max(packing.size, offset + size);
  }
  return packing;
}

}  // namespace fusile::detail

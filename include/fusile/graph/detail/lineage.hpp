#pragma once

#include <cstdint>
#include <unordered_set>
#include <vector>

#include "fusile/graph/detail/roomy_vector.hpp"

namespace fusile::detail {

/// Sets of original nodes that merge in constant time, however long a chain of rewrites grows.
class Lineage {
 public:
  static constexpr std::uint32_t none = 0xffffffff;

  std::uint32_t single(std::uint32_t member) { return add({member, none}); }

  std::uint32_t merged(std::uint32_t a, std::uint32_t b) {
    if (a == none || a == b) return b;
    return b == none ? a : add({a, b});
  }

  /// Each member once, in the order of merging.
  [[nodiscard]] std::vector<std::uint32_t> members(std::uint32_t set) const {
    if (set == none) return {};
    if (entries_[set].right == none) return {entries_[set].left};
    std::vector<std::uint32_t> found;
    std::unordered_set<std::uint32_t> seen;
    for (std::vector<std::uint32_t> pending{set}; !pending.empty();) {
      const std::uint32_t next = pending.back();
      pending.pop_back();
      if (!seen.insert(next).second) continue;
      const Entry& entry = entries_[next];
      if (entry.right == none) {
        found.push_back(entry.left);
      } else {
        pending.insert(pending.end(), {entry.right, entry.left});
      }
    }
    return found;
  }

 private:
  /// Two sets, or one member and none.
  struct Entry {
    std::uint32_t left;
    std::uint32_t right;
  };

  std::uint32_t add(Entry entry) {
    entries_.push_back(entry);
    return static_cast<std::uint32_t>(entries_.size() - 1);
  }

  RoomyVector<Entry> entries_;
};

}  // namespace fusile::detail

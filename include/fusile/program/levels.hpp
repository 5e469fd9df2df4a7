#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "fusile/program/memories.hpp"

// Every memory on a chip, in one form.
namespace fusile {

/// One memory between a core's units and DRAM.
struct Level {
  std::string_view name;  ///< Yours, for messages.
  /// What each core's own memory is for. One that is left `global` is shared by all cores.
  Memory role = Memory::global;
  Bytes size = 0;
  /// The plan aims to fit a cache, but maps and moves nothing, and nothing overflows.
  bool cached = false;
  /// For each core, of UB or of a shared level. 0 leaves it to `Rates`.
  double bytes_per_cycle = 0;

  // Of a shared level.

  bool flat = false;  ///< It has no pages or slots: each tensor takes consecutive bytes.
  int pages = 64;
  int slots = 8;  ///< How many tensors it holds at once.

  // Of a core's own, as in `MemoryTraits`.

  int banks = 1;
  Bytes reserved = 0;
  Bytes alignment = 0;

  [[nodiscard]] constexpr bool shared() const { return role == Memory::global; }

  /// Whole elements of any type, so that none lies across two pages.
  [[nodiscard]] constexpr Bytes page_size() const { return size / pages / 8 * 8; }

  friend constexpr bool operator==(const Level&, const Level&) = default;
};

inline constexpr std::size_t max_shared_levels = 4;

/// A chip's levels, innermost first. It holds them, so keep it while you refer to one.
class Levels {
 public:
  /// Leaves out a level of no size.
  constexpr void add(const Level& level) {
    if (level.size > 0) levels_.at(count_++) = level;
  }

  [[nodiscard]] constexpr const Level* begin() const { return levels_.data(); }
  [[nodiscard]] constexpr const Level* end() const { return levels_.data() + count_; }
  [[nodiscard]] constexpr std::size_t size() const { return count_; }
  [[nodiscard]] constexpr bool empty() const { return count_ == 0; }
  [[nodiscard]] constexpr const Level& operator[](std::size_t at) const { return levels_[at]; }

 private:
  std::array<Level, core_memory_count + max_shared_levels> levels_{};
  std::size_t count_ = 0;
};

namespace detail {

/// Whether a level states only what applies to its kind.
constexpr bool suits_role(const Level& level) {
  const Level usual;
  if (level.shared()) return level.banks == 1 && level.reserved == 0 && level.alignment == 0;
  return !level.flat && level.pages == usual.pages && level.slots == usual.slots &&
         (level.role == Memory::ub || level.bytes_per_cycle == 0);
}

/// Whether a core's own memories come first, each role once, and are all caches or none.
constexpr bool are_in_order(std::span<const Level> levels) {
  unsigned roles = 0;
  bool shared = false;
  for (const Level& level : levels) {
    const unsigned role = 1U << static_cast<unsigned>(level.role);
    if (!suits_role(level)) return false;
    if (!level.shared() && (shared || (roles & role) != 0 || level.cached != levels[0].cached))
      return false;
    if (levels[0].cached && !levels[0].shared() && !level.cached) return false;
    shared = level.shared();
    roles |= role;
  }
  return true;
}

#define FUSILE_LEVELS_RULE                                                                    \
  "levels are a core's own, each role once, and then the shared ones; only shared ones have " \
  "pages, only a core's have banks, and all lie under caches if any of a core's own is a cache"

}  // namespace detail
}  // namespace fusile

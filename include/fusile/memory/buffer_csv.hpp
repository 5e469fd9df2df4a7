#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/memory/packing.hpp"

namespace fusile {

/// A table with the columns `id`, `lower`, `upper` and `size`, as a script or a spreadsheet saves
/// it. docs/packing.md lists what is accepted.
class BufferCsv {
 public:
  /// @throws Error (bad_file), naming the line, the value and the fix.
  explicit BufferCsv(std::string_view contents);

  [[nodiscard]] std::span<const Allocation> allocations() const { return allocations_; }
  /// For `PackingOptions`: what the columns `offset` and `gaps` say.
  [[nodiscard]] std::span<const PinnedOffset> pins() const { return pins_; }
  [[nodiscard]] std::span<const LifetimeGap> gaps() const { return gaps_; }
  /// A row's id, or "line 7" if it has none.
  [[nodiscard]] const std::string& name(std::size_t row) const { return names_.at(row); }

  /// The same text with an `offset` column added, or filled in if it has one. Nothing else changes,
  /// except that UTF-16 becomes UTF-8. Throws if `offsets` moves one of the `pins`.
  [[nodiscard]] std::string with_offsets(std::span<const Bytes> offsets) const;

 private:
  /// Where an offset goes: in place of `length` characters at `position`, after some `delimiters`.
  struct Slot {
    std::size_t position = 0;
    std::size_t length = 0;
    std::size_t delimiters = 0;
    bool heading = false;
  };

  std::string text_;
  char delimiter_ = ',';
  std::vector<Slot> slots_;
  std::vector<Allocation> allocations_;
  std::vector<PinnedOffset> pins_;
  std::vector<LifetimeGap> gaps_;
  std::vector<std::string> names_;
};

}  // namespace fusile

#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "index_set.hpp"
#include "timeline.hpp"

namespace fusile::detail {

/// The sections [first, last).
struct Sections {
  std::int32_t first = 0;
  std::int32_t last = 0;

  [[nodiscard]] bool overlaps(Sections other) const {
    return first < other.last && other.first < last;
  }
  [[nodiscard]] bool contains(Sections other) const {
    return first <= other.first && other.last <= last;
  }
  [[nodiscard]] Sections joined(Sections other) const {
    return {std::min(first, other.first), std::max(last, other.last)};
  }
};

/// A packing that grows from the bottom: each section has a floor, and what is yet to be placed
/// goes above it. Every move can be undone.
///
/// A buffer is *barred* once it is known not to fit on its floor. It cannot then rest on buffers
/// that all lie within its lifetime either, since it could swap places with them. So the bar holds
/// until a buffer that sticks out of that lifetime is placed beneath it.
class Skyline {
 public:
  /// The height of a wall that no unplaced buffer crosses.
  static constexpr Bytes sheer = std::numeric_limits<Bytes>::max();

  enum class Status : std::uint8_t { open, barred, placed };

  struct Buffer {
    Sections life;
    Bytes size = 0;
    Status status = Status::open;
  };

  struct Move {
    enum class Kind : std::uint8_t { place, bar, raise };
    Kind kind = Kind::place;
    std::int32_t buffer = 0;
    Sections changed;
    Sections reason;          ///< The sections whose state justifies the move.
    Bytes floor = 0;          ///< Of the changed sections, before.
    std::size_t pardons = 0;  ///< How many bars had been lifted before.
  };

  explicit Skyline(std::span<const Lifetime> lifetimes) {
    const std::int32_t origin = lifetimes.front().first;
    std::int32_t count = 0;
    for (const auto& [first, last, size] : lifetimes) {
      buffers_.push_back({{first - origin, last - origin}, size});
      count = std::max(count, last - origin);
    }
    floors_.resize(count);
    unplaced_bytes_.resize(count + 1);
    crossings_.resize(count + 1);
    starts_.resize(count + 1);
    for (const Buffer& buffer : buffers_) {
      unplaced_bytes_[buffer.life.first] += buffer.size;
      unplaced_bytes_[buffer.life.last] -= buffer.size;
      ++crossings_[buffer.life.first + 1];
      --crossings_[buffer.life.last];
      ++starts_[buffer.life.first + 1];
    }
    std::partial_sum(unplaced_bytes_.begin(), unplaced_bytes_.end(), unplaced_bytes_.begin());
    std::partial_sum(crossings_.begin(), crossings_.end(), crossings_.begin());
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    edges_ = IndexSet(count + 1);
    mark_edges({0, count});
  }

  [[nodiscard]] std::int32_t sections() const { return static_cast<std::int32_t>(floors_.size()); }
  [[nodiscard]] std::span<const Buffer> buffers() const { return buffers_; }
  [[nodiscard]] std::span<const Move> moves() const { return moves_; }
  [[nodiscard]] std::int64_t bars() const { return std::ssize(barred_); }
  [[nodiscard]] bool complete() const { return placed_ == buffers_.size(); }
  [[nodiscard]] Bytes floor(std::int32_t section) const { return floors_[section]; }
  [[nodiscard]] Bytes unplaced_bytes(std::int32_t section) const {
    return unplaced_bytes_[section];
  }
  /// The first buffer that starts in `section` or later.
  [[nodiscard]] std::int32_t first_from(std::int32_t section) const { return starts_[section]; }
  /// Whether an unplaced buffer lives both in `section` and in the one before.
  [[nodiscard]] bool linked(std::int32_t section) const { return crossings_[section] > 0; }

  /// A *level* is a longest run of linked sections with the same floor.
  [[nodiscard]] bool starts_level(std::int32_t section) const { return edges_.contains(section); }
  [[nodiscard]] Sections level_from(std::int32_t first) const {
    return {first, static_cast<std::int32_t>(edges_.next(first))};
  }
  /// The lower of the floors on either side.
  [[nodiscard]] Bytes rim(Sections level) const {
    return std::min(linked(level.first) ? floors_[level.first - 1] : sheer,
                    linked(level.last) ? floors_[level.last] : sheer);
  }
  [[nodiscard]] Sections with_rim(Sections level) const {
    return {level.first - (linked(level.first) ? 1 : 0), level.last + (linked(level.last) ? 1 : 0)};
  }

  /// @pre The floor is level throughout the buffer's life.
  void place(std::int32_t index) {
    Buffer& buffer = buffers_[index];
    const Sections life = buffer.life;
    moves_.push_back({Move::Kind::place, index, life, life, floors_[life.first], pardoned_.size()});
    buffer.status = Status::placed;
    ++placed_;
    stack(life, buffer.size, 1);
    std::erase_if(barred_, [&](std::int32_t other) {
      Buffer& rival = buffers_[other];
      if (!rival.life.overlaps(life) || rival.life.contains(life)) return false;
      rival.status = Status::open;
      pardoned_.push_back(other);
      return true;
    });
  }

  void bar(std::int32_t index, Sections reason) {
    moves_.push_back({Move::Kind::bar, index, buffers_[index].life, reason});
    buffers_[index].status = Status::barred;
    barred_.push_back(index);
  }

  /// Gives up the room between a level and its rim.
  void raise(Sections level) {
    moves_.push_back({Move::Kind::raise, 0, level, with_rim(level), floors_[level.first]});
    set_floor(level, rim(level));
  }

  Move undo() {
    const Move move = moves_.back();
    moves_.pop_back();
    Buffer& buffer = buffers_[move.buffer];
    switch (move.kind) {
      case Move::Kind::place:
        buffer.status = Status::open;
        --placed_;
        stack(move.changed, buffer.size, -1);
        for (; pardoned_.size() > move.pardons; pardoned_.pop_back()) {
          buffers_[pardoned_.back()].status = Status::barred;
          barred_.push_back(pardoned_.back());
        }
        break;
      case Move::Kind::bar:
        buffer.status = Status::open;
        std::erase(barred_, move.buffer);
        break;
      case Move::Kind::raise: set_floor(move.changed, move.floor); break;
    }
    return move;
  }

  [[nodiscard]] std::vector<Bytes> offsets() const {
    std::vector<Bytes> result(buffers_.size());
    for (const Move& move : moves_) {
      if (move.kind == Move::Kind::place) result[move.buffer] = move.floor;
    }
    return result;
  }

 private:
  void set_floor(Sections level, Bytes height) {
    std::fill(floors_.begin() + level.first, floors_.begin() + level.last, height);
    mark_edges(level);
  }

  /// Adds a buffer to the floor, or with a `sign` of -1 takes it off.
  void stack(Sections life, Bytes size, std::int32_t sign) {
    for (std::int32_t section = life.first; section < life.last; ++section) {
      floors_[section] += sign * size;
      unplaced_bytes_[section] -= sign * size;
      if (section > life.first) crossings_[section] -= sign;
    }
    mark_edges(life);
  }

  void mark_edges(Sections changed) {
    for (std::int32_t section = changed.first; section <= changed.last; ++section) {
      edges_.set(section, !linked(section) || floors_[section] != floors_[section - 1]);
    }
  }

  std::vector<Buffer> buffers_;
  std::vector<Bytes> floors_;
  std::vector<Bytes> unplaced_bytes_;
  std::vector<std::int32_t> crossings_;  ///< Unplaced buffers across each section's start.
  std::vector<std::int32_t> starts_;
  IndexSet edges_;  ///< Where each level starts, and the last one ends.
  std::vector<Move> moves_;
  std::vector<std::int32_t> barred_;
  std::vector<std::int32_t> pardoned_;  ///< Buffers whose bar a later `place` lifted.
  std::size_t placed_ = 0;
};

}  // namespace fusile::detail

#include "search.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "fusile/support/random.hpp"
#include "skyline.hpp"

// In any packing the buffers can fall until each buffer rests on another, so it is enough to build
// skylines. Take a valley: a level whose neighbours are higher. Either some buffer within it lies
// on its floor, or everything over it reaches across a neighbour, and the floor may rise to the
// rim. So the search places a buffer in a valley, bars it if that fails, and raises a valley in
// which none is left to place.
namespace fusile::detail {
namespace {

/// 1, 1, 2, 1, 1, 2, 4, ...: Luby's run lengths, which grow without limit, so proofs can finish.
constexpr std::uint64_t luby(std::uint64_t run) {
  while (!std::has_single_bit(run + 1)) run -= std::bit_floor(run) - 1;
  return (run + 1) / 2;
}

static_assert(luby(1) == 1 && luby(3) == 2 && luby(6) == 2 && luby(7) == 4 && luby(8) == 1);

class PackingSearch {
 public:
  PackingSearch(std::span<const Lifetime> buffers, Bytes capacity)
      : skyline_(buffers),
        capacity_(capacity),
        blame_(skyline_.sections()),
        cover_changes_(skyline_.sections() + 1),
        priorities_(buffers.size()) {}

  SearchResult run(std::int64_t most_steps) {
    for (std::uint64_t round = 1; steps_ < most_steps; ++round) {
      restart(round);
      std::uint64_t patience = (luby(round) * dead_ends_per_round) + (skyline_.sections() / 4);
      while (patience > 0 && steps_ < most_steps) {
        if (const std::optional<Sections> conflict = advance()) {
          if (!backjump(*conflict)) return {Verdict::impossible, {}, steps_};
          --patience;
        } else if (skyline_.complete()) {
          return {Verdict::fits, skyline_.offsets(), steps_};
        }
      }
    }
    return {Verdict::gave_up, {}, steps_};
  }

 private:
  using Status = Skyline::Status;

  static constexpr std::uint64_t dead_ends_per_round = 100;
  static constexpr std::int64_t blame_per_dead_end = 16;
  /// What a move costs, besides the sections and buffers that it visits.
  static constexpr std::int64_t steps_per_move = 8;

  /// The section to cover next: the one with the fewest options for its weight.
  struct Choice {
    Sections valley;
    std::int32_t section = 0;
    std::int64_t options = 1;
    std::int64_t weight = 0;
  };

  /// The unplaced buffers that lie wholly within a valley, and start in the part of it `seen`.
  struct Contents {
    Sections seen;
    Bytes smallest_open = Skyline::sheer;
    Bytes smallest_barred = Skyline::sheer;
    std::optional<std::int32_t> spanning;  ///< A buffer that is as long as the valley.
  };

  /// Starts afresh, with new priorities but most of the blame: the hard sections now come first.
  void restart(std::uint64_t round) {
    while (!skyline_.moves().empty()) undo();
    if (round > 1 && window_ < skyline_.sections()) window_ *= 2;
    for (std::int64_t& blame : blame_) blame -= blame / 8;
    // Long lives go first, as they need a long level floor; now and then, large areas.
    const bool by_area = round % 4 == 0;
    for (std::size_t index = 0; index < priorities_.size(); ++index) {
      const auto& [life, size, status] = skyline_.buffers()[index];
      priorities_[index] =
          static_cast<double>((life.last - life.first) * random_.integer(768, 1024)) *
          static_cast<double>(by_area ? size : 1);
    }
    steps_ += std::ssize(priorities_) + skyline_.sections();
  }

  /// Makes one move, or returns sections whose state leaves no packing.
  std::optional<Sections> advance() {
    seek_first_valley();
    const std::int64_t horizon = cursor_ + window_;
    Choice choice;
    std::int32_t next = cursor_;
    // Whatever no unplaced buffer links to these sections is a problem of its own, for later.
    do {
      const Sections level = level_from(next);
      next = level.last;
      if (!is_valley(level)) continue;
      const Bytes rim = skyline_.rim(level);
      const Bytes depth = rim - skyline_.floor(level.first);
      const Contents contents = survey_enough(level);
      if (rim == Skyline::sheer && contents.spanning) {
        // Wherever it lay, it could swap places with everything beneath it.
        if (skyline_.buffers()[*contents.spanning].status == Status::barred) return level;
        place(*contents.spanning);
        return std::nullopt;
      }
      const Bytes least_waste =
          contents.seen.contains(level) ? std::min(contents.smallest_open, depth) : 1;
      if (!weigh(level, contents.seen, least_waste, choice)) return skyline_.with_rim(level);
      if (contents.smallest_open == Skyline::sheer) {
        // A barred buffer could move into the room given up, where it is known not to fit.
        if (contents.smallest_barred <= depth) return skyline_.with_rim(level);
        skyline_.raise(level);
        note_change(level);
        return std::nullopt;
      }
    } while (next < horizon && skyline_.linked(next));
    place(favourite(choice));
    return std::nullopt;
  }

  Sections level_from(std::int32_t first) {
    steps_ += 2;
    return skyline_.level_from(first);
  }

  [[nodiscard]] bool is_valley(Sections level) const {
    return skyline_.unplaced_bytes(level.first) > 0 &&
           skyline_.rim(level) > skyline_.floor(level.first);
  }

  /// @pre Some buffer is unplaced, so that there is a valley.
  void seek_first_valley() {
    for (; !skyline_.starts_level(cursor_); --cursor_) ++steps_;
    for (Sections level = level_from(cursor_); !is_valley(level); level = level_from(cursor_)) {
      cursor_ = level.last;
    }
  }

  /// Surveys a window's width of the valley, or more until it finds an open buffer.
  Contents survey_enough(Sections valley) {
    for (std::int64_t width = window_;; width *= 2) {
      const auto last = std::min<std::int64_t>(valley.last, valley.first + width);
      const Contents contents = survey(valley, {valley.first, static_cast<std::int32_t>(last)});
      if (last == valley.last || contents.smallest_open != Skyline::sheer) return contents;
    }
  }

  /// Also notes, for `weigh`, where the open buffers start and end.
  Contents survey(Sections valley, Sections seen) {
    std::fill(cover_changes_.begin() + seen.first, cover_changes_.begin() + seen.last + 1, 0);
    Contents contents{.seen = seen};
    const std::int32_t begin = skyline_.first_from(seen.first);
    const std::int32_t end = skyline_.first_from(seen.last);
    for (std::int32_t index = begin; index < end; ++index) {
      const auto& [life, size, status] = skyline_.buffers()[index];
      if (status == Status::placed || life.last > valley.last) continue;
      if (life.contains(valley)) contents.spanning = index;
      if (status == Status::open) {
        ++cover_changes_[life.first];
        --cover_changes_[std::min(life.last, seen.last)];
        contents.smallest_open = std::min(contents.smallest_open, size);
      } else {
        contents.smallest_barred = std::min(contents.smallest_barred, size);
      }
    }
    steps_ += (end - begin) + (seen.last - seen.first);
    return contents;
  }

  /// Offers the `seen` sections to `choice`. Each is either covered by an open buffer, or loses
  /// at least `least_waste` bytes; returns false if one can do neither.
  bool weigh(Sections valley, Sections seen, Bytes least_waste, Choice& choice) {
    const Bytes room = capacity_ - skyline_.floor(valley.first);
    std::int64_t covers = 0;
    for (std::int32_t section = seen.first; section < seen.last; ++section) {
      covers += cover_changes_[section];
      const bool may_waste = room - skyline_.unplaced_bytes(section) >= least_waste;
      const std::int64_t options = covers + (may_waste ? 1 : 0);
      if (options == 0) {
        blame_[section] += blame_per_dead_end;
        return false;
      }
      const std::int64_t weight = blame_per_dead_end + blame_[section];
      if (covers > 0 && options * choice.weight < choice.options * weight) {
        choice = {valley, section, options, weight};
      }
    }
    return true;
  }

  std::int32_t favourite(const Choice& choice) {
    const std::int32_t begin = skyline_.first_from(choice.valley.first);
    const std::int32_t end = skyline_.first_from(choice.section + 1);
    std::int32_t best = -1;
    for (std::int32_t index = begin; index < end; ++index) {
      const auto& [life, size, status] = skyline_.buffers()[index];
      if (status == Status::open && life.last > choice.section && life.last <= choice.valley.last &&
          (best < 0 || priorities_[index] > priorities_[best])) {
        best = index;
      }
    }
    steps_ += end - begin;
    return best;
  }

  void place(std::int32_t index) {
    const Sections life = skyline_.buffers()[index].life;
    skyline_.place(index);
    note_change(life);
  }

  Skyline::Move undo() {
    const Skyline::Move move = skyline_.undo();
    note_change(move.changed);
    return move;
  }

  void note_change(Sections changed) {
    cursor_ = std::min(cursor_, std::max(changed.first - 1, 0));
    steps_ += steps_per_move + (changed.last - changed.first) + skyline_.bars();
  }

  /// Undoes moves up to the last placement that bears on `conflict`, and bars its buffer. Moves
  /// elsewhere cannot help, so their alternatives are skipped. False if there is none left.
  bool backjump(Sections conflict) {
    while (!skyline_.moves().empty()) {
      const Skyline::Move move = undo();
      if (!move.changed.overlaps(conflict)) continue;
      conflict = conflict.joined(move.reason);
      if (move.kind == Skyline::Move::Kind::place) {
        bar_with_twins(skyline_.buffers()[move.buffer], conflict);
        return true;
      }
    }
    return false;
  }

  void bar_with_twins(Skyline::Buffer failed, Sections reason) {
    const std::int32_t begin = skyline_.first_from(failed.life.first);
    const std::int32_t end = skyline_.first_from(failed.life.first + 1);
    for (std::int32_t index = begin; index < end; ++index) {
      const auto& [life, size, status] = skyline_.buffers()[index];
      if (status == Status::open && life.last == failed.life.last && size == failed.size) {
        skyline_.bar(index, reason);
      }
    }
    steps_ += end - begin;
  }

  Skyline skyline_;
  Bytes capacity_;
  std::vector<std::int64_t> blame_;  ///< For each section, how often it was a dead end lately.
  std::vector<std::int32_t> cover_changes_;
  std::vector<double> priorities_;
  Random random_{0};
  std::int32_t cursor_ = 0;  ///< No valley ends before this section.
  /// How many sections a move looks at. Few keep the first descent linear; later rounds see more.
  std::int64_t window_ = 16;
  std::int64_t steps_ = 0;
};

}  // namespace

SearchResult search_packing(std::span<const Lifetime> buffers, Bytes capacity, std::int64_t steps) {
  return PackingSearch(buffers, capacity).run(steps);
}

}  // namespace fusile::detail

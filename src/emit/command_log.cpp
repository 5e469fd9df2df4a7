#include "fusile/emit/command_log.hpp"

#include <range/v3/algorithm/all_of.hpp>
#include <range/v3/algorithm/any_of.hpp>
#include <range/v3/algorithm/contains.hpp>
#include <range/v3/algorithm/equal.hpp>
#include <range/v3/algorithm/upper_bound.hpp>

namespace fusile {
namespace detail {
namespace {

using Command = CommandLog::Command;

bool same_place(const Place& a, const Place& b) {
  return a.space == b.space && a.index == b.index && a.offset == b.offset && a.level == b.level;
}

std::string step_text(const LoggedStep& step) {
  return join_text(printable(step.op), ' ', step.outputs, " <- ", step.inputs);
}

/// Goes through a log's steps, and through its transfers a row, or part of one, at a time.
class LogCursor {
 public:
  explicit LogCursor(const CommandLog& log) : commands_(log.commands()) {}

  /// Moves past any waits and empty transfers, and gives the waits.
  std::vector<const Wait*> settle() {
    std::vector<const Wait*> waits;
    for (; !done() && get<LoggedStep>() == nullptr; ++at_, rows_ = 0) {
      if (const Wait* wait = get<Wait>()) {
        waits.push_back(wait);
      } else if (rows_ < row_count(*get<Transfer>())) {
        break;
      }
    }
    return waits;
  }

  [[nodiscard]] bool done() const { return at_ == commands_.size(); }
  [[nodiscard]] std::size_t at() const { return at_; }

  template <class Kind>
  [[nodiscard]] const Kind* get() const {
    return done() ? nullptr : std::get_if<Kind>(&commands_[at_]);
  }

  /// What is left of the present row.
  [[nodiscard]] Transfer run() const {
    const Transfer& whole = *get<Transfer>();
    Transfer part{whole.kind, whole.from, whole.to, whole.row - bytes_};
    part.from.offset += bytes_;
    part.to.offset += bytes_;
    for (std::int64_t rest = rows_; const auto& [count, from, to] : whole.axes) {
      part.from.offset += rest % count * from;
      part.to.offset += rest % count * to;
      rest /= count;
    }
    return part;
  }

  void take_bytes(Bytes count) {
    bytes_ = (bytes_ + count) % get<Transfer>()->row;
    if (bytes_ == 0) ++rows_;
  }
  void take_step() { ++at_; }

  [[nodiscard]] std::string text() const {
    return done()                       ? "nothing more"
           : get<Transfer>() != nullptr ? to_string(run())
                                        : step_text(*get<LoggedStep>());
  }

 private:
  static std::int64_t row_count(const Transfer& transfer) {
    std::int64_t count = transfer.row > 0 ? 1 : 0;
    for (const auto& axis : transfer.axes) count *= std::max<std::int64_t>(axis.count, 0);
    return count;
  }

  std::span<const Command> commands_;
  std::size_t at_ = 0;
  std::int64_t rows_ = 0;
  Bytes bytes_ = 0;
};

bool is_made(const Wait& needed, std::span<const Wait* const> made) {
  return ranges::all_of(needed.buffers, [&](std::size_t buffer) {
    return ranges::any_of(made, [&](const Wait* wait) {
      return wait->queue == needed.queue && wait->until == needed.until &&
             (wait->buffers.empty() || ranges::contains(wait->buffers, buffer));
    });
  });
}

/// Moves both past what they have in common, if they have anything.
bool take_common(LogCursor& planned, LogCursor& logged) {
  if (const auto* step = planned.get<LoggedStep>()) {
    const auto* other = logged.get<LoggedStep>();
    if (other == nullptr || other->op != step->op ||
        !ranges::equal(other->inputs, step->inputs, same_place) ||
        !ranges::equal(other->outputs, step->outputs, same_place))
      return false;
    planned.take_step();
    logged.take_step();
    return true;
  }
  if (planned.done() || logged.get<Transfer>() == nullptr) return false;
  const Transfer wanted = planned.run();
  const Transfer given = logged.run();
  if (wanted.kind != given.kind || !same_place(wanted.to, given.to) ||
      (wanted.kind != TransferKind::clear && !same_place(wanted.from, given.from)))
    return false;
  planned.take_bytes(std::min(wanted.row, given.row));
  logged.take_bytes(std::min(wanted.row, given.row));
  return true;
}

bool ignores_l2(const LogCursor& planned, const LogCursor& logged) {
  const auto in_l2 = [](const Transfer& transfer) {
    return transfer.from.space == Space::l2 || transfer.to.space == Space::l2;
  };
  const auto* wanted = planned.get<Transfer>();
  const auto* given = logged.get<Transfer>();
  return wanted != nullptr && in_l2(*wanted) && (given == nullptr || !in_l2(*given));
}

}  // namespace

std::optional<Departure> first_departure(const Program& program, const PlannedLog& planned,
                                         const CommandLog& log) {
  LogCursor wanted(planned);
  LogCursor given(log);
  const auto departure = [&](const auto&... what) {
    if (planned.marks.empty()) return Departure{.description = join_text(what...)};
    const auto& [start, task, block] =
        *std::prev(ranges::upper_bound(planned.marks, wanted.at(), {}, &PlannedLog::Mark::command));
    const auto index = static_cast<std::size_t>(task - program.tasks().data());
    return Departure{index,
                     block,
                     {},
                     join_text("task ", index, " (", printable(task->name), "), block ", block,
                               ", command ", given.at(), ": ", what...)};
  };
  while (true) {
    const std::vector<const Wait*> needed = wanted.settle();
    const std::vector<const Wait*> made = given.settle();
    for (const Wait* wait : needed) {
      if (is_made(*wait, made)) continue;
      return departure("the ", wait->queue, " queue does not wait until buffers ", wait->buffers,
                       wait->until == Wait::Until::free ? " are free" : " are filled", ", before ",
                       wanted.text());
    }
    if (wanted.done() && given.done()) return std::nullopt;
    if (!take_common(wanted, given)) {
      return departure(ignores_l2(wanted, given) ? "it ignores the L2 map: " : "", "got ",
                       given.text(), "; expected ", wanted.text());
    }
  }
}

}  // namespace detail

void CommandLog::step(const StepCall& call) {
  const auto places = [](const std::vector<PlacedTile>& tiles) {
    std::vector<Place> present;
    for (const PlacedTile& tile : tiles) {
      if (tile.buffer != nullptr) present.push_back(tile.place);
    }
    return present;
  };
  step({std::string(call.step.op->key.name), places(call.inputs), places(call.outputs)});
}

}  // namespace fusile

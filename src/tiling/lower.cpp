// From a kernel's body and its tiling to a tile program.
#include <algorithm>
#include <numeric>
#include <range/v3/algorithm/any_of.hpp>
#include <tuple>
#include <utility>

#include "fusile/ops/detail/base.hpp"
#include "fusile/tiling/kernel_body.hpp"
#include "fusile/tiling/policy.hpp"

namespace fusile::detail {
namespace {

/// Loops nest as a tree: the result's axes in a row, and each reduction within the loops that its
/// step's result needs. A set of open loops thus names one place in the program.
class Lowering {
 public:
  Lowering(const KernelBody& body, const TilingProblem& problem, const Tiling& tiling, bool zeroed,
           TileProgram& program)
      : body_(body), problem_(problem), tiling_(tiling), zeroed_(zeroed), program_(program) {}

  void write() {
    onward_.resize(body_.buffers.size());
    steps_.reserve(body_.steps.size());
    program_.body.reserve(body_.transfers.size() + body_.steps.size());
    for (std::size_t argument = 0; const auto& transfer : body_.transfers) {
      if (transfer.written) {
        onward_[transfer.buffer].emplace_back(
            Store{argument, transfer.buffer, zeroed_ && shares_reduction()});
      }
      ++argument;
    }
    for (const Move& move : body_.moves) onward_[move.from].emplace_back(move);
    for (const Member& member : body_.steps) steps_.push_back(with_aliases(member));
    std::uint64_t result_axes = 0;
    for (std::size_t axis = 0; axis < result_rank(problem_); ++axis) result_axes |= bit(axis);
    write_level(0);
    const std::size_t loops = open(0, result_axes);
    program_.body.insert(program_.body.end(), loops + leads_, End{});
  }

 private:
  using Member = KernelBody::Member;

  static std::uint64_t bit(std::size_t axis) { return std::uint64_t{1} << axis; }

  [[nodiscard]] std::uint64_t loops_around(std::size_t buffer) const {
    return enclosing_loops(body_.buffers[buffer].loops(), problem_, tiling_);
  }

  /// Adds a buffer that lies in the room of `source`.
  std::size_t add_roomless(Buffer seen, std::size_t source, const Access& axes) {
    const Buffer& held = program_.buffers[source];
    seen.memory = held.memory;
    seen.offset = held.offset;
    seen.blocks = held.blocks;
    if (!held.layout.empty()) {
      seen.layout = row_major(seen.whole.size());
      std::ranges::sort(seen.layout, {}, [&](std::size_t axis) {
        const auto is_it = [&](std::size_t own) {
          return is_window(axes[own]) && std::cmp_equal(axes[own].axis, axis);
        };
        const auto place = std::ranges::find_if(held.layout, is_it);
        return std::tuple(place != held.layout.end(), place, axis);
      });
    }
    program_.buffers.push_back(std::move(seen));
    return program_.buffers.size() - 1;
  }

  Step with_aliases(const Member& member) {
    Step step = member;
    for (const KernelBody::Part& part : member.parts) {
      std::size_t& input = step.inputs[part.operand];
      const Alias alias{input, add_roomless(part.seen, input, part.axes), part.axes};
      program_.body.emplace_back(alias);
      input = alias.to;
    }
    if (member.fresh) {
      step.outputs.front() = add_roomless(*member.fresh, member.outputs.front(),
                                          kit::same_axes(member.fresh->whole.size()));
    }
    return step;
  }

  /// Opens those of `axes` that repeat, within the loops `around`, and gives how many.
  std::size_t open(std::uint64_t around, std::uint64_t axes) {
    std::size_t count = 0;
    for (const std::size_t axis : tiling_.order) {
      if ((axes & bit(axis)) == 0 || !tiling_.repeats(axis)) continue;
      program_.body.emplace_back(For{axis});
      write_level(around |= bit(axis));
      ++count;
    }
    return count;
  }

  /// The loads and the steps whose tiles move with just these loops.
  void write_level(std::uint64_t around) {
    const auto is_here = [&](const KernelBody::Transfer& transfer) {
      return !transfer.written && loops_around(transfer.buffer) == around;
    };
    for (std::size_t argument = 0; const auto& transfer : body_.transfers) {
      if (is_here(transfer)) program_.body.emplace_back(Load{argument, transfer.buffer});
      ++argument;
    }
    for (const auto& transfer : body_.transfers) {
      if (is_here(transfer)) send_on(transfer.buffer);
    }
    // What needs no anchor goes first, so that an epilogue follows its anchor without a break.
    for (const bool late : {false, true}) {
      for (std::size_t index = 0; index < steps_.size(); ++index) {
        const Member& member = body_.steps[index];
        if ((member.is_anchor() || member.follows_anchor) == late &&
            loops_around(member.outputs.front()) == around)
          write_step(member, std::move(steps_[index]), around);
      }
    }
  }

  void write_step(const Member& member, Step step, std::uint64_t around) {
    using enum Step::Phase;
    const auto write = [&](Step::Phase phase) {
      step.phase = phase;
      program_.body.emplace_back(step.makes_results() ? std::exchange(step, {}) : Step(step));
    };
    std::optional<std::size_t> shared;
    bool split = step.scratch != no_buffer && body_.buffers[step.scratch].memory == Memory::l0c;
    for (std::size_t axis = 0; axis < tiling_.loops.size(); ++axis) {
      if ((member.reductions & bit(axis)) == 0) continue;
      split = split || tiling_.loops[axis].tile < tiling_.loops[axis].extent;
      if (tiling_.loops[axis].blocks() > 1 && !zeroed_) shared = axis;
    }
    if (member.fresh)
      program_.body.emplace_back(Roll{member.outputs.front(), step.outputs.front()});
    if (split) {
      write(init);
      const std::size_t loops = open(around, member.reductions);
      write(update);
      program_.body.insert(program_.body.end(), loops, End{});
      if (shared) {
        write(merge);
        program_.body.emplace_back(Lead{*shared});
        ++leads_;
      }
      write(finish);
    } else {
      step.scratch = std::exchange(step.workspace, no_buffer);
      write(whole);
    }
    for (const std::size_t output : member.outputs) send_on(output);
  }

  /// Sends what has just been put in `buffer` to other memories, and off the core.
  void send_on(std::size_t buffer) {
    for (const Instruction& onward : onward_[buffer]) {
      program_.body.push_back(onward);
      if (const auto* move = std::get_if<Move>(&onward)) send_on(move->to);
    }
  }

  [[nodiscard]] bool shares_reduction() const {
    return ranges::any_of(tiling_.order, [&](std::size_t axis) {
      return problem_.axes[axis].reduction && tiling_.loops[axis].blocks() > 1;
    });
  }

  const KernelBody& body_;
  const TilingProblem& problem_;
  const Tiling& tiling_;
  bool zeroed_;
  TileProgram& program_;
  /// For each buffer, its stores and moves.
  std::vector<std::vector<Instruction>> onward_;
  std::vector<Step> steps_;  ///< As the program has them.
  std::size_t leads_ = 0;    ///< Each lasts to the end of the innermost loop of the result.
};

/// Unless the chip has a demand, a tile lies as the argument that it is first moved to or from
/// does. A temporary lies as what had its room before, as an elementwise step's operand, or else as
/// the last result.
void lay_out(std::span<Buffer> buffers, const KernelBody& body, std::span<const Layout> layouts) {
  const auto offer = [](Buffer& buffer, const Layout& layout) {
    if (buffer.memory != Memory::global && buffer.layout.empty() &&
        layout.size() == buffer.whole.size())
      buffer.layout = layout;
  };
  const auto spread = [&] {
    for (const Move& move : body.moves) offer(buffers[move.to], buffers[move.from].layout);
    for (auto move = body.moves.rbegin(); move != body.moves.rend(); ++move)
      offer(buffers[move->from], buffers[move->to].layout);
    for (const Move& move : body.moves) offer(buffers[move.to], buffers[move.from].layout);
  };
  for (std::size_t argument = 0; argument < layouts.size(); ++argument) {
    offer(buffers[body.transfers[argument].buffer], layouts[argument]);
    spread();
  }
  const auto settle = [&](Buffer& buffer) {
    if (!layouts.empty()) offer(buffer, layouts.back());
    offer(buffer, row_major(buffer.whole.size()));
  };
  for (const KernelBody::Member& step : body.steps) {
    Buffer& made = buffers[step.outputs.front()];
    offer(made, buffers[body.rooms[step.outputs.front()]].layout);
    for (const std::size_t input : step.inputs) {
      if (!step.is_anchor() && input != no_buffer && buffers[input].whole == made.whole)
        offer(made, buffers[input].layout);
    }
    settle(made);
    spread();
  }
  for (Buffer& buffer : buffers) settle(buffer);
}

void place_buffers(std::vector<Buffer>& buffers, const KernelBody& body,
                   const TilingProblem& problem, const Tiling& tiling, const Target& target) {
  const auto maps = memory_maps(problem, tiling, target);
  std::array<MemoryMap, core_memory_count> used{};
  std::vector<std::size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  if (!core_policy(target).copies_tiles) {
    // Only what steps hand to each other really takes its room, so that goes first.
    std::vector<bool> handed(buffers.size());
    for (const Step& step : body.steps) handed[step.outputs.front()] = true;
    for (const auto& transfer : body.transfers) handed[transfer.buffer] = false;
    std::ranges::sort(order, {},
                      [&](std::size_t index) { return std::pair(!handed[index], index); });
  }
  for (const std::size_t index : order) {
    Buffer& buffer = buffers[index];
    if (buffer.memory == Memory::global) continue;
    const Room room = room_for(problem, problem.operands[index], tiling, target);
    buffer.size = room.size;
    buffer.copies = room.copies;
    if (body.rooms[index] != index) continue;
    const auto memory = static_cast<std::size_t>(buffer.memory);
    const bool repeated = room.copies > 1;
    Bytes& taken = repeated ? used[memory].doubled : used[memory].single;
    buffer.offset = MemoryMap::start(buffer.memory, target) + taken +
                    (repeated ? 0 : maps[memory].singles_at(buffer.memory, target));
    if (repeated) buffer.pitch = maps[memory].pitch(buffer.memory, target);
    taken += room.size;
  }
  for (std::size_t index = 0; index < buffers.size(); ++index)
    buffers[index].offset = buffers[body.rooms[index]].offset;
}

}  // namespace

TileProgram lower(const KernelBody& body, const TilingProblem& problem, const Tiling& tiling,
                  std::span<const Layout> layouts, const Target& target, bool zeroed) {
  TileProgram program{tiling.loops, body.buffers, {}};
  place_buffers(program.buffers, body, problem, tiling, target);
  lay_out(program.buffers, body, layouts);
  Lowering(body, problem, tiling, zeroed, program).write();
  return program;
}

}  // namespace fusile::detail

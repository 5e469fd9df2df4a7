// A tile program's buffers, and the instructions that fill and read them.
#include <algorithm>
#include <utility>

#include "check.hpp"

namespace fusile::detail {
namespace {

/// The argument's elements, out of the weight that they are part of.
Constant constant_at(const Argument& argument, const Weight& weight) {
  return Constant::lazy(argument.dtype, argument.box.extents, [argument, weight] {
    if (element_count(argument.box.extents) == 0)
      return Tensor(argument.dtype, argument.box.extents);
    const Tensor all = weight.constant.evaluate();
    return Tensor(TensorView{all.bytes().data() + (argument.address.offset - weight.offset),
                             argument.dtype, argument.box.extents, argument.strides});
  });
}

class KernelChecker {
 public:
  KernelChecker(const Task& task, const Target& target, std::span<const Weight* const> weights)
      : task_(task),
        program_(task.kernel->program),
        target_(target),
        weights_(weights),
        tiled_(runs_on_cores(task.kernel->kind)),
        range_{task.origin, {}},
        states_(program_.buffers.size()),
        constants_(program_.buffers.size()),
        transferred_(task.arguments.size()) {
    for (const TileLoop& loop : program_.loops) range_.extents.push_back(loop.extent);
  }

  void check() {
    insist(tiled_ || program_.loops.empty(), "a kernel off the cores has loops");
    for (std::size_t index = 0; index < program_.buffers.size(); ++index) check_buffer(index);
    for (std::size_t loop = 0; loop < program_.loops.size(); ++loop)
      insist(never_moves(task_, loop) || is_followed(loop), "loop ", loop, " outruns its tensors");
    for (const Instruction& instruction : program_.body)
      std::visit([this](const auto& one) { this->check(one); }, instruction);
    insist(open_loops_.empty(), "a loop has no end");
    insist(tiled_ || steps_ == 1, "a kernel off the cores must have one step");
    insist(anchors_ <= 1, "it has more than one step that is not elementwise");
    for (const State& state : states_) {
      insist(tiled_ || state.source != Source::step || state.stored, "a result is not stored");
      insist(!state.stored || !state.read || state.source != Source::load,
             "an operand is stored again");
    }
  }

 private:
  enum class Source : std::uint8_t { none, load, move, begun_step, updated_step, step, scratch };

  /// Each buffer has one source, so no step can write to what stands for a weight or an input.
  struct State {
    Source source = Source::none;
    bool read = false;
    bool stored = false;
  };

  [[nodiscard]] const Buffer& buffer_at(std::size_t index) const {
    insist(index < program_.buffers.size(), "it has no buffer ", index);
    return program_.buffers[index];
  }

  [[nodiscard]] bool is_followed(std::size_t loop) const {
    for (const Buffer& buffer : program_.buffers) {
      for (std::size_t axis = 0; axis < buffer.whole.size(); ++axis) {
        if (buffer.access[axis] == AxisAccess::same(loop) &&
            range_.origin[loop] + range_.extents[loop] <= buffer.whole[axis])
          return true;
      }
    }
    return false;
  }

  [[nodiscard]] bool is_sound(const AxisAccess& along) const {
    if (along.kind != AxisAccess::Kind::window) return along.kind != AxisAccess::Kind::reduced;
    if (!in_range(along.axis, 0, std::ssize(program_.loops) - 1) || !in_range(along.divisor, 1) ||
        !in_range(along.extent, 0) || !in_range(along.offset, -largest_size) ||
        !in_range(along.shift, -largest_size))
      return false;
    const std::int64_t last = range_.origin[along.axis] + range_.extents[along.axis] - 1;
    return in_range(checked_mul(last + std::abs(along.shift), along.stride), -largest_size);
  }

  void check_buffer(std::size_t index) const {
    const Buffer& buffer = program_.buffers[index];
    check_tensor(buffer.dtype, buffer.whole, buffer.blocks);
    insist(buffer.access.size() == buffer.whole.size() &&
               std::all_of(buffer.access.begin(), buffer.access.end(),
                           [&](const AxisAccess& along) { return is_sound(along); }),
           "buffer ", index, " has an impossible window");
    const bool on_core = buffer.memory != Memory::global;
    insist(tiled_ || !on_core, "a kernel off the cores has a buffer on them");
    const Layout axes = row_major(buffer.whole.size());
    insist(on_core && !target_.cached
               ? std::is_permutation(axes.begin(), axes.end(), buffer.layout.begin(),
                                     buffer.layout.end())
               : buffer.layout.empty() && buffer.blocks.empty(),
           "buffer ", index, " has an impossible layout");
    if (!on_core) return;
    insist(in_range(buffer.offset, 0) && in_range(buffer.size, 0) && in_range(buffer.pitch, 0) &&
               in_range(buffer.copies, 1, 2) &&
               buffer.size % target_.alignment(buffer.memory) == 0 &&
               (target_.cached || buffer.end() <= target_.capacity(buffer.memory)),
           "buffer ", index, " lies outside ", buffer.memory);
  }

  [[nodiscard]] Bytes largest_tile(const Buffer& buffer) const {
    Extents extents = buffer.whole;
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      const AxisAccess& along = buffer.access[axis];
      if (along.kind != AxisAccess::Kind::window) continue;
      const std::int64_t steps = ceil_div(program_.loops[along.axis].tile - 1, along.divisor);
      extents[axis] = std::min(extents[axis], std::abs(steps * along.stride) + along.extent);
    }
    return padded_count(extents, buffer.blocks) * size_of(buffer.dtype);
  }

  void fill(std::size_t index, Source source, Source until_now = Source::none) {
    const Buffer& buffer = buffer_at(index);
    insist(std::exchange(states_[index].source, source) == until_now, "buffer ", index,
           " is filled out of turn");
    if (buffer.memory == Memory::global) {
      insist(!tiled_ || source == Source::load, "it writes to buffer ", index, " off the core");
    } else if (source != Source::scratch || !target_.cached) {
      insist(largest_tile(buffer) <= buffer.size, "a tile overflows buffer ", index);
    }
  }

  const Buffer& read(std::size_t index) const {
    const Buffer& buffer = buffer_at(index);
    const Source source = states_[index].source;
    insist(source == Source::load || source == Source::move || source == Source::step, "buffer ",
           index, " is read before it is filled");
    return buffer;
  }

  const Argument& transfer(const auto& instruction, bool written) {
    const std::size_t index = instruction.argument;
    insist(index < task_.arguments.size() && task_.arguments[index].written == written &&
               !transferred_[index],
           "it cannot ", written ? "store" : "load", " argument ", index);
    transferred_[index] = true;
    const Argument& argument = task_.arguments[index];
    const Buffer& buffer = buffer_at(instruction.buffer);
    const std::size_t rank = buffer.whole.size();
    bool suits = argument.dtype == buffer.dtype && argument.strides.size() == rank &&
                 (tiled_ || argument.box.extents == buffer.whole) &&
                 (argument.blocks.empty() || (buffer.memory != Memory::global && !target_.cached));
    const Box touched = buffer.box(range_);
    for (std::size_t axis = 0; suits && axis < rank; ++axis) {
      const std::int64_t first = touched.origin[axis] - argument.box.origin[axis];
      suits = (first >= 0 && first + touched.extents[axis] <= argument.box.extents[axis]) ||
              element_count(touched.extents) == 0;
    }
    for (const std::size_t axis : instruction.serial_axes) suits = suits && axis < 2 * rank;
    insist(suits, "argument ", index, " does not suit buffer ", instruction.buffer);
    return argument;
  }

  void check(const For& loop) {
    insist(loop.loop < program_.loops.size() &&
               std::find(open_loops_.begin(), open_loops_.end(), loop.loop) == open_loops_.end(),
           "it cannot open loop ", loop.loop);
    open_loops_.push_back(loop.loop);
  }

  void check(const End& /*end*/) {
    insist(!open_loops_.empty(), "it ends a loop that is not open");
    open_loops_.pop_back();
  }

  void check(const Load& load) {
    const Argument& argument = transfer(load, false);
    fill(load.buffer, Source::load);
    const Buffer& buffer = program_.buffers[load.buffer];
    // A table is read in place, so it cannot be saved from the task's own stores.
    if (tiled_ && buffer.memory == Memory::global) {
      for (const Argument& other : task_.arguments) {
        insist(!other.written || !other.span().overlaps(argument.span()),
               "it overwrites the table that it reads");
      }
    }
    const Weight* weight = weights_[load.argument];
    if (weight == nullptr) return;
    const bool same_type = weight->constant.dtype() == buffer.dtype;
    insist(same_type || !target_.cached, "argument ", load.argument,
           " is a weight of another type");
    if (!argument.blocks.empty()) return;
    if (same_type && weight->constant.extents() == buffer.whole &&
        argument.strides == dense_strides(buffer.whole)) {
      constants_[load.buffer] = weight->constant;
    } else if (argument.box.extents == buffer.whole) {
      constants_[load.buffer] = constant_at(argument, *weight);
    }
  }

  void check(const Store& store) {
    transfer(store, true);
    const bool on_core = read(store.buffer).memory != Memory::global;
    insist(on_core == tiled_, "it cannot store buffer ", store.buffer);
    insist(tiled_ || states_[store.buffer].source == Source::step, "an operand is stored again");
    states_[store.buffer].stored = true;
  }

  void check(const Move& move) {
    const Buffer& from = read(move.from);
    const Buffer& to = buffer_at(move.to);
    insist(!target_.cached && from.memory != Memory::global && from.dtype == to.dtype &&
               from.whole == to.whole && from.access == to.access && from.layout == to.layout &&
               from.blocks == to.blocks,
           "it cannot move buffer ", move.from, " to buffer ", move.to);
    fill(move.to, Source::move);
    constants_[move.to] = constants_[move.from];
  }

  void check(const Wait& wait) const {
    for (const std::size_t index : wait.buffers) (void)buffer_at(index);
  }

  void check(const Step& step) {
    using enum Step::Phase;
    insist(step.op != nullptr && !step.outputs.empty(), "a step has no operator or no result");
    const bool reads = step.phase == whole || step.phase == update;
    for (const std::size_t input : step.inputs) {
      if (input == no_buffer) continue;
      (void)(reads ? read(input) : buffer_at(input));
      states_[input].read = true;
    }
    for (const std::size_t output : step.outputs) {
      if (step.phase == whole) fill(output, Source::step);
      if (step.phase == init) fill(output, Source::begun_step);
      if (step.phase == update) fill(output, Source::updated_step, Source::begun_step);
      if (step.phase == finish) fill(output, Source::step, Source::updated_step);
    }
    if (step.scratch != no_buffer)
      fill(step.scratch, Source::scratch,
           step.phase == whole || step.phase == init ? Source::none : Source::scratch);
    if (step.phase != whole) {
      const Buffer& result = program_.buffers[step.outputs.front()];
      insist(tiled_ && step.op->reducer.update != nullptr && step.scratch != no_buffer &&
                 buffer_at(step.scratch).whole == result.whole &&
                 buffer_at(step.scratch).access == result.access,
             step.op->key.name, " cannot be split like this");
    }
    ++steps_;
    if (reads && step.op->op_class != OpClass::elementwise) ++anchors_;
    check_step(step, task_, target_, constants_);
  }

  const Task& task_;
  const TileProgram& program_;
  const Target& target_;
  std::span<const Weight* const> weights_;
  bool tiled_;
  Box range_;  ///< Of the loops, over all blocks.
  std::vector<State> states_;
  std::vector<std::optional<Constant>> constants_;
  std::vector<bool> transferred_;
  std::vector<std::size_t> open_loops_;
  int steps_ = 0;
  int anchors_ = 0;
};

}  // namespace

void check_kernel(const Task& task, const Target& target, std::span<const Weight* const> weights) {
  KernelChecker(task, target, weights).check();
}

}  // namespace fusile::detail

// An operator reads what its shape rule and index map say, so a step's buffers must be just that.
#include <algorithm>
#include <map>

#include "check.hpp"
#include "fusile/graph/detail/node_checks.hpp"
#include "fusile/program/detail/demands.hpp"

namespace fusile::detail {
namespace {

/// Numbers are left out, since a NaN equals nothing.
bool same_but_for_numbers(const Attributes& a, const Attributes& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const auto& left, const auto& right) {
                      const AttributeKind kind = left.second.kind();
                      return left.first == right.first && kind == right.second.kind() &&
                             (kind == AttributeKind::real || kind == AttributeKind::reals ||
                              left.second == right.second);
                    });
}

/// Holds the windows of a step's buffers against those that its index map asks for.
class WindowChecker {
 public:
  WindowChecker(const Step& step, const Task& task)
      : step_(step),
        task_(task),
        program_(task.kernel->program),
        result_(program_.buffers[step.outputs.front()]) {}

  [[nodiscard]] bool agrees_with(const IndexMap& map) {
    if (map.inputs.size() < step_.inputs.size() ||
        map.other_outputs.size() + 1 < step_.outputs.size() ||
        !(step_.alignment.empty() || step_.alignment == alignment_of(map)))
      return false;
    for (const int axis : map.undivided_axes) {
      if (result_.reach(axis) != Reach()) return false;
    }
    for (std::size_t index = 0; index < step_.inputs.size(); ++index) {
      if (step_.inputs[index] != no_buffer && !holds(step_.inputs[index], map.inputs[index]))
        return false;
    }
    for (std::size_t index = 1; index < step_.outputs.size(); ++index) {
      if (!holds(step_.outputs[index], map.other_outputs[index - 1])) return false;
    }
    return true;
  }

 private:
  /// Whether the loop takes all of an axis of `extent`.
  [[nodiscard]] bool spans(std::size_t loop, std::int64_t extent) const {
    return loop < program_.loops.size() && task_.origin[loop] == 0 &&
           program_.loops[loop].extent == extent;
  }

  [[nodiscard]] bool holds_reduced(const Reach& held, std::int64_t extent, int reduction) {
    std::optional<int> split;
    if (held != Reach()) {
      const int loop = held.access.axis;
      if (held != Reach{AxisAccess::same(loop)} || !spans(loop, extent) ||
          ((result_.loops() >> loop) & 1U) != 0)
        return false;
      if (!never_moves(task_, loop)) split = loop;
    }
    // All operands must take the same parts.
    return reductions_.try_emplace(reduction, split).first->second == split &&
           (!split || step_.phase != Step::Phase::whole);
  }

  [[nodiscard]] bool holds_axis(const Reach& held, std::int64_t extent, const AxisAccess& needed) {
    if (needed.kind == AxisAccess::Kind::reduced) return holds_reduced(held, extent, needed.axis);
    if (needed.kind != AxisAccess::Kind::window) return !held.moves() && held.trim == Trim();
    const std::int64_t result_extent = result_.whole[needed.axis];
    Reach made = result_.reach(needed.axis);
    // All of an operand serves for all of a result, as in programs from before a map could cut it.
    if (made == Reach() && held == Reach()) return true;
    // An undivided axis may also be read through the one tile of its loop.
    if (made == Reach() && held.moves() && spans(needed.axis, result_extent) &&
        never_moves(task_, needed.axis))
      made.access = AxisAccess::same(needed.axis);
    const std::optional<Reach> exact = composed(needed, extent, made, result_extent);
    return exact && as_run(*exact, extent, task_) == as_run(held, extent, task_);
  }

  [[nodiscard]] bool holds(std::size_t index, const Access& needed) {
    const Buffer& buffer = program_.buffers[index];
    if (needed.size() != buffer.whole.size() || element_count(buffer.whole) == 0) return false;
    const bool is_table = std::ranges::find(needed, AxisAccess::indexed()) != needed.end();
    if (buffer.memory == Memory::global && !is_table) return false;
    for (std::size_t axis = 0; axis < needed.size(); ++axis) {
      if (!holds_axis(buffer.reach(axis), buffer.whole[axis], needed[axis])) return false;
    }
    return true;
  }

  const Step& step_;
  const Task& task_;
  const TileProgram& program_;
  const Buffer& result_;
  std::map<int, std::optional<int>> reductions_;  ///< The loop that splits each.
};

}  // namespace

void check_step(const Step& step, const Task& task, const Target& target,
                std::span<const std::optional<Constant>> constants) {
  const OpInfo& op = *step.op;
  const auto type_of = [&](std::size_t index) {
    const Buffer& buffer = task.kernel->program.buffers[index];
    return TensorType{buffer.dtype, to_shape(buffer.whole)};
  };
  std::vector<TensorType> types(step.inputs.size());
  std::vector<OperandFacts> operands(step.inputs.size());
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const std::size_t input = step.inputs[index];
    if (input == no_buffer) continue;
    types[index] = type_of(input);
    operands[index] = {&types[index], constants[input] ? &*constants[input] : nullptr};
  }
  insist(operands.empty() || operands.back().type != nullptr, "a step's last operand is absent");
  Attributes completed = step.attributes;
  const TensorTypes results = infer_node(op, operands, completed, step.outputs.size());
  insist(same_but_for_numbers(completed, step.attributes), "the attributes of ", op.key.name,
         " are incomplete");
  for (std::size_t index = 0; index < results.size(); ++index) {
    const TensorType stated = type_of(step.outputs[index]);
    insist(results[index] == stated, op.key.name, " gives ", results[index], ", not ", stated);
  }
  if (!runs_on_cores(task.kernel->kind)) return;

  const Signature node{operands, step.attributes, results.size()};
  const std::optional<IndexMap> map =
      op.index_map != nullptr && element_count(results.front().shape) != 0
          ? op.index_map(node, {results.data(), results.size()})
          : std::nullopt;
  insist(map && WindowChecker(step, task).agrees_with(*map), "the tiles of ", op.key.name,
         " are not those that it reads and writes");
  insist(core_rules(target).copies_tiles || target.supports == nullptr || target.supports(op, node),
         "the CPU has no kernel for this ", op.key.name);
}

}  // namespace fusile::detail

// A kernel's body as the numbers that tiling needs.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <range/v3/algorithm/find_if.hpp>
#include <tuple>
#include <utility>

#include "fusile/tiling/kernel_body.hpp"
#include "fusile/tiling/tilers.hpp"

namespace fusile::detail {
namespace {

using Role = TilingProblem::Role;

double elements_in(const Buffer& buffer) {
  return static_cast<double>(std::max<std::int64_t>(element_count(buffer.whole), 1));
}

/// For each element of a product's result.
double matrix_cycles(const KernelBody& body, const KernelBody::Member& step, const Target& target) {
  const Rates& rates = target.rates;
  const bool spatial = step.op->properties.spatial;
  if (spatial && step.reductions == 0 && rates.depthwise_multiply_adds > 0)
    return step.work / rates.depthwise_multiply_adds;
  const Buffer& result = body.buffers[step.outputs.front()];
  double cycles = step.work / rates.multiply_adds;
  if (!target.padded_products || result.whole.size() < 2) return cycles;
  const auto pad = [&](double count, std::int64_t block) {
    const auto size = static_cast<double>(block);
    if (count > 0) cycles *= std::ceil(count / size) * size / count;
  };
  const MatrixBlock& block = target.matrix_block;
  const auto columns = static_cast<double>(spatial ? result.whole[1] : result.whole.back());
  // Too few channels for a block share it with the rest of their window.
  const std::int64_t channels = spatial ? body.buffers[step.inputs.front()].whole[1] : 0;
  pad(channels < block.k ? step.work : static_cast<double>(channels), block.k);
  pad(columns, block.n);
  pad(elements_in(result) / std::max(columns, 1.0), block.m);
  return cycles;
}

/// False if no engine lists the step. Of a product, the engine takes the sums as they leave.
bool add_engine_work(TilingProblem::Operand& result, const KernelBody& body,
                     const KernelBody::Member& step, const Target& target) {
  const auto engine = ranges::find_if(target.engines, [&](const VectorEngine& one) {
    return is_listed(one.operators, step.op->key, {body.buffers[step.outputs.front()].dtype});
  });
  if (engine == target.engines.end()) return false;
  const bool reads = !step.op->multiplies_matrices() && !step.inputs.empty();
  const double made = elements_in(body.buffers[step.outputs.front()]);
  const double most = reads ? std::max(made, elements_in(body.buffers[step.inputs.front()])) : made;
  result.compute_cycles += most / made / engine->elements_per_cycle;
  result.unit = Workload::engines + (engine - target.engines.begin());
  return true;
}

void add_work(TilingProblem& problem, const KernelBody& body, const KernelBody::Member& step,
              const Target& target) {
  const auto pass_over = [&](const TilingProblem::Operand& operand) {
    return static_cast<double>(operand.element_size) / target.rates.vector_bytes;
  };
  TilingProblem::Operand& result = problem.operands[step.outputs.front()];
  const bool on_engine = add_engine_work(result, body, step, target);
  if (step.op->multiplies_matrices()) {
    result.matrix_cycles = matrix_cycles(body, step, target);
    result.compute_cycles += result.matrix_cycles;
  } else if (!on_engine) {
    result.compute_cycles += step.work * pass_over(result);
  }
  for (auto& axis : result.axes) {
    // Of a result that rolls, only the fresh part is made.
    if (step.fresh && is_window(axis.access) && std::cmp_equal(axis.access.axis, *body.rolled_axis))
      axis.seen = std::max<std::int64_t>(axis.access.extent - axis.access.stride, 0);
  }
  if (step.scratch == no_buffer) return;
  TilingProblem::Operand& partial = problem.operands[step.scratch];
  partial.role = Role::partial;
  partial.reductions = step.reductions;
  if (on_engine) return;  // It adds up as it goes.
  partial.compute_cycles = 2 * pass_over(partial);
  if (step.op->multiplies_matrices()) return;
  TilingProblem::Operand& reduced = problem.operands[step.inputs.front()];
  reduced.compute_cycles += pass_over(reduced);
}

/// No one operator's tiler knows a compound kernel, so its products say here what they prefer.
void prefer_matrix_blocks(TilingProblem& problem, const KernelBody& body,
                          const KernelBody::Member& step, const MatrixBlock& block) {
  const Access& result = body.buffers[step.outputs.front()].access;
  if (!step.op->multiplies_matrices() || result.size() < 2) return;
  const auto prefer = [&](const AxisAccess& along, std::int64_t granule) {
    if (along == AxisAccess::same(along.axis)) prefer_multiples(problem.axes[along.axis], granule);
  };
  const bool spatial = step.op->properties.spatial;
  prefer(result[result.size() - (spatial ? 1 : 2)], block.m);
  prefer(result[spatial ? 1 : result.size() - 1], block.n);
  for (std::size_t axis = 0; axis < problem.axes.size(); ++axis) {
    if (((step.reductions >> axis) & 1U) != 0) prefer_multiples(problem.axes[axis], block.k);
  }
}

/// The result's axes in the order of `last`'s memory, any others outside those, and a rolled one
/// inside them. The reductions follow.
std::vector<std::size_t> loop_order(const TilingProblem& problem,
                                    const TilingProblem::Operand& last) {
  std::vector<std::size_t> places(problem.axes.size());
  for (std::size_t place = 0; const auto& axis : last.axes) {
    if (++place; is_window(axis.access) && places[axis.access.axis] == 0)
      places[axis.access.axis] = place;
  }
  std::vector<std::size_t> order(problem.axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t axis) {
    return std::tuple(problem.axes[axis].reduction, axis == problem.rolled_axis,
                      problem.axes[axis].reduction ? 0 : places[axis], axis);
  });
  return order;
}

}  // namespace

TilingProblem problem_of(const KernelBody& body, const Extents& extents,
                         std::span<const Layout> layouts, const Target& target) {
  TilingProblem problem{.axes = body.axes, .rolled_axis = body.rolled_axis};
  if (!body.steps.empty()) problem.anchor = body.steps[body.anchor.value_or(0)].op->key.name;
  for (std::size_t axis = 0; axis < extents.size(); ++axis)
    problem.axes[axis].extent = extents[axis];
  const auto describe = [&](std::size_t index, Role role, const Layout* layout) {
    const Buffer& buffer = body.buffers[index];
    if (!buffer.layout.empty()) layout = &buffer.layout;
    TilingProblem::Operand operand{{}, size_of(buffer.dtype),     role, buffer.memory,
                                   0,  body.rooms[index] != index};
    operand.axes.reserve(buffer.whole.size());
    for (std::size_t level = 0; level < buffer.whole.size(); ++level) {
      const std::size_t axis = layout != nullptr ? (*layout)[level] : level;
      const AxisAccess& along = buffer.access[axis];
      const std::int64_t block = block_size(buffer.blocks, axis);
      operand.axes.push_back({buffer.whole[axis], along, block, buffer.reach(axis).trim.seen});
      if (block != 1 && along == AxisAccess::same(along.axis))
        prefer_multiples(problem.axes[along.axis], block);
    }
    return operand;
  };
  problem.operands.resize(body.buffers.size(), {.role = Role::computed});
  for (std::size_t argument = 0; argument < body.transfers.size(); ++argument) {
    const auto& transfer = body.transfers[argument];
    auto operand = describe(transfer.buffer, transfer.written ? Role::stored : Role::loaded,
                            &layouts[argument]);
    if (problem.operands[transfer.buffer].role == Role::computed) {
      problem.operands[transfer.buffer] = std::move(operand);
    } else {
      problem.operands.emplace_back(std::move(operand)).reuses_room = true;
    }
  }
  for (std::size_t index = 0; index < body.buffers.size(); ++index) {
    if (problem.operands[index].role == Role::computed)
      problem.operands[index] = describe(index, Role::computed, nullptr);
  }
  for (const KernelBody::Member& step : body.steps) {
    add_work(problem, body, step, target);
    if (body.compound) prefer_matrix_blocks(problem, body, step, target.matrix_block);
  }
  for (const Move& move : body.moves) {
    auto& moved = problem.operands[move.to];
    moved.compute_cycles += static_cast<double>(moved.element_size) / target.rates.vector_bytes;
  }
  // A copy straight through one buffer has a further operand for its store.
  const bool copies = problem.operands.size() > body.buffers.size();
  problem.order = loop_order(
      problem, problem.operands[copies ? body.buffers.size() : body.transfers.back().buffer]);
  return problem;
}

TilingProblem row_major_problem(const KernelBody& body, const Target& target) {
  std::vector<Layout> layouts;
  layouts.reserve(body.transfers.size());
  for (const auto& transfer : body.transfers)
    layouts.push_back(row_major(body.buffers[transfer.buffer].whole.size()));
  return problem_of(body, body.all().extents, layouts, target);
}

}  // namespace fusile::detail
